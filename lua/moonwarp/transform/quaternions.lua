-- Quaternions [n, 4], as x, y, z and w, and the rotations [n, 3, 3] that they stand for.
local ops = require("moonwarp.ops")

local quaternions = {}

---[9, 16]: takes the products q q' of a unit quaternion to the entries of its rotation, which is
---(w w - v . v) I + 2 v v' + 2 w [v]x.
---@param device string
---@return mw.Tensor
local function products_to_entries(device)
  local like = { dtype = "float64", device = device }
  local same, v = ops.eye(3, like), ops.eye(4, like):slice(0, 0, 3)
  local w = ops.eye(4, like)[3]
  local outer = v:reshape({ 3, 1, 4, 1 }) * v:reshape({ 1, 3, 1, 4 })
  local crossed = ops.matmul(ops.cross(same:unsqueeze(0), same:unsqueeze(1)), v):unsqueeze(3) * w
  local half = same:reshape({ 3, 3, 1, 1 }) * (w:unsqueeze(1) * w - ops.eye(4, like) / 2) + outer + crossed
  return (half + half:transpose({ 0, 1, 3, 2 })):reshape({ 9, 16 })
end

---@param q mw.Tensor float64 [n, 4], of any length but 0
---@return mw.Tensor
function quaternions.rotations(q)
  local products = (q:unsqueeze(2) * q:unsqueeze(1)):reshape({ -1, 16 }) / ops.square(q):sum(1, { keepdims = true })
  return ops.matmul(products, products_to_entries(q.device):transpose()):reshape({ -1, 3, 3 })
end

---The quaternion that agrees best with a rotation is an eigenvector, which is exact at every angle. Its sign is open.
---@param rotations mw.Tensor float64 [n, 3, 3]
---@return mw.Tensor
function quaternions.of(rotations)
  local agreement = ops.matmul(rotations:reshape({ -1, 9 }), products_to_entries(rotations.device))
  return select(2, ops.eigh(agreement:reshape({ -1, 4, 4 }))):select(2, 3)
end

---The same rotations, with the signs that never jump from one step to the next.
---@param q mw.Tensor [n, 4]
---@param before mw.Tensor [4]: what the first should be near
---@return mw.Tensor
function quaternions.continued(q, before)
  local jumps = (q * ops.concatenate({ before:unsqueeze(0), q:slice(0, 0, -1) })):sum(1):lt(0)
  return q * (1 - 2 * (jumps:astype("float64"):cumsum(0) % 2)):unsqueeze(1)
end

return quaternions
