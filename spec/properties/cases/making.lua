-- Making tensors, and reading them.
local array = require("spec.support.array")
local draw = require("spec.properties.draw")
local mw = require("moonwarp")
local plain = require("spec.properties.plain")
local target = require("spec.support.target")
local types = require("spec.support.types")

local cases = {}

local function from_nothing(want, slack, make)
  local function run()
    return make(target.options(want.dtype))
  end
  return {
    inputs = {},
    run = run,
    want = want,
    slack = slack,
    note = want.dtype .. " " .. table.concat(want.shape, ","),
  }
end

local function constant(shape, dtype, value)
  return plain.build(shape, dtype, function()
    return dtype:find("complex") and { re = value, im = 0 } or value
  end)
end

for name, value in pairs({ zeros = 0, ones = 1, full = 7 }) do
  local extra = name == "full" and { value } or {}
  local choices = name == "full" and types.ordered or types.all

  cases[name] = function()
    local want = constant(draw.any_shape(0), draw.type(choices), value)
    return from_nothing(want, 0, function(options)
      return mw[name](want.shape, unpack(plain.joined(extra, options)))
    end)
  end

  cases[name .. "_like"] = function()
    local x = draw.array(draw.any_shape(0), draw.type(choices))
    local function run(t)
      return mw[name .. "_like"](t, unpack(extra))
    end
    return { inputs = { x }, run = run, want = constant(x.shape, x.dtype, value), smooth = false }
  end
end

function cases.arange()
  local shape, start, step = draw.shape(1), math.random(-9, 9), draw.one_of({ 1, 3, -2 })
  local want = plain.build(shape, draw.type({ "int32", "int64" }), function(index)
    return start + step * index[1]
  end)
  return from_nothing(want, 0, function(options)
    return mw.arange(start, start + step * (shape[1] - draw.between(0, 0.9)), step, options)
  end)
end

function cases.linspace()
  local shape, start, stop = draw.shape(1), draw.between(-3, 3), draw.between(-3, 3)
  local want = plain.build(shape, draw.float_type(), function(index)
    return start + (stop - start) * index[1] / math.max(shape[1] - 1, 1)
  end)
  return from_nothing(want, 8, function(options)
    return mw.linspace(start, stop, shape[1], options)
  end)
end

function cases.eye()
  local n = draw.size(target.small_only and 20 or 260)
  local want = plain.build({ n, n }, draw.type(types.ordered), function(index)
    return index[1] == index[2] and 1 or 0
  end)
  return from_nothing(want, 0, function(options)
    return mw.eye(n, options)
  end)
end

function cases.grid()
  local shape = draw.any_shape(1, { spare = 1, cost = 3 })
  local want = plain.build(plain.joined(shape, #shape), draw.type({ "int32", "int64" }), function(index)
    return index[index[#index] + 1]
  end)
  return from_nothing(want, 0, function(options)
    return mw.grid(shape, options)
  end)
end

function cases.meshgrid()
  local shape, dtype = draw.any_shape(1, { spare = 1, cost = 3 }), draw.type()
  local vectors = draw.list(#shape, function(axis)
    return draw.array({ shape[axis] }, dtype)
  end)
  local want = plain.build(plain.joined(shape, #shape), dtype, function(index)
    local axis = index[#index] + 1
    return vectors[axis].values[index[axis] + 1]
  end)
  local function run(...)
    return mw.meshgrid({ ... })
  end
  return { inputs = vectors, run = run, want = want }
end

-- Random numbers have no reference but themselves: each depends only on the seed and its row-major place, so a long
-- draw on the CPU holds them all. That one must have the mean and the variance of its distribution.
local DISTRIBUTIONS = {
  rand = { mean = 1 / 2, variance = 1 / 12, types = { "float32", "float64" } },
  randn = { mean = 0, variance = 1, types = { "float32", "float64" }, slack = 64 },
  randint = { mean = 7, variance = 80 / 12, types = types.integers, bounds = { 3, 12 } },
}

for name, facts in pairs(DISTRIBUTIONS) do
  cases[name] = function()
    local shape, dtype, seed = draw.any_shape(0), draw.one_of(facts.types), math.random(1000)
    local function make(size, options)
      mw.seed(seed)
      return mw[name](unpack(plain.joined(facts.bounds or {}, size, options)))
    end
    local long, sum, squares = make(plain.count(shape) + 5000, { dtype = dtype }):totable(), 0, 0
    for _, value in ipairs(long) do
      local score = (value - facts.mean) / math.sqrt(facts.variance)
      sum, squares = sum + score, squares + score ^ 2
    end
    assert(math.abs(sum) < 6 * math.sqrt(#long) and math.abs(squares - #long) < 9 * math.sqrt(#long))
    local want = plain.build(shape, dtype, function(_, place)
      return long[place]
    end)
    return from_nothing(want, facts.slack, function(options)
      return make(shape, options)
    end)
  end
end

function cases.permutation()
  local want = plain.build(draw.shape(1), "int64", function(index)
    return index[1]
  end)
  return from_nothing(want, 0, function(options)
    local values = mw.permutation(#want.values, { device = options.device }):totable()
    table.sort(values)
    return mw.tensor(values, options)
  end)
end

local UNTRACKED = { detach = true, totable = true, to_dlpack = true }

local COPIES = {
  tensor = mw.tensor,
  clone = function(t)
    return t:clone()
  end,
  contiguous = function(t)
    return t:contiguous()
  end,
  to = function(t)
    return t:to("cpu"):to(target.device)
  end,
  to_dlpack = function(t)
    return mw.from_dlpack(t:clone():to_dlpack())
  end,
  detach = function(t)
    return t:detach()
  end,
  totable = function(t)
    assert(#array.flatten(t:totable()) == t:size() * (t.dtype:find("complex") and 2 or 1))
    return target.tensor(t:totable(), t.dtype):reshape(t.shape)
  end,
}

for name, run in pairs(COPIES) do
  cases[name] = function()
    local x = draw.array(draw.any_shape(0), draw.type())
    return { inputs = { x }, run = run, want = x, smooth = not UNTRACKED[name] }
  end
end

cases.from_dlpack = cases.to_dlpack

function cases.item()
  local x = draw.array({ unpack({ 1, 1, 1 }, 1, math.random(0, 3)) }, draw.type())
  local function run(t)
    return target.tensor(t:item(), t.dtype)
  end
  return { inputs = { x }, run = run, want = { shape = {}, values = x.values }, smooth = false }
end

function cases.size()
  local x = draw.array(draw.any_shape(1), draw.type())
  local axis, argument = draw.axis(#x.shape)
  local function run(t)
    return target.tensor({ t:size(), t:size(argument), #t })
  end
  local want = { shape = { 3 }, values = { #x.values, x.shape[axis], x.shape[1] } }
  return { inputs = { x }, run = run, want = want, smooth = false }
end

return cases
