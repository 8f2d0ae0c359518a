-- Plain Lua values between ranks: numbers, strings, booleans, tensors, and tables of them.
local C = require("moonwarp.c")
local buffer = require("string.buffer")
local cluster = require("moonwarp.cluster")
local convert = require("moonwarp.convert")
local dtypes = require("moonwarp.dtypes")
local each = require("moonwarp.each")
local ffi = require("ffi")
local files = require("moonwarp.io.files")
local handle = require("moonwarp.handle")

local values = {}

---Replaces each tensor by { tensor = its bytes, ... }, and wraps each table as { items = ... } to tell them apart.
---@param value any
---@return any
local function flatten(value)
  if handle.is_tensor(value) then
    local length = value:size() * dtypes.by_name[value.dtype].bytes
    local bytes = ffi.new("char[?]", length)
    handle.run(C.mw_to_host, value, bytes)
    local device = value.device == "cpu" and "cpu" or "cuda"
    return { tensor = ffi.string(bytes, length), shape = value.shape, dtype = value.dtype, device = device }
  elseif type(value) ~= "table" then
    return value
  end
  local items = {}
  for key, item in each(value) do
    items[key] = flatten(item)
  end
  return { items = items }
end

---@param flat any
---@return any
local function restore(flat)
  if type(flat) ~= "table" then
    return flat
  elseif flat.tensor then
    local dtype, device = convert.placement("cluster", { dtype = flat.dtype, device = flat.device })
    return handle.call(C.mw_from_host, flat.tensor, convert.shape("cluster", flat.shape), dtype, device)
  end
  local items = {}
  for key, item in each(flat.items) do
    items[key] = restore(item)
  end
  return items
end

---@param value any
---@return mw.Tensor
local function encode(value)
  return files.from_text(buffer.encode(flatten(value)))
end

---@param bytes mw.Tensor
---@return any
local function decode(bytes)
  return restore(buffer.decode(files.to_text(bytes)))
end

---The value of `root`, on every rank.
---@param value any
---@param root? integer 0 by default
---@return any
function values.broadcast(value, root)
  return decode(cluster.broadcast(cluster.rank == (root or 0) and encode(value) or nil, { root = root }))
end

---Each rank's value in a list: on every rank, or else on `root` alone.
---@param value any not nil
---@param root? integer
---@return any[] # empty on the other ranks
function values.gather(value, root)
  local list = {}
  for i, bytes in ipairs(cluster.gather(encode(value), { root = root }) or {}) do
    list[i] = decode(bytes)
  end
  return list
end

return values
