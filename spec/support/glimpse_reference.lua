-- mw.extract_glimpse in plain Lua.
local array = require("spec.support.array")
local ffi = require("ffi")
local mw = require("moonwarp")

local function float32(value)
  return ffi.new("float[1]", value)[0]
end

local function first_cell(offset, image_size, size, options)
  local at = options.normalized and float32(offset * image_size) or offset
  if options.centered and options.normalized then
    at = float32(float32(at / 2 + image_size / 2) - size / 2)
  elseif options.centered then
    at = float32(at + image_size / 2)
  end
  return at < 0 and math.ceil(at) or math.floor(at)
end

---The glimpses with zero noise, and the gradient for `upstream`.
return function(images, size, offsets, options, upstream)
  local batch, height, width, channels = unpack(images.shape)
  local values, places, up = images:totable(), offsets:totable(), upstream:totable()
  local grad = mw.zeros(images.shape):totable()
  local out = array.build({ batch, size[1], size[2], channels }, function(index)
    local b, i, j, c = index[1] + 1, index[2] + 1, index[3] + 1, index[4] + 1
    local row = first_cell(places[b][1], height, size[1], options) + i
    local column = first_cell(places[b][2], width, size[2], options) + j
    if row < 1 or row > height or column < 1 or column > width then
      return 0
    end
    grad[b][row][column][c] = up[b][i][j][c]
    return values[b][row][column][c]
  end)
  return out, grad
end
