-- Matrix products.
local C = require("moonwarp.c")
local convert = require("moonwarp.convert")
local handle = require("moonwarp.handle")

---@class mw
local M = {}

---@class mw.Tensor
local Tensor = handle.methods

---The product of [..., m, k] and [..., k, n]; the leading axes broadcast. A vector counts as a row on the left and as a
---column on the right.
---@param a mw.TensorLike
---@param b mw.TensorLike
---@return mw.Tensor # [..., m, n]
function M.matmul(a, b)
  return handle.call(C.mw_matmul, convert.beside("matmul", "a", a, b), convert.beside("matmul", "b", b, a))
end

Tensor.matmul = M.matmul

return M
