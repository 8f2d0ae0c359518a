-- Robust point-to-plane ICP, for a batch of poses at once.
local C = require("moonwarp.c")
local cloud = require("moonwarp.register.clouds.cloud")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")
local tree = require("moonwarp.points.tree")

local icp = {}

local matmul, transposed = ops.matmul, poses.transposed

-- Normals come from this many neighbours, in a copy of the cloud that is thinned enough to average noise away.
local PATCH, SURFACE_POINTS = 10, 5000

-- The least cost of sliding along a surface, where leaving it costs 1.
local LEAST_SLACK = 1e-3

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
  count = math.min(count, #moving.points)
  if moving._surfels[count] then
    return moving._surfels[count]
  end
  local sample = cloud.sample(moving, count)
  local normals, spreads = tree.planes(cloud.tree(cloud.thinned(moving, SURFACE_POINTS)), sample.points, PATCH)
  local noise = 1e-6 * spreads:slice(1, -1) + 1e-30
  local slack = ops.square((spreads:slice(1, 0, 1) + noise) / (spreads:slice(1, 1, 2) + noise)):maximum(LEAST_SLACK)
  moving._surfels[count] = {
    rows = ops.concatenate({ sample.points, normals, slack, sample.weights:unsqueeze(1) }, 1),
    products = outer_products(homogeneous(sample.points)),
  }
  return moving._surfels[count]
end

---The small motions that a kind of transform allows, as [k, d + 1, d + 1].
---@param kind "rigid"|"similarity"|"affine"
---@param d integer
---@param beside mw.Tensor
---@return mw.Tensor
local function motions(kind, d, beside)
  local units, list = ops.eye((d + 1) ^ 2, poses.like(beside)):reshape({ d + 1, d + 1, d + 1, d + 1 }), {}
  local growth = ops.zeros_like(units[0][0])
  for row = 0, d - 1 do
    list[#list + 1], growth = units[row][d], growth + units[row][row]
    for column = 0, kind == "affine" and d - 1 or row - 1 do
      list[#list + 1] = kind == "affine" and units[row][column] or units[row][column] - units[column][row]
    end
  end
  list[#list + 1] = kind == "similarity" and growth or nil
  return ops.stack(list)
end

---Whether some rigid motion moves the points almost wholly along their own surface, as on a plane, a tube or a ring.
---@param surfels mw.Surfels
---@return boolean
function icp.is_slippery(surfels)
  local rows, d = surfels.rows, surfels.rows:size(1) / 2 - 1
  local normals, slack = rows:slice(1, d, 2 * d), rows:slice(1, -2, -1)
  local ways = matmul(homogeneous(rows:slice(1, 0, d)), transposed(motions("rigid", d, rows):slice(1, 0, d)))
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
---@field tolerance number the motion that counts as none
---@field landmarks? mw.Landmarks

---A pair counts for less once its error is beyond twice the typical one, which each step estimates anew.
---@param fixed mw.Cloud
---@param surfels mw.Surfels
---@param matrices mw.Tensor [b, d + 1, d + 1]
---@param level mw.IcpLevel
---@return mw.Tensor # the improved matrices
function icp.improve(fixed, surfels, matrices, level)
  local d = fixed.points:size(1)
  local allowed, identity = motions(level.kind, d, matrices), ops.eye(d + 1, poses.like(matrices))
  local softness = ops.full(#matrices, level.radius ^ 2 / 4, poses.like(matrices))
  for _ = 1, level.steps do
    local terms = icp.pair(fixed, surfels, matrices, softness, level.radius)
    local sums = matmul(transposed(terms), surfels.products)
    local totals = sums:select(2, -1)
    softness = 4 * totals:select(1, -2) / (totals:select(1, -1) + 1e-30) + (1e-3 * level.radius) ^ 2

    -- Cayley's map turns a small turn into an exact rotation.
    local motion = step(sums, matrices, allowed, level.landmarks, #surfels.rows)
    motion = motion / (2 * ops.norm(motion, { 1, 2 }, { keepdims = true })):maximum(1)
    matrices = ops.solve(identity - motion / 2, matmul(identity + motion / 2, matrices))
    if motion:abs():max():item() < level.tolerance then
      break
    end
  end
  return matrices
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
