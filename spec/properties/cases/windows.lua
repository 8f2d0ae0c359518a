-- Ops that look at a neighbourhood: filters, pooling, glimpses and resampling.
local array = require("spec.support.array")
local draw = require("spec.properties.draw")
local filters = require("spec.support.filters")
local glimpse_reference = require("spec.support.glimpse_reference")
local mw = require("moonwarp")
local plain = require("spec.properties.plain")
local pooling = require("spec.support.pooling")
local resample_reference = require("spec.support.resample_reference")

local cases = {}

local encode = require("dkjson").encode

local function draw_rules(count)
  return draw.list(count, function()
    return draw.chance(0.5) and draw.one_of(filters.RULES) or { draw.one_of(filters.RULES), draw.one_of(filters.RULES) }
  end)
end

local function box(size)
  local taps = {}
  for k = -(size - 1) / 2, (size - 1) / 2 do
    taps[k] = 1 / size
  end
  return taps
end

local FILTERS = {
  gaussian_filter = { taps = filters.gaussian, widths = { 0, 0.2, 0.5, 0.8, 1.3, 2, 5 } },
  box_filter = { taps = box, widths = { 1, 3, 3, 5, 9, 35 } },
}

for name, filter in pairs(FILTERS) do
  cases[name] = function()
    local x = draw.array(draw.any_shape(1), draw.chance(0.9) and draw.float_type() or "int16", -3, 3)
    local axes = { unpack(draw.order(#x.shape), 1, math.random(math.min(#x.shape, 4))) }
    local options, values = { axes = axes, boundary = draw_rules(#axes) }, x.values
    local widths = draw.list(#axes, function(i)
      local width, step = draw.one_of(filter.widths), plain.count({ unpack(x.shape, axes[i] + 2) })
      values = filters.along_axis(values, x.shape[axes[i] + 1], step, filter.taps(width), options.boundary[i])
      return width
    end)
    local function run(t)
      return mw[name](t, widths, options)
    end
    local want = { shape = x.shape, dtype = x.dtype:match("float.*") or "float32", values = values }
    return { inputs = { x }, run = run, want = want, slack = 64, note = encode({ widths, options }) }
  end
end

for _, name in ipairs({ "max_pool3d", "avg_pool3d" }) do
  cases[name] = function()
    local x = draw.array(draw.shape(5), draw.float_type())
    local options = { padding = draw.one_of({ "VALID", "SAME" }), layout = draw.one_of({ "NDHWC", "NCDHW" }) }
    options.window = draw.list(3, function(axis)
      local size, window = x.shape[axis + 1], draw.one_of({ 1, 2, 2, 3, 3, 4, 7 })
      return options.padding == "VALID" and math.max(1, math.min(window, size)) or window
    end)
    options.strides = draw.list(3, function(axis)
      return draw.one_of({ 1, 2, 3, options.window[axis] })
    end)
    local values, shape = pooling.reference(name, x.values, x.shape, options, x.values) -- any upstream will do
    local function run(t)
      if options.layout == "NDHWC" then
        return mw[name](t, options)
      end
      return mw[name](t:transpose({ 0, 4, 1, 2, 3 }), options):transpose({ 0, 2, 3, 4, 1 })
    end
    local want = { shape = shape, dtype = x.dtype, values = values }
    return { inputs = { x }, run = run, want = want, slack = name == "avg_pool3d" and 32 or 0, note = encode(options) }
  end
end

function cases.extract_glimpse()
  local images = draw.array(draw.shape(4), draw.float_type())
  local batch, height, width, channels = unpack(images.shape)
  local size = { math.random(0, height + 2), math.random(0, width + 2) }
  local options = { centered = draw.chance(0.5), normalized = draw.chance(0.5), noise = "zero" }
  local reach = options.normalized and 1.2 or math.min(height, width) + 1
  local offsets, shape = draw.array({ batch, 2 }, "float32", -reach, reach), { batch, size[1], size[2], channels }
  local values = glimpse_reference(plain.tensor(images), size, plain.tensor(offsets), options, mw.zeros(shape))
  local function run(t, places)
    return mw.extract_glimpse(t, size, places, options)
  end
  local want = { shape = shape, dtype = images.dtype, values = array.flatten(values) }
  return { inputs = { images, offsets }, run = run, want = want, smooth = { true }, note = encode({ size, options }) }
end

function cases.resample()
  local interpolation = draw.one_of({ "linear", "linear", "nearest", "cubic" })
  local d = math.random(interpolation == "cubic" and 2 or 4)
  local cost = interpolation == "cubic" and 12 * 4 ^ d or 2 ^ d
  local batch, count, channels = unpack(draw.shape(3, { filled = true, cost = cost }))
  local grid = draw.shape(d, { filled = true, cost = batch * channels })
  local data = draw.array(plain.spliced({ draw.one_of({ 1, batch }), channels }, 2, 0, unpack(grid)), draw.float_type())
  local points = plain.build({ batch, count, d }, data.dtype, function(index)
    local size = grid[index[3] + 1]
    return draw.held(draw.chance(0.8) and draw.between(0, size - 1) + 0.001 or draw.between(-9, size + 9), data.dtype)
  end)
  local options, shape = { interpolation = interpolation, boundary = draw_rules(d) }, { batch, count, channels }
  local values = resample_reference(plain.tensor(data), plain.tensor(points), mw.zeros(shape), options)
  local function run(t, places)
    return mw.resample(t, places, options)
  end
  local want = { shape = shape, dtype = data.dtype, values = values }
  return { inputs = { data, points }, run = run, want = want, slack = 64, note = encode(options) }
end

return cases
