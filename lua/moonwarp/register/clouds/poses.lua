-- Batches of linear maps, as matrices [b, d + 1, d + 1] that act on columns.
local C = require("moonwarp.c")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")

local poses = {}

---@param beside mw.Tensor
---@return { dtype: "float64", device: string }
function poses.like(beside)
  return { dtype = "float64", device = beside.device }
end

---Swaps the last two axes of a batch.
---@param matrices mw.Tensor
---@return mw.Tensor
function poses.transposed(matrices)
  return matrices:transpose({ 0, 2, 1 })
end

---@param linear mw.Tensor [b, d, d]
---@param shift mw.Tensor [b, d, 1]
---@return mw.Tensor
function poses.join(linear, shift)
  local d = linear:size(1)
  local last_row = ops.eye(d + 1, poses.like(linear)):slice(0, d):broadcast_to({ #linear, 1, d + 1 })
  return ops.concatenate({ ops.concatenate({ linear, shift }, 2), last_row }, 1)
end

---The one matrix of p -> scale p + shift.
---@param scale number
---@param shift mw.Tensor [d]
---@return mw.Tensor
function poses.scaling(scale, shift)
  return poses.join(scale * ops.eye(#shift, poses.like(shift)):unsqueeze(0), shift:reshape({ 1, -1, 1 }))[0]
end

---@param matrices mw.Tensor [..., d + 1, d + 1]
---@return mw.Tensor linear [..., d, d]
---@return mw.Tensor shift [..., d, 1]
function poses.split(matrices)
  local top = matrices:slice(-2, 0, -1)
  return top:slice(-1, 0, -1), top:slice(-1, -1)
end

---@param matrices mw.Tensor [b, d, d]
---@return mw.Tensor
function poses.nearest_rotations(matrices)
  return handle.call(C.mw_make_rotations, matrices, C.MW_ROTATION_NEAREST)
end

---The root of the mean squared stretch.
---@param linear mw.Tensor [b, d, d]
---@return mw.Tensor # [b, 1, 1]
function poses.scales(linear)
  return ops.sqrt(ops.square(linear):sum({ 1, 2 }, { keepdims = true }) / linear:size(1))
end

---Evenly spread rotations, the identity first: 12 in 2-D, and the 24 of a cube in 3-D.
---@param d integer
---@return number[][][]
function poses.rotations(d)
  local list = {}
  for step = 0, d == 2 and 11 or -1 do
    local cosine, sine = math.cos(step * math.pi / 6), math.sin(step * math.pi / 6)
    list[#list + 1] = { { cosine, -sine }, { sine, cosine } }
  end
  local directions = { { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 }, { -1, 0, 0 }, { 0, -1, 0 }, { 0, 0, -1 } }
  for i, x in ipairs(d == 3 and directions or {}) do
    for j, y in ipairs(directions) do
      local z = { x[2] * y[3] - x[3] * y[2], x[3] * y[1] - x[1] * y[3], x[1] * y[2] - x[2] * y[1] }
      list[#list + 1] = i % 3 ~= j % 3 and { x, y, z } or nil
    end
  end
  return list
end

return poses
