-- Plain Lua arrays, for references that use none of our ops.
local nested = require("moonwarp.busted.nested")

local array = { flatten = nested.flatten, shape = nested.shape }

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
function array.at(lists, index)
  local rank = #array.shape(lists)
  for axis = #index - rank + 1, #index do
    lists = lists[#lists == 1 and 1 or index[axis] + 1]
  end
  return lists
end

return array
