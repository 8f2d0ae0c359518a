-- Rigid poses from the shape of two surfaces alone, for clouds that overlap in part.
local C = require("moonwarp.c")
local cloud = require("moonwarp.register.clouds.cloud")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")
local tree = require("moonwarp.points.tree")

local features = {}

-- Lengths are in cells of the thinned clouds.
local KEY_POINTS, PATCH, REACH, TOLERANCE, SAME_POSE = 1500, 9, 5, 0.8, 4
local SEEDS, SHORT_LIST = 600, 150

-- A point is a stray if its neighbours are this many times as far as usual. So small a share of them does no harm.
local STRAY, FEW_STRAYS = 2.5, 0.05

---@param keys mw.Cloud
---@param voxel number
---@return mw.Tensor oriented [n, 6]: points and normals
---@return mw.Tensor descriptions float32 [n, f]
local function describe(keys, voxel)
  local normals = tree.planes(cloud.tree(keys), keys.points, PATCH)
  local descriptions = handle.call(C.mw_cloud_features, cloud.tree(keys), normals, REACH * voxel)
  return ops.concatenate({ keys.points, normals }, 1), descriptions:astype("float32")
end

---Pairs each moving point with the fixed one that is most like it. Pairs that choose each other come first.
---@param fixed mw.Cloud
---@param moving mw.Cloud
---@param voxel number
---@return mw.Tensor # [n, 12]
local function match(fixed, moving, voxel)
  local to, to_descriptions = describe(fixed, voxel)
  local from, from_descriptions = describe(moving, voxel)
  local likeness = ops.matmul(from_descriptions, to_descriptions:transpose())
  local partners = likeness:argmax(1)
  local shortfall = likeness:max(0):gather(partners, 0) - likeness:gather_along(partners:unsqueeze(1), 1):select(1, 0)
  return ops.concatenate({ from, to:gather(partners, 0) }, 1):gather(shortfall:argsort(), 0)
end

---The rows of the first `count` poses that are unlike every one before them.
---@param flat mw.Tensor [n, 12]
---@param apart number
---@param count integer
---@return mw.Tensor
local function distinct(flat, apart, count)
  local order = ops.arange(#flat, { device = flat.device })
  local repeats = ops.logical_and(ops.distances(flat, flat):lt(apart), order:lt(order:unsqueeze(1))):any(1)
  return ops.logical_not(repeats):nonzero():select(1, 0):slice(0, 0, count)
end

---The cloud without its stray points, which would fill more cells than the surface does.
---@param c mw.Cloud
---@return mw.Cloud
local function without_strays(c)
  local function gaps(points, radius)
    return select(2, tree.nearest(cloud.tree(c), points, 4, radius)):select(1, -1)
  end
  local probes = gaps(cloud.sample(c, 500).points)
  local limit = STRAY * probes:median():item()
  if limit == 0 or probes:gt(limit):sum():item() < FEW_STRAYS * #probes then
    return c
  end
  local sample = cloud.sample(c, 20 * KEY_POINTS)
  local is_kept = gaps(sample.points, limit):lt(math.huge)
  return cloud.new(sample.points[is_kept], sample.weights[is_kept])
end

---Up to `count` poses [b, 4, 4], the best supported first. Both clouds must be 3-D and in one scale.
---@param fixed mw.Cloud
---@param moving mw.Cloud
---@param count integer
---@return mw.Tensor
function features.propose(fixed, moving, count)
  fixed, moving = without_strays(fixed), without_strays(moving)

  -- The smaller cloud sets the cell, as far as the larger one then still has few enough points.
  local a, b = cloud.voxel_for(fixed, KEY_POINTS), cloud.voxel_for(moving, KEY_POINTS)
  local voxel =
    math.max(math.sqrt(a * b), math.max(a, b) / 1.5, 1.2 * cloud.spacing(fixed), 1.2 * cloud.spacing(moving))
  local function keys(c)
    return cloud.sample(cloud.voxels(cloud.sample(c, 20 * KEY_POINTS), voxel), 4 * KEY_POINTS)
  end
  local matches = match(keys(fixed), keys(moving), voxel)
  local proposals = handle.call(C.mw_cloud_propose, matches, math.min(SEEDS, #matches), TOLERANCE * voxel)
  local best = proposals:gather((-proposals:select(1, 12)):argsort():slice(0, 0, SHORT_LIST), 0):slice(1, 0, 12)
  local chosen = best:gather(distinct(best, SAME_POSE * voxel, count), 0):reshape({ -1, 3, 4 })
  return poses.join(chosen:slice(2, 0, 3), chosen:slice(2, 3))
end

return features
