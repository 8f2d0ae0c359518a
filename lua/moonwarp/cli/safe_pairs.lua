-- A `pairs` for the executable, so that scripts and their libraries are as safe as our own loops (moonwarp.each).
-- Its loops stay in the interpreter.
local each = require("moonwarp.each")

---@param map table
---@param key any
---@return any key, any value
local function step(map, key)
  return next(map, key)
end
jit.off(step) -- compiled, this too loses keys

---@param map any
---@return function, any, any
return function(map)
  if type(map) ~= "table" then
    return each(map) -- its error, or the __pairs of cdata
  end
  local iterator, state, first = each(map)
  return iterator == next and step or iterator, state, first
end
