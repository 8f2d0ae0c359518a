-- A `pairs` whose loops stay in the interpreter. The LuaJIT in Debian 12 now and then compiles a loop over `next` into
-- one that loses keys in silence, or crashes. The executable gives scripts this as `pairs`, and its step as `next`.
local builtin_pairs, builtin_next = pairs, next

---@param map table
---@param key any
---@return any key, any value
local function step(map, key)
  return builtin_next(map, key)
end
jit.off(step)

---@generic K, V
---@param map table<K, V>
---@return fun(map: table<K, V>, key?: K): K, V
---@return table<K, V> map
return function(map)
  if type(map) ~= "table" then
    return builtin_pairs(map) -- its error, or the __pairs of cdata
  end
  local iterator, state, first = builtin_pairs(map)
  return iterator == builtin_next and step or iterator, state, first ---@diagnostic disable-line: redundant-return-value
end
