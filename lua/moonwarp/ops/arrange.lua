-- New tensors from the elements of others.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local errors = require("moonwarp.errors")
local handle = require("moonwarp.handle")

---@class mw
local M = {}

---The entries of `list` as tensors. Numbers and lists follow the first tensor among them.
---@param fn string
---@param list any
---@return mw.Tensor[]
local function tensors_of(fn, list)
  local model, tensors = nil, {}
  if #args.list(fn, "the first argument", list) == 0 then
    errors.raise("%s: the list must hold at least one tensor", fn)
  end
  for i = #list, 1, -1 do
    model = handle.is_tensor(list[i]) and list[i] or model
  end
  for i, value in ipairs(list) do
    tensors[i] = convert.beside(fn, "an entry of the list", value, model)
  end
  return tensors
end

---Joins tensors along an axis that they have.
---@param list mw.TensorLike[]
---@param axis? integer 0 by default
---@return mw.Tensor
function M.concatenate(list, axis)
  local parts = tensors_of("concatenate", list)
  return handle.call(C.mw_concatenate, handle.array(parts), #parts, args.integer("concatenate", "axis", axis or 0))
end

---Joins tensors of one shape along a new axis.
---@param list mw.TensorLike[]
---@param axis? integer of the result; 0 by default
---@return mw.Tensor
function M.stack(list, axis)
  local parts = tensors_of("stack", list)
  local first, place = table.concat(parts[1].shape, ","), convert.axis("stack", axis or 0, parts[1].rank + 1)
  for i, part in ipairs(parts) do
    local shape = table.concat(part.shape, ",")
    if shape ~= first then
      errors.raise("stack: the tensors must have one shape, got [%s] and [%s]", first, shape)
    end
    parts[i] = part:unsqueeze(place)
  end
  return M.concatenate(parts, place)
end

return M
