-- Random shapes, values and layouts, from `math.random`.
local ffi = require("ffi")
local plain = require("spec.properties.plain")
local target = require("spec.support.target")
local types = require("spec.support.types")

local draw = {}

-- Round the widths of vectors and warps, and the sizes of tiles and blocks.
local EDGES = { 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096 }

-- A kernel hands out its work in pieces of about this many elements.
local GRAIN = 2 ^ 15

function draw.chance(probability)
  return math.random() < probability
end

function draw.one_of(list)
  return list[math.random(#list)]
end

function draw.between(low, high)
  return low + (high - low) * math.random()
end

function draw.list(count, entry_at)
  local list = {}
  for i = 1, count do
    list[i] = entry_at(i)
  end
  return list
end

---0 to count - 1 in random order.
function draw.order(count)
  local order = {}
  for i = 1, count do
    table.insert(order, math.random(i), i - 1)
  end
  return order
end

---An axis counted from 1, and as an argument, which may count from the end.
function draw.axis(rank)
  local axis = math.random(rank)
  return axis, axis - 1 - (draw.chance(0.5) and rank or 0)
end

function draw.size(most)
  local size = draw.chance(0.5) and math.random(5) or draw.one_of(EDGES) + math.random(-1, 1)
  return size <= math.max(most, 1) and size or draw.size(most)
end

---Mostly a few hundred elements; now and then none, or enough for several threads.
---@param opts? { filled: boolean, cost: number } no size is 0; an element is this much work, so there are fewer
function draw.shape(rank, opts)
  opts = opts or {}
  local is_large = not target.small_only and draw.chance(0.12)
  local room = (is_large and draw.one_of({ 1, 1, 2, 3 }) * GRAIN or target.small_only and 300 or 1100)
    / (opts.cost or 1)
  local shape = {}
  for i, axis in ipairs(draw.order(rank)) do
    shape[axis + 1] = is_large and i == rank and math.ceil(room) + math.random(0, 1) or draw.size(room)
    room = room / shape[axis + 1]
  end
  if rank > 0 and not opts.filled and draw.chance(0.08) then
    shape[math.random(rank)] = 0
  end
  return shape
end

---A shape of any rank from `least`, now and then up to the limit less `spare`.
function draw.any_shape(least, opts)
  local most = draw.chance(0.1) and 12 - (opts and opts.spare or 0) or 4
  return draw.shape(math.random(least, most), opts)
end

---A shape that broadcasts to `shape`.
function draw.part_of(shape)
  local first = draw.chance(0.7) and 1 or math.random(#shape + 1)
  return draw.list(#shape - first + 1, function(i)
    return draw.chance(0.2) and 1 or shape[first + i - 1]
  end)
end

function draw.float_type()
  return draw.one_of({ "float32", "float64" })
end

---A float type half of the time, since those have gradients.
function draw.type(list)
  return draw.chance(0.5) and draw.float_type() or draw.one_of(list or types.all)
end

local single = ffi.new("float[1]")

---A number as `dtype` holds it. Integers are rounded down.
function draw.held(value, dtype)
  if dtype == "float32" or dtype == "complex64" then
    single[0] = value
    return single[0]
  end
  return (dtype == "float64" or dtype == "complex128") and value or math.floor(value)
end

---Values from `low` to `high`, by default -3 to 3 or, for integers, -100 or 0 to 100. They may repeat along some axes,
---which a layout then broadcasts.
function draw.array(shape, dtype, low, high)
  if dtype == "bool" then
    low, high = 0, 2
  elseif dtype:find("int") then
    low, high = math.max(low or -100, dtype:find("^u") and 0 or -math.huge), high or 100
  end
  local function number()
    return draw.held(draw.between(low or -3, high or 3), dtype)
  end
  local stored = draw.list(#shape, function(axis)
    return draw.chance(0.1) and 1 or shape[axis]
  end)
  local is_complex = dtype:find("complex")
  local array = { shape = stored, dtype = dtype }
  array.values = draw.list(plain.count(stored), function()
    return is_complex and { re = number(), im = number() } or number()
  end)
  if plain.count(stored) == plain.count(shape) then
    return { shape = shape, dtype = dtype, values = array.values }
  end
  local result = plain.build(shape, dtype, function(index)
    return plain.at(array, index)
  end)
  result.stored = array
  return result
end

---The array as a tensor on the target's device, and a description of its layout. Half of the time it is a view whose
---axes are shuffled, stepped, flipped and cut out of a larger tensor. The gaps hold what would spoil any result.
function draw.tensor(array)
  if draw.chance(0.5) then
    return plain.tensor(array):to(target.device), "row-major"
  end
  local stored = array.stored or array
  local rank, order = #stored.shape, draw.order(#stored.shape)
  table.sort(draw.chance(0.5) and order or {})
  local outer, back, ranges, strides, first, length, filled = {}, {}, {}, {}, 0, 1, 1
  for i = rank, 1, -1 do
    local axis = order[i] + 1
    local size, has_room = stored.shape[axis], length < 2 * filled -- the gaps must not multiply with the rank
    local step = draw.one_of(has_room and { 1, 1, 1, -1, 2, -3 } or { 1, 1, -1 })
    local before, span = has_room and math.random(0, 1) or 0, math.max(size - 1, 0) * math.abs(step)
    local start = step > 0 and before or before + span
    outer[i], back[axis] = before + span + 1 + (has_room and math.random(0, 1) or 0), i - 1
    ranges[axis], strides[axis] = { start, step }, step * length
    first, length, filled = first + start * length, length * outer[i], filled * size
  end

  local filler = array.dtype:find("float") and 0 / 0 or array.dtype:find("complex") and { re = 1, im = 1 } or 1
  local values = draw.list(length, function()
    return filler
  end)
  plain.each(stored.shape, function(index, place)
    local offset = first
    for axis = 1, rank do
      offset = offset + index[axis] * strides[axis]
    end
    values[offset + 1] = stored.values[place]
  end)
  local view = plain.tensor({ shape = outer, dtype = array.dtype, values = values }):to(target.device):transpose(back)
  for axis, range in ipairs(ranges) do
    view = view:slice(axis - 1, range[1], nil, range[2]):slice(axis - 1, 0, stored.shape[axis])
    strides[axis] = stored.shape[axis] == array.shape[axis] and strides[axis] or 0
  end
  return view:broadcast_to(array.shape), ("strides [%s]"):format(table.concat(strides, ","))
end

return draw
