-- Reading and writing by indices.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local handle = require("moonwarp.handle")

---@class mw
local M = {}

---@class mw.Tensor
local Tensor = handle.methods

---@param fn string
---@param op function
---@param x any
---@param indices any
---@param axis any
---@return mw.Tensor
local function gather(fn, op, x, indices, axis)
  local tensor = convert.tensor(fn, "x", x, nil, handle.is_tensor(indices) and indices.device or nil)
  return handle.call(op, tensor, convert.ids(fn, "indices", indices, tensor.device), args.integer(fn, "axis", axis))
end

---The entries `indices` of one axis, whose place the axes of `indices` take: NumPy's `take`.
---
---    mw.gather({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, { 2, 0 }) -- [[5. 6.] [1. 2.]]
---@param x mw.TensorLike
---@param indices mw.TensorLike integers; negative ones count from the end
---@param axis? integer 0 by default
---@return mw.Tensor
function M.gather(x, indices, axis)
  return gather("gather", C.mw_gather, x, indices, axis or 0)
end

---One element for each index, such as those of `argsort`: NumPy's `take_along_axis`.
---
---    mw.gather_along({ { 1, 2 }, { 3, 4 } }, { { 1 }, { 0 } }) -- [[2.] [3.]]
---@param x mw.TensorLike
---@param indices mw.TensorLike of the rank of `x`
---@param axis? integer the last by default
---@return mw.Tensor
function M.gather_along(x, indices, axis)
  return gather("gather_along", C.mw_gather_along, x, indices, axis or -1)
end

Tensor.gather = M.gather
Tensor.gather_along = M.gather_along

return M
