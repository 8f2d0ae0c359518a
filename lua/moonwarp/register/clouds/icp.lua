-- Robust point-to-plane ICP, for a batch of poses at once.
local C = require("moonwarp.c")
local cloud = require("moonwarp.register.clouds.cloud")
local handle = require("moonwarp.handle")
local levels = require("moonwarp.register.clouds.levels")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")

local icp = {}

local matmul, transposed = ops.matmul, poses.transposed

-- The least cost of sliding along a surface, where leaving it costs 1.
local LEAST_SLACK = 1e-3

local KEEP = { keepdims = true }

-- Bounds of the factor on a step.
local LEAST_STRIDE, MOST_STRIDE = 0.3, 3

-- For a level that names none.
local TOLERANCE = 0.03

-- A motion is held by the surface if more than this share of its square leads off it.
local LEAST_GRIP = 0.01

---Moving points, ready to be paired.
---@class mw.Surfels
---@field rows mw.Tensor [n, 2 d + 2]: point, normal, slack and weight
---@field products mw.Tensor [n, (d + 1)^2]: the outer product of (point, 1) with itself

---@param points mw.Tensor [n, d]
---@return mw.Tensor # [n, d + 1]
local function homogeneous(points)
  return ops.concatenate({ points, ops.ones({ #points, 1 }, poses.like(points)) }, 1)
end

---@param rows mw.Tensor [n, c]
---@return mw.Tensor # [n, c c]
local function outer_products(rows)
  return (rows:unsqueeze(2) * rows:unsqueeze(1)):reshape({ #rows, -1 })
end

---Where the cloud is no surface, the slack rises to 1, which makes the distance there point-to-point.
---@param moving mw.Cloud
---@param count integer the most points to use
---@return mw.Surfels
function icp.surfels(moving, count)
  return cloud.kept(moving, "surfels " .. math.min(count, #moving.points), function()
    local sample, even, rows = levels.points(moving, count)
    local normals, spreads = levels.planes(even, rows)
    local noise = 1e-6 * spreads:slice(1, -1) + 1e-30
    local slack = ops.square((spreads:slice(1, 0, 1) + noise) / (spreads:slice(1, 1, 2) + noise)):maximum(LEAST_SLACK)
    return {
      rows = ops.concatenate({ sample.points, normals, slack, sample.weights:unsqueeze(1) }, 1),
      products = outer_products(homogeneous(sample.points)),
    }
  end)
end

---Whether some rigid motion moves the points almost wholly along their own surface, as on a plane, a tube or a ring.
---@param surfels mw.Surfels
---@return boolean
function icp.is_slippery(surfels)
  local rows, d = surfels.rows, surfels.rows:size(1) / 2 - 1
  local normals, slack = rows:slice(1, d, 2 * d), rows:slice(1, -2, -1)
  local ways = matmul(homogeneous(rows:slice(1, 0, d)), transposed(poses.motions("rigid", d, rows):slice(1, 0, d)))
  local across, flat = (ways * normals):sum(2), ways:reshape({ #ways, -1 })
  local margins = (ways * (slack - LEAST_GRIP)):reshape({ #ways, -1 })
  return ops.eigh(matmul(across, across:transpose()) + matmul(margins, flat:transpose()))[0]:item() < -1e-9
end

---The landmarks' part of the sums in `step`.
---@param landmarks mw.Landmarks
---@param matrices mw.Tensor [b, d + 1, d + 1]
---@param total number what the whole cloud weighs
---@return mw.Tensor curvature [d, d, (d + 1)^2]
---@return mw.Tensor slope [b, d, d + 1]
local function landmark_sums(landmarks, matrices, total)
  local points, d = homogeneous(landmarks.moving), landmarks.moving:size(1)
  local weighted = points * (total * landmarks.shares):unsqueeze(1)
  local ways = landmarks.fixed:transpose() - matmul(matrices:slice(1, 0, d), points:transpose())
  return ops.eye(d, poses.like(points)):unsqueeze(2) * matmul(weighted:transpose(), points):reshape(-1),
    matmul(ways, weighted)
end

---One Gauss-Newton step. The sums are those of an affine map, and are then narrowed to the allowed motions.
---@param sums mw.Tensor [b, d d + d + 2, (d + 1)^2]
---@param matrices mw.Tensor [b, d + 1, d + 1]
---@param allowed mw.Tensor [k, d + 1, d + 1]
---@param landmarks? mw.Landmarks
---@param total number
---@return mw.Tensor # the motion [b, d + 1, d + 1]
local function step(sums, matrices, allowed, landmarks, total)
  local b, k, d = #matrices, #allowed, matrices:size(1) - 1
  local curvature, slope = sums:slice(1, 0, d * d), sums:slice(1, d * d, -2):slice(2, -d - 1)
  if landmarks then
    local more_curvature, more_slope = landmark_sums(landmarks, matrices, total)
    curvature, slope = curvature + more_curvature:reshape({ d * d, -1 }), slope + more_slope
  end
  curvature = curvature:reshape({ b, d, d, d + 1, d + 1 }):transpose({ 0, 1, 3, 2, 4 }):reshape({ b, d * (d + 1), -1 })

  local changes = matmul(allowed:slice(1, 0, d), matrices:unsqueeze(1)):reshape({ b, k, -1 })
  local damping = 1e-8 * total * ops.eye(k, poses.like(sums))
  local normal = matmul(matmul(changes, curvature), transposed(changes)) + damping
  local amounts = ops.solve(normal, matmul(changes, slope:reshape({ b, -1, 1 })))
  return matmul(transposed(amounts), allowed:reshape({ k, -1 })):reshape({ b, d + 1, d + 1 })
end

---@class mw.IcpLevel
---@field kind "rigid"|"similarity"|"affine" "rigid" leaves each pose's scale and shear as they are
---@field radius number how far a point looks for its partner
---@field steps integer at most
---@field tolerance? number it has converged when a step moves the points by this share of their residual
---@field softest? number errors up to this share of the radius always count in full
---@field landmarks? mw.Landmarks

---A pair counts for less once its error is beyond twice the typical one, which each step estimates anew.
---@param fixed mw.Cloud
---@param surfels mw.Surfels
---@param matrices mw.Tensor [b, d + 1, d + 1]
---@param level mw.IcpLevel
---@return mw.Tensor matrices
---@return boolean has_converged
function icp.improve(fixed, surfels, matrices, level)
  local d, b, like = fixed.points:size(1), #matrices, poses.like(matrices)
  local allowed, identity = poses.motions(level.kind, d, matrices), ops.eye(d + 1, like)
  local moments = surfels.products:mean(0):reshape({ d + 1, d + 1 })
  local softness, tolerance = ops.full(b, level.radius ^ 2 / 4, like), level.tolerance or TOLERANCE
  local least_softness = ((level.softest or 1e-3) * level.radius) ^ 2
  local function dot(one, other) -- of two changes of the matrices, by how they move the points
    return (matmul(one, moments) * other):sum({ 1, 2 }, KEEP)
  end

  local last_wish, last_change
  for _ = 1, level.steps do
    local terms = icp.pair(fixed, surfels, matrices, softness, level.radius)
    local sums = matmul(transposed(terms), surfels.products)
    local variances = sums:slice(1, -2, -1):slice(2, -1) / (sums:slice(1, -1):slice(2, -1) + 1e-30)
    local motion = step(sums, matrices, allowed, level.landmarks, #surfels.rows)
    local wish = matmul(motion, matrices)
    softness = 4 * variances + least_softness

    -- Partners hold a point back, so steps fall short by much the same factor, which the last two show. It is below 1
    -- where points that swap partners keep a pose going to and fro.
    if last_wish then
      local drop = last_wish - wish
      motion = motion * (dot(last_change, drop) / (dot(drop, drop) + 1e-300)):abs():clip(LEAST_STRIDE, MOST_STRIDE)
    end
    motion = motion / (4 * ops.norm(motion:slice(2, 0, d), { 1, 2 }, KEEP)):maximum(2)

    -- Cayley's map turns half a small turn into an exact rotation.
    local before = matrices
    matrices = ops.solve(identity - motion, matmul(identity + motion, matrices))
    last_wish, last_change = wish, matrices - before
    if dot(last_change, last_change):le(tolerance ^ 2 * variances + (1e-9 * level.radius) ^ 2):all():item() then
      return matrices, true
    end
  end
  return matrices, false
end

---The terms of binding/cloud.h, weighted by the partners too.
---@param fixed mw.Cloud
---@param surfels mw.Surfels
---@param matrices mw.Tensor [b, d + 1, d + 1]
---@param softness mw.Tensor [b]
---@param radius number
---@return mw.Tensor # [b, n, d d + d + 2]
function icp.pair(fixed, surfels, matrices, softness, radius)
  return handle.call(C.mw_cloud_pair, cloud.tree(fixed), fixed.weights, surfels.rows, matrices, softness, radius)
end

---The share of the moving cloud that each pose lays closely on the fixed one, from 0 to 1.
---@param fixed mw.Cloud
---@param surfels mw.Surfels
---@param matrices mw.Tensor [b, d + 1, d + 1]
---@param spacing number
---@return mw.Tensor # [b]
function icp.overlap(fixed, surfels, matrices, spacing)
  local softness = ops.full(#matrices, (spacing / 3) ^ 2, poses.like(matrices))
  return icp.pair(fixed, surfels, matrices, softness, 3 * spacing):select(2, -1):mean(1)
end

return icp
