-- What users can call, found by walking `mw` and the types of its objects.
local handle = require("moonwarp.handle")
local mw = require("moonwarp")

local public = {}

local function add_functions(found, prefix, owner, deep)
  for key, value in pairs(owner) do
    local is_private = type(key) ~= "string" or key:find("^_")
    if not is_private and type(value) == "function" then
      found[#found + 1] = { name = prefix .. key, key = key, owner = owner }
    elseif not is_private and deep and type(value) == "table" then
      add_functions(found, prefix .. key .. ".", value, deep)
    end
  end
  table.sort(found, function(a, b)
    return a.name < b.name
  end)
  return found
end

---Each function of `mw` and its tables, as { name = "mw.tps.fit", key = "fit", owner = mw.tps }.
function public.functions()
  return add_functions({}, "mw.", mw, true)
end

---The name of an object's type, such as "image", and the table of its methods; nil for a plain value.
function public.type_of(object)
  if handle.is_tensor(object) then
    return "tensor", handle.methods
  end
  local metatable = type(object) == "table" and getmetatable(object)
  if type(metatable) ~= "table" or not metatable.__name then
    return nil
  end
  local methods = metatable.__index
  for i = 1, type(methods) == "function" and debug.getinfo(methods, "u").nups or 0 do
    local name, value = debug.getupvalue(metatable.__index, i)
    methods = name:find("^%u%l") and value or methods -- the class that a computed index falls back on
  end
  return metatable.__name:match("%S+$"), type(methods) == "table" and methods or {}
end

---Each method of an object, as { name = "image:sample", key = "sample", owner = the methods }.
function public.methods(object)
  local type_name, methods = public.type_of(object)
  return add_functions({}, type_name .. ":", methods, false)
end

return public
