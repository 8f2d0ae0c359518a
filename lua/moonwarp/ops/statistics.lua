-- Reductions that are built from the simple ones.
local convert = require("moonwarp.convert")
local dtypes = require("moonwarp.dtypes")
local handle = require("moonwarp.handle")

---@class mw
local M = {}

---@class mw.Tensor
local Tensor = handle.methods

---@param fn string
---@param x any
---@return mw.Tensor # floating or complex
local function inexact(fn, x)
  local tensor = convert.tensor(fn, "x", x)
  local kind = dtypes.by_name[tensor.dtype].kind
  return (kind == "float" or kind == "complex") and tensor or tensor:astype("float64")
end

---@param x mw.Tensor
---@return mw.Tensor
local function squared_size(x)
  return (x.dtype:find("^complex") and x:abs() or x):square()
end

---The square root, with a gradient of 0 at 0.
---@param squares mw.Tensor
---@return mw.Tensor
local function root(squares)
  if not squares:is_tracked() then
    return squares:sqrt()
  end
  local is_zero = squares:eq(0)
  return is_zero:where(0, is_zero:where(1, squares):sqrt())
end

---The Euclidean length. Its gradient is 0 where it is 0.
---
---    mw.norm({ { 3, 4 }, { 0, 0 } }, -1) -- [5. 0.]
---@param x mw.TensorLike
---@param over? mw.Over
---@param opts? mw.ReduceOptions
---@return mw.Tensor
function M.norm(x, over, opts)
  return root(squared_size(inexact("norm", x)):sum(over, opts))
end

Tensor.norm = M.norm

return M
