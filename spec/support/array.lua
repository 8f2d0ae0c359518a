-- Plain Lua arrays, for references that share no code with the product.
local array = {}

---The numbers of a tensor or nested list in row-major order. A complex element gives two, and a boolean 0 or 1.
function array.flatten(value, into)
  into = into or {}
  if type(value) == "cdata" and not tonumber(value) then
    return array.flatten(value:totable(), into)
  elseif type(value) ~= "table" then
    into[#into + 1] = type(value) == "boolean" and (value and 1 or 0) or tonumber(value)
  else
    for _, item in ipairs(value.re and { value.re, value.im } or value) do
      array.flatten(item, into)
    end
  end
  return into
end

function array.shape(value)
  if type(value) == "cdata" then
    return value.shape
  end
  local shape = {}
  while type(value) == "table" and not value.re do
    shape[#shape + 1], value = #value, value[1]
  end
  return shape
end

---Nested lists of `shape` that hold `fn(index)`, where `index` is a list of coordinates that count from 0.
function array.build(shape, fn, index)
  index = index or {}
  local axis = #index + 1
  if axis > #shape then
    return fn(index)
  end
  local list = {}
  for i = 1, shape[axis] do
    index[axis] = i - 1
    list[i] = array.build(shape, fn, index)
  end
  index[axis] = nil
  return list
end

---The element of nested lists at `index`, with NumPy's broadcasting.
function array.at(nested, index)
  local rank = #array.shape(nested)
  for axis = #index - rank + 1, #index do
    nested = nested[#nested == 1 and 1 or index[axis] + 1]
  end
  return nested
end

return array
