-- Judges a finished job, and turns it into an outcome.
local chain = require("moonwarp.transform.chain")
local field = require("moonwarp.transform.field")
local linear = require("moonwarp.transform.linear")
local metrics = require("moonwarp.register.images.metrics")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.images.poses")
local reports = require("moonwarp.register.report")
local verdict = require("moonwarp.register.images.verdict")
local volume = require("moonwarp.register.images.volume")

local assess = {}

local SAMPLES, BINS = 20000, 16
local CELLS = { [2] = 256, [3] = 48 } -- voxels along a side of the level that similarity is measured on

local MOST_FOLDING, MOST_LOST = 0.001, 0.05

---Of the places where the images clearly correlate, the share where one is bright and the other dark.
---@param fixed mw.Tensor
---@param warped mw.Tensor
---@param weight mw.Tensor
---@return number
local function inverted_share(fixed, warped, weight)
  local function covariance(a, b)
    return ops.box_filter(a * b, 5) - ops.box_filter(a, 5) * ops.box_filter(b, 5)
  end
  local joint = covariance(fixed, warped)
  local strength = weight
    * (joint:square() / (covariance(fixed, fixed) + 1e-4) / (covariance(warped, warped) + 1e-4)):square()
  return ((strength * joint:lt(0)):sum() / (strength:sum() + 1e-9)):item()
end

---How alike the images are under `transform`.
---@param job mw.ImageJob
---@param transform mw.Transform
---@return { information: number, correlation: number, inverted: number, overlap: number }
function assess.similarity(job, transform)
  local d, view = job.dimensions, setmetatable({ transform = transform }, { __index = job })
  local level = view:level(volume.voxel(job.fixed) * job.fixed.data:size() ^ (1 / d) / CELLS[d], true)
  local fixed, warped = level.fixed.data, level.moving.data
  local weight = level.moving.mask * (level.fixed.mask or 1)
  local information, entropy =
    metrics.mutual_information(fixed:reshape(-1), warped:reshape({ 1, -1 }), weight:reshape({ 1, -1 }), BINS)
  local correlation = metrics.local_correlation(fixed, weight)

  local function content(source)
    return (source.mask and source.mask:sum():item() or source.data:size()) * volume.voxel(source) ^ d
  end
  return {
    information = (information / (entropy + 1e-9)):item(),
    correlation = (correlation(warped) / (correlation(fixed) + 1e-9)):item(),
    inverted = inverted_share(fixed, warped, weight),
    overlap = math.min(
      1,
      weight:sum():item() * volume.voxel(level.fixed) ^ d / math.min(content(job.fixed), content(job.moving))
    ),
  }
end

---The share of the fixed voxels that count at which the transform turns space inside out.
---@param job mw.ImageJob
---@param handedness number the sign of the linear part's determinant
---@return number
local function folding(job, handedness)
  local mask, folded = job.fixed.mask and job.fixed.mask:reshape(-1), 0
  local steps = chain.steps(job.transform)
  local tested = #steps == 2 and steps[2].kind == "linear" and steps[1] or job.transform
  local sign = tested == job.transform and handedness or 1
  field.each_piece(tested, volume.as_image(job.fixed, job.fixed.data, job.space), false, function(first, world)
    local turned = (ops.det(tested:jacobian(world)) * sign):le(0)
    folded = folded + (mask and turned * mask:slice(0, first, first + #world) or turned):sum():item()
  end)
  return folded / (mask and mask:sum():item() or job.fixed.data:size())
end

---@param job mw.ImageJob
---@return mw.Outcome
function assess.finish(job)
  local began, report, d = ops.clock(), job.report, job.dimensions
  local identity = linear.wrap(ops.eye(d + 1, { dtype = "float64", device = job.device }), job.space)
  local to_moving = chain.simplest({ job.transform, identity }) -- so that the last step is linear
  local steps = chain.steps(to_moving)
  local outcome = { to_moving = to_moving, to_fixed = to_moving:inverse(), linear = steps[#steps], report = report }
  report.similarity =
    { before = ops.scope(assess.similarity, job, identity), after = ops.scope(assess.similarity, job, to_moving) }
  report.similarity.before.inverted, report.similarity.after.inverted = nil, nil
  report.round_trip_error = 0
  local marks = job.landmarks
  if marks then
    local misses = (outcome.to_fixed:apply(marks.moving) - marks.fixed):norm(1)
    report.landmark_error = misses[marks.weights:gt(0)]:mean():item()
  end

  local matrix = linear.parts(outcome.linear)
  local _, stretches = ops.svd(matrix)
  local determinant = ops.det(matrix):item()
  report.rotation, report.scale = poses.degrees(matrix), math.abs(determinant) ^ (1 / d)
  report.jacobian = { least = determinant, greatest = determinant }
  if to_moving.kind ~= "linear" then
    report.transform = "deformable"
    report.folding = folding(job, ops.det(matrix):sign():item())
    local indices = poses.spread(SAMPLES, d) * (ops.tensor(job.fixed.size) - 1)
    local points = linear.wrap(job.fixed.to_world):apply(indices):to(job.device)
    local misses = (outcome.to_fixed:apply(to_moving:apply(points)) - points):norm(1)
    local lost = misses:gt(volume.voxel(job.fixed)):sum():item() / SAMPLES
    local determinants = ops.det(to_moving:jacobian(points))
    report.jacobian = { least = determinants:min():item(), greatest = determinants:max():item() }
    report.round_trip_error = misses:max():item()
    if lost > MOST_LOST then
      job:note("doubtful", "The inverse fails to bring %.0f%% of the points back to within a voxel.", 100 * lost)
    end
    if report.folding > MOST_FOLDING then
      job:note("doubtful", "The warp folds at %.2g%% of the voxels.", 100 * report.folding)
    end
  elseif job.options.stages or job.options.initial then
    report.transform = reports.kind_of(to_moving)
  end
  ops.scope(verdict.give, job, stretches)
  report.timings.assessment = ops.clock() - began
  return outcome
end

return assess
