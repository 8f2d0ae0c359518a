-- What a registration of clouds achieved, and whether to believe it.
local cloud = require("moonwarp.register.clouds.cloud")
local icp = require("moonwarp.register.clouds.icp")
local matches = require("moonwarp.register.clouds.matches")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")
local reports = require("moonwarp.register.report")
local tree = require("moonwarp.points.tree")

local assess = {}

-- A point is matched if a fixed one is within this many spacings, or this share of the moving cloud's radius.
local MATCH_SPACINGS, MATCH_SHARE = 3, 0.01

local FAILED_BELOW, DOUBTFUL_BELOW, LEAST_OVER_CHANCE, MOST_FOLDED, MOST_CLUTTER = 0.05, 0.2, 1.5, 0.2, 0.8

-- Surfaces that cross have a snugness of 1/3, and ones that touch have its root. Ones that lie together come near 1.
local LEAST_SNUGNESS = 0.6

---How close `points` [n, d] lie to the fixed cloud, over how close they lie when pushed a little way along an axis.
---@param fixed mw.Cloud
---@param points mw.Tensor
---@return number
local function over_chance(fixed, points)
  local d, spacing = points:size(1), cloud.spacing(fixed)
  local push = math.max(3 * spacing, 0.1 * select(2, cloud.extent(points, ops.ones(#points, poses.like(points)))))
  local axes = push * ops.eye(d, poses.like(points))
  local pushed = points + ops.concatenate({ 0 * axes:slice(0, 0, 1), axes, -axes }):unsqueeze(1)
  local _, distances = tree.nearest(cloud.tree(fixed), pushed:reshape({ -1, d }), 1, 2 * spacing)
  local closeness = ops.exp(-2 * ops.square(distances / spacing)):reshape({ 2 * d + 1, -1 }):mean(1)
  return closeness[0]:item() / (closeness:slice(0, 1):mean():item() + 1e-9)
end

---Of the `points` [n, d] that come within three times `radius` of the fixed cloud, the share within `radius`.
---@param fixed mw.Cloud
---@param points mw.Tensor
---@param radius number
---@return number
local function snugness(fixed, points, radius)
  local _, distances = tree.nearest(cloud.tree(fixed), points, 1, 3 * radius)
  return distances:le(radius):sum():item() / math.max(distances:lt(math.huge):sum():item(), 1)
end

---@param job mw.CloudJob
---@param map mw.Transform from moving to fixed, in the unit frame
---@param share number of the moving cloud that is matched
---@param radius number of a match
---@return "ok"|"doubtful"|"failed", string[]
local function verdict(job, map, share, radius)
  -- A large cloud cannot all be matched with a small one.
  local sample = cloud.sample(job.moving, 1000).points
  local warped = map:apply(sample)
  local size = select(2, cloud.extent(warped, ops.ones(#warped, poses.like(warped))))
  local possible, notes = math.min(1, (job.fixed_radius / size) ^ 2), {}
  if share < DOUBTFUL_BELOW * possible then
    notes[1] = ("Only %.0f%% of the moving points lie near a fixed one."):format(100 * share)
  elseif (job.report.outlier_share or 0) > MOST_CLUTTER then
    notes[1] = ("The warp explains only %.0f%% of the fixed points."):format(100 * (1 - job.report.outlier_share))
  elseif snugness(job.fixed, warped, radius) < LEAST_SNUGNESS then
    notes[1] = "The clouds cross or touch, but do not lie together."
  elseif over_chance(job.fixed, warped) < LEAST_OVER_CHANCE then
    notes[1] = "The clouds fit hardly better than by chance: they share no detail, or are too noisy to show it."
  end
  if size < 0.2 * math.min(1, job.fixed_radius) then
    notes[#notes + 1] = "The moving cloud has shrunk to a small part of the fixed one."
  end
  local folded = ops.det(map:jacobian(sample)):le(0):astype("float64"):mean():item()
  job.report.folding = folded
  local is_doubtful = #notes > 0 or folded > MOST_FOLDED
  if folded >= 0.01 then
    notes[#notes + 1] = ("The map folds or mirrors space at %.0f%% of the moving points."):format(100 * folded)
  end
  if not job.landmarks and icp.is_slippery(icp.surfels(job.moving, 250)) then
    notes[#notes + 1] = "The shape has little detail, so points could slide along it. A few landmarks would hold them."
  end
  return share < FAILED_BELOW * possible and "failed" or is_doubtful and "doubtful" or "ok", notes
end

---@param job mw.CloudJob
---@param map mw.Transform from moving to fixed, in the unit frame
function assess.finish(job, map)
  local radius = math.max(MATCH_SPACINGS * cloud.spacing(job.fixed), MATCH_SHARE * math.min(1, job.fixed_radius))
  local partners, distances = tree.nearest(cloud.tree(job.fixed), map:apply(job.moving.points), 1, radius)
  partners = partners:reshape(-1)
  local weights = job.moving.weights * partners:ge(0)
  local share = weights:mean():item()
  local squares = (weights * ops.square(distances:reshape(-1):minimum(radius))):mean():item()

  local report = job.report
  local status, notes = verdict(job, map, share, radius)
  for _, note in ipairs(notes) do
    reports.note(report, status, "%s", note)
  end
  report.inlier_share, report.inlier_radius = math.min(share, 1), radius * job.unit
  report.residual = share > 0 and math.sqrt(squares / share) * job.unit or nil
  report.matches = matches.in_rows(partners, job._rows.fixed, job._rows.moving, job._moving_count)
  if job.landmarks then
    report.landmark_error = ops.norm(map:apply(job.landmarks.moving) - job.landmarks.fixed, 1):mean():item() * job.unit
  end
end

return assess
