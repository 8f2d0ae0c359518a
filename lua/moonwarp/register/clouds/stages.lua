-- mw.points.stages: the steps of a registration of clouds. Each takes the job, and changes its pose or its warp.
local chain = require("moonwarp.transform.chain")
local cloud = require("moonwarp.register.clouds.cloud")
local drift = require("moonwarp.register.clouds.drift")
local icp = require("moonwarp.register.clouds.icp")
local jobs = require("moonwarp.register.clouds.job")
local linear = require("moonwarp.transform.linear")
local poses = require("moonwarp.register.clouds.poses")
local search = require("moonwarp.register.clouds.search")
local tps_rpm = require("moonwarp.register.clouds.tps_rpm")

---The steps of a registration of clouds, for the option `stages`.
---@class mw.points.stages
local stages = {}

-- TPS-RPM's defaults were made for ropes of about this radius, and its fits take time as the cube of the count.
local RPM_RADIUS, RPM_POINTS = 0.25, 300

---Finds the pose, however the clouds are turned. It keeps the job's own if no other is clearly better.
---@param job mw.CloudJob
function stages.search(job)
  search.run(jobs.check("search", job))
end

---Refines the pose by robust point-to-plane ICP, looking less far at each level. In a deformable job it is rigid.
---@param job mw.CloudJob
function stages.icp(job)
  local kind = jobs.check("icp", job).kind == "deformable" and "rigid" or job.kind
  local matrices, last = job.pose:unsqueeze(0), 3 * cloud.spacing(job.fixed)
  local level =
    { kind = kind, radius = 0.2 * job.fixed_radius, steps = 10, tolerance = 1e-4, landmarks = job.landmarks }
  while level.radius > 1.5 * last do
    matrices = icp.improve(job.fixed, icp.surfels(job.moving, 1000), matrices, level)
    level.radius = level.radius / 2.5
  end
  level.radius, level.steps, level.tolerance = last, 30, 1e-3 * last
  matrices = icp.improve(job.fixed, icp.surfels(job.moving, 4000), matrices, level)

  local part, shift = poses.split(matrices)
  if kind ~= "affine" then
    part = poses.nearest_rotations(part) * (job.kind == "rigid" and 1 or poses.scales(part))
  end
  job.pose, job.warp = poses.join(part, shift)[0], nil
end

---Finds a smooth warp by coherent point drift, from the job's pose.
---@param job mw.CloudJob
function stages.cpd(job)
  drift.run(jobs.check("cpd", job))
end

---Finds a thin-plate spline by weighted robust point matching, from the job's pose.
---@param job mw.CloudJob
function stages.tps_rpm(job)
  local scale, d = RPM_RADIUS / jobs.check("tps_rpm", job).fixed_radius, #job.pose - 1
  local shrink = linear.wrap(poses.scaling(scale, 0 * job.pose[0]:slice(0, 0, d)))
  local into = chain.new({ linear.wrap(job.pose), shrink })
  local fixed, moving = cloud.thinned(job.fixed, RPM_POINTS), cloud.thinned(job.moving, RPM_POINTS)
  local from, to = into:apply(moving.points), fixed.points * scale
  local x = { points = from, weights = moving.weights, warped = from }
  local landmarks = job.landmarks
  landmarks = landmarks
    and { fixed = landmarks.fixed * scale, moving = into:apply(landmarks.moving), shares = landmarks.shares }
  local options = setmetatable({ rot = 1e-4 }, { __index = tps_rpm.DEFAULTS }) -- no axis is "up"
  tps_rpm.anneal(x, { points = to, weights = fixed.weights, warped = to }, options, landmarks)
  job.warp = chain.new({ into, x.spline, shrink:inverse() })
end

return stages
