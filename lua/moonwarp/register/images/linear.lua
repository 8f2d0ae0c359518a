-- The rigid, similarity and affine stages: L-BFGS on each level of a pyramid.
local args = require("moonwarp.args")
local job_module = require("moonwarp.register.images.job")
local metrics = require("moonwarp.register.images.metrics")
local ops = require("moonwarp.ops")
local optim = require("moonwarp.optim")
local poses = require("moonwarp.register.images.poses")
local stages = require("moonwarp.register.stages")
local transform_linear = require("moonwarp.transform.linear")
local volume = require("moonwarp.register.images.volume")

local linear = {}

local COARSEST_CELLS = { [2] = 32, [3] = 24 }

---@class mw.LinearStageOptions
---@field metric? mw.Metric the job's by default
---@field most_voxels? number finer levels are left out; 2 million, by which a dozen parameters have long settled
---@field iterations? integer at most, on the coarsest level; each finer one gets about half as many. 60

local DEFAULTS = { metric = args.NONE, most_voxels = 2e6, iterations = 60 }

---At most about `most` points, one somewhere in each cell of a grid over the image. Interpolation smooths noise
---most halfway between voxels, so a comparison at the voxels themselves would favour some shifts over others.
---@param size integer[]
---@param most number
---@return mw.Tensor # float32 [cells..., d] on the CPU
local function scattered(size, most)
  local d, lengths = #size, ops.tensor(size) - 1
  local cells = (lengths / math.max(1, (lengths:prod():item() / most) ^ (1 / d))):ceil()
  local corners = ops.grid(cells:totable())
  return (corners + poses.spread(corners:size() / d, d):astype("float32"):reshape(corners.shape)) * (lengths / cells)
end

---@param job mw.ImageJob
---@param kind "rigid"|"similarity"|"affine"
---@param metric mw.MetricKind
---@param level mw.Level
---@param steps integer
local function fit_level(job, kind, metric, level, steps)
  local d, fixed = job.dimensions, level.fixed
  local centre, radius = volume.extent(fixed)
  local to_moving = ops.matmul(level.matrix, ops.inverse(fixed.to_world)):slice(0, 0, d)

  -- Parameters are scaled so that a change of 1 moves the image by about a voxel.
  local function correction(parameters)
    local voxel = volume.voxel(fixed)
    local matrix, shift = poses.change(kind, parameters * (voxel / radius))
    return poses.matrix(matrix, centre, centre + shift:reshape(-1) * (radius / math.sqrt(d)))
  end
  local indices = scattered(fixed.size, metric.samples or math.huge):to(job.device)
  local homogeneous = ops.pad(indices:reshape({ -1, d }), { 0, { 0, 1 } }, { value = 1 })
  local shape = { 1, unpack(indices.shape) }
  local function points_of(parameters)
    local matrix = ops.matmul(to_moving, ops.matmul(correction(parameters), fixed.to_world))
    return ops.matmul(homogeneous, matrix:transpose():astype("float32"):to(job.device)):reshape(shape)
  end

  -- The overlap is held still within a level, which keeps the loss smooth.
  local parameters = ops.zeros({ d, d + 1 }, { dtype = "float64" })
  local features = metric.features or ops.tensor
  local function sampled(data)
    return ops.resample(data:unsqueeze(0), indices:unsqueeze(0))[0]
  end
  local overlap = job_module.overlap(level, job_module.no_displacement(fixed.size, job.device))
  local loss = metric.loss(sampled(features(fixed.data)), sampled(overlap))
  local moving = features(level.moving.data):unsqueeze(0)
  optim.lbfgs(parameters):minimize(function(current)
    return loss(ops.resample(moving, points_of(current), { boundary = "replicate" })[0]):to("cpu")
  end, { iterations = steps, tolerance = 1e-4 })
  job:correct(transform_linear.wrap(correction(parameters):to(job.device), job.space))
end

---@param kind "rigid"|"similarity"|"affine"
---@return fun(opts?: mw.LinearStageOptions): mw.Stage
function linear.stage_for(kind)
  local fn = "stages." .. kind
  return function(opts)
    local options = args.options(fn, opts, DEFAULTS)
    local most_voxels = args.number(fn, "most_voxels", options.most_voxels, 1)
    local iterations = args.rounds(fn, "iterations", options.iterations)
    metrics.check(fn, options.metric or "auto")

    local function run(job)
      local metric = metrics.check("register", options.metric or job.options.metric)
      local sides = volume.pyramid(job.fixed, COARSEST_CELLS[job.dimensions])
      for i, side in ipairs(sides) do
        if i > 1 and volume.count(job.fixed, side) > math.min(most_voxels, metric.most_voxels or math.huge) then
          break
        end
        -- The overlap changes most on the first level, so that one is fitted twice.
        for _ = 1, i == 1 and 2 or 1 do
          local steps = math.ceil(iterations * math.max(0.5 ^ (i - 1), 0.15))
          ops.scope(fit_level, job, kind, metric, job:level(side, metric.features ~= nil), steps)
        end
        job:advance(2 ^ (i - #sides))
      end
    end
    return stages.new("images", kind, 1, run)
  end
end

return linear
