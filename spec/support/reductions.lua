-- Reductions in plain Lua.
local array = require("spec.support.array")

local reductions = {}

local function fold(values, step)
  local total = values[1]
  for i = 2, #values do
    total = step(total, values[i])
  end
  return total
end

local function first_place(values, wanted)
  for i, value in ipairs(values) do
    if value == wanted then
      return i - 1
    end
  end
end

---The simple reductions of a list that is not empty, by name.
function reductions.of(values)
  local sum = fold(values, function(a, b)
    return a + b
  end)
  local least, greatest = fold(values, math.min), fold(values, math.max)
  return {
    sum = sum,
    mean = sum / #values,
    min = least,
    max = greatest,
    argmin = first_place(values, least),
    argmax = first_place(values, greatest),
  }
end

---Row-major `values` as a list for each result of a reduction over `axes`, and the shape of the results.
function reductions.groups(values, shape, axes)
  local kept_shape, is_reduced, groups, at = {}, {}, {}, 0
  for _, axis in ipairs(axes) do
    is_reduced[axis % #shape + 1] = true
  end
  for axis, size in ipairs(shape) do
    kept_shape[#kept_shape + 1] = not is_reduced[axis] and size or nil
  end
  array.build(shape, function(index)
    local key = 0
    for axis = 1, #shape do
      key = is_reduced[axis] and key or key * shape[axis] + index[axis]
    end
    groups[key + 1], at = groups[key + 1] or {}, at + 1
    table.insert(groups[key + 1], values[at])
  end)
  return groups, kept_shape
end

return reductions
