-- Finding the pose from any start: many are tried at once on thinned clouds, and the worse ones dropped.
local cloud = require("moonwarp.register.clouds.cloud")
local coarse = require("moonwarp.register.clouds.coarse")
local features = require("moonwarp.register.clouds.features")
local icp = require("moonwarp.register.clouds.icp")
local mixture = require("moonwarp.register.clouds.mixture")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")
local starts = require("moonwarp.register.clouds.starts")

local search = {}

-- Surfaces with fewer points have no detail for features to describe.
local LEAST_FOR_FEATURES = 250

-- The given pose is kept if it lays this share as much of the clouds together as the best.
local EVEN = 0.92

---The poses that a mixture comes to from every rotation.
---@param job mw.CloudJob
---@return mw.Tensor # [b, d + 1, d + 1]
local function by_mixture(job)
  local kind = job.kind --[[@as "rigid"|"similarity"|"affine"]]
  local rough = mixture.new(cloud.thinned(job.fixed, 70), cloud.thinned(job.moving, 70), job.landmarks)
  local batch = starts.new(job, { 0 }, true)
  mixture.improve(rough, batch, kind, 0, 16, 0.75)
  batch = starts.best(batch, mixture.evidence(rough, batch), 4)
  batch.boosts = nil
  local fine = mixture.new(cloud.thinned(job.fixed, 200), cloud.thinned(job.moving, 200), job.landmarks)
  mixture.improve(fine, batch, kind, 0, kind == "rigid" and 12 or 30, 0.75)
  return poses.join(batch.linear, batch.shift)
end

---How well each pose does, from 0 to 1.
---@param job mw.CloudJob
---@param candidates mw.Tensor [b, d + 1, d + 1]
---@return mw.Tensor # [b]
local function merits(job, candidates)
  local spacing = math.max(cloud.spacing(job.fixed), 0.005)
  local overlaps = icp.overlap(job.fixed, icp.surfels(job.moving, 1000), candidates, spacing)
  local linear, shift = poses.split(candidates)
  if job.kind ~= "rigid" then -- a cloud that has shrunk fits anywhere
    local natural = math.min(job.fixed_radius, 1) ^ linear:size(1)
    overlaps = overlaps * (ops.det(linear) / natural):clip(0, 1)
  end
  local landmarks = job.landmarks
  if landmarks then
    local ways = ops.matmul(linear, landmarks.moving:transpose()) + shift - landmarks.fixed:transpose()
    overlaps = (overlaps + 0.01) / (1 + (ops.square(ways) * landmarks.shares):sum({ 1, 2 }) / 0.01)
  end
  return overlaps
end

---@param job mw.CloudJob
local function for_linear(job)
  local surfels, d = icp.surfels(job.moving, 250), #job.pose - 1
  local radius = math.max(0.12, 3 * cloud.spacing(job.fixed))
  local level = { kind = "rigid", radius = 3 * radius, steps = 8, tolerance = 1e-3, landmarks = job.landmarks }
  local given = job.pose:unsqueeze(0)
  local centred = poses.join(poses.split(given), ops.zeros({ 1, d, 1 }, poses.like(given)))
  local found = { given, icp.improve(job.fixed, surfels, ops.concatenate({ given, centred }), level), by_mixture(job) }
  if d == 3 and math.min(#job.fixed.points, #job.moving.points) >= LEAST_FOR_FEATURES then
    found[#found + 1] = features.propose(job.fixed, job.moving, 6)
  end

  level.radius = radius
  local candidates = icp.improve(job.fixed, surfels, ops.concatenate(found), level)
  local points = cloud.sample(job.moving, 250).points:transpose()
  local turned = starts.turn(job, points, ops.matmul(poses.split(candidates), points))
  local not_given = ops.arange(#candidates, poses.like(given)):ge(2)
  job.pose = candidates[(merits(job, candidates) * (1 - (1 - EVEN) * (turned + not_given) / 2)):argmax():item()]
end

---@param job mw.CloudJob
function search.run(job)
  job.warp = nil
  if job.kind == "deformable" then
    coarse.search(job, true)
  else
    for_linear(job)
  end
end

return search
