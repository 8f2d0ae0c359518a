-- The diffeomorphic stage. Each iteration smooths the metric's gradient, shortens it to a step that cannot fold, composes
-- it with the displacement so far, and smooths that a little. A displacement is [d, S..., 1], in its level's voxels.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local assess = require("moonwarp.register.images.assess")
local field = require("moonwarp.transform.field")
local handle = require("moonwarp.handle")
local job_module = require("moonwarp.register.images.job")
local metrics = require("moonwarp.register.images.metrics")
local ops = require("moonwarp.ops")
local stages = require("moonwarp.register.stages")
local volume = require("moonwarp.register.images.volume")

local deformable = {}

local briefly, call = handle.briefly, handle.call

local COARSEST_CELLS = { [2] = 32, [3] = 24 }

---Lengths are in the voxels of each level.
---@class mw.DeformableStageOptions
---@field metric? mw.Metric the job's by default
---@field iterations? integer[] for each level, finest last; coarser levels repeat the first. { 100, 50, 20 }
---@field step? number the longest move of one iteration, at most 1
---@field gradient_sigma? number smooths each step; 1.73, or 3.5 in 2-D
---@field field_sigma? number smooths the whole displacement at each iteration; more is stiffer. 0.5

local DEFAULTS =
  { metric = args.NONE, iterations = { 100, 50, 20 }, step = 1, gradient_sigma = args.NONE, field_sigma = 0.5 }

-- Each averages about 200 voxels.
local GRADIENT_SIGMAS = { [2] = 3.5, [3] = 1.73 }

-- Over this last share of a level's iterations the steps shrink, so that the result settles.
local SETTLING = 0.3

-- See choose_approach.
local WEAK_CORRELATION, LEAST_GAIN, MIXED_CONTRAST = 0.15, 0.02, 0.05
local CAUTIOUS = { iterations = { 0, 20, 10, 0 }, step = 0.1 }

---@param planes mw.Tensor
---@param sigma number
---@return mw.Tensor
local function smooth(planes, sigma)
  local smoothed = ops.gaussian_filter(planes, { unpack({ sigma, sigma, sigma }, 1, #planes) }, { truncate = 2.5 })
  planes:free()
  return smoothed
end

---The longest vector. A smooth field changes little between voxels, so every other row will do.
---@param planes mw.Tensor
---@return mw.Tensor
local function longest(planes)
  local some = planes:slice(1, nil, nil, 2)
  return (#planes == 3 and some:slice(2, nil, nil, 2) or some):square():sum(0):max():sqrt()
end

---The same displacement on another level's grid.
---@param displacement mw.Tensor
---@param from mw.Volume
---@param to mw.Volume
---@return mw.Tensor
local function refined(displacement, from, to)
  local device, d = displacement.device, #displacement
  local to_coarse = ops.solve(from.to_world, to.to_world)
  local points = job_module.displaced(job_module.no_displacement(to.size, device), to_coarse)
  local stretch = (1 / to_coarse:diagonal():slice(0, 0, d)):astype("float32"):to(device)
  local scaled = (displacement:reshape({ d, -1 }) * stretch:unsqueeze(1)):reshape(displacement.shape)
  return ops.resample(scaled, points:unsqueeze(0), { boundary = "replicate" })
end

---@class mw.Comparison
---@field warp fun(displacement: mw.Tensor): mw.Tensor
---@field loss fun(warped: mw.Tensor): mw.Tensor

---@param metric mw.MetricKind
---@param level mw.Level
---@param start mw.Tensor the displacement that decides the overlap
---@return mw.Comparison
local function compare(metric, level, start)
  local weight, fixed, moving = job_module.overlap(level, start), level.fixed.data, level.moving.data
  if metric.features then
    fixed, moving = metric.features(fixed), metric.features(moving)
  end
  local batch = moving:unsqueeze(0)
  local function warp(displacement)
    return ops.resample(
      batch,
      job_module.displaced(displacement, level.matrix):unsqueeze(0),
      { boundary = "replicate" }
    )[0]
  end
  return { warp = warp, loss = metric.loss(fixed, weight) }
end

---@param comparison mw.Comparison
---@param displacement mw.Tensor
---@return mw.Tensor
local function gradient_of(comparison, displacement)
  local warped = briefly(comparison.warp, displacement)
  local upstream = briefly(function()
    return select(2, ops.value_and_grad(comparison.loss)(warped))[1]
  end)
  return call(C.mw_displacement_gradient, warped, upstream)
end

---@param comparison mw.Comparison
---@param displacement mw.Tensor
---@return number
local function loss_of(comparison, displacement)
  return comparison.loss(comparison.warp(displacement)):item()
end

---@param settings table
---@param length number
---@param comparison mw.Comparison
---@param displacement mw.Tensor which is used up
---@return mw.Tensor
local function step(settings, length, comparison, displacement)
  local gradient = smooth(briefly(gradient_of, comparison, displacement), settings.gradient_sigma)
  local scale = -length / (briefly(longest, gradient) + 1e-30)
  local composed = call(C.mw_displacement_compose, displacement, gradient, scale)
  gradient:free()
  displacement:free()
  return smooth(composed, settings.field_sigma)
end

---Runs the iterations of each level, coarse to fine.
---@param job mw.ImageJob
---@param settings table
---@param metric mw.MetricKind
---@param sides number[] of the levels' voxels
---@return mw.Tensor? displacement, mw.Volume grid
local function descend(job, settings, metric, sides)
  local d, counts, iterations, work, done = job.dimensions, settings.iterations, {}, 0, 0
  for i, side in ipairs(sides) do
    local voxels = volume.count(job.fixed, side)
    local affordable = i == 1 or voxels <= (metric.most_voxels or math.huge)
    iterations[i] = affordable and counts[math.max(#counts - #sides + i, 1)] or 0
    work = work + iterations[i] / side ^ d
  end

  local displacement, start, grid
  for i, side in ipairs(sides) do
    if iterations[i] > 0 then
      local level = job:level(side, metric.features ~= nil)
      displacement = displacement and briefly(refined, displacement, grid, level.fixed)
        or job_module.no_displacement(level.fixed.size, job.device)
      local comparison = ops.scope(compare, metric, level, displacement)

      -- What a level found is kept only if the next one, which it has not seen, agrees.
      local before = start and briefly(refined, start, grid, level.fixed)
      if before and briefly(loss_of, comparison, before) < briefly(loss_of, comparison, displacement) then
        displacement, before = before, displacement
      end
      if before then
        before:free()
      end
      start, grid = i < #sides and displacement:clone() or nil, level.fixed

      for iteration = 1, iterations[i] do
        local length = settings.step * math.min(1, (iterations[i] + 1 - iteration) / (SETTLING * iterations[i]))
        displacement, done = step(settings, length, comparison, displacement), done + 1 / side ^ d
        job:advance(done / work)
      end
    end
  end
  return displacement, grid
end

---Whether a warp found on the coarsest level helps on the next one.
---@param job mw.ImageJob
---@param settings table
---@param sides number[]
---@return boolean
local function coarse_warp_helps(job, settings, sides)
  local metric = metrics.check("register", "lncc")
  local trial = setmetatable({ iterations = { settings.iterations[1] } }, { __index = settings })
  local quiet = setmetatable({ advance = function() end }, { __index = job })
  local coarse, grid = descend(quiet, trial, metric, { sides[1] })
  local level = job:level(sides[2])
  local none = job_module.no_displacement(level.fixed.size, job.device)
  local comparison = compare(metric, level, none)
  local before = loss_of(comparison, none)
  local after = loss_of(comparison, refined(assert(coarse), grid, level.fixed))
  return after < before - LEAST_GAIN * math.abs(before)
end

---What "auto" stands for. Local correlation is the sharper metric, but fails where one contrast follows the other in some
---places and runs against it in others. And if the details hardly agree, the images are either far apart, so that a coarse
---warp helps, or they differ, as neighbouring sections of a tissue do, and must not be forced to match.
---@param job mw.ImageJob
---@param settings table
---@param sides number[]
---@return "lncc"|"mi" metric, boolean is_cautious
local function choose_approach(job, settings, sides)
  local alike = assess.similarity(job, job.transform)
  if alike.correlation < WEAK_CORRELATION and #sides > 1 and not coarse_warp_helps(job, settings, sides) then
    return "lncc", true
  end
  return math.min(alike.inverted, 1 - alike.inverted) > MIXED_CONTRAST and "mi" or "lncc", false
end

---A field transform is the identity outside its grid. A margin over which the displacement fades keeps it invertible.
---@param displacement mw.Tensor
---@return mw.Tensor faded
---@return integer[] margins
local function with_margin(displacement)
  local d, widths, margins = #displacement, { 0 }, {}
  for axis = 1, d do
    local outward = displacement[axis - 1]:gather({ 0, -1 }, axis - 1):abs():max():item()
    margins[axis] = math.ceil(1.5 * outward) + 1
    widths[axis + 1] = margins[axis]
  end
  widths[d + 2] = 0
  local faded = ops.pad(displacement, widths, { boundary = "replicate" })
  for axis = 1, d do
    local size, shape = faded:size(axis), { unpack({ 1, 1, 1, 1 }, axis, d + 1) }
    shape[1] = margins[axis]
    local fade = (ops.arange(margins[axis], { device = faded.device }) / margins[axis]):reshape(shape)
    local near, far = faded:slice(axis, 0, margins[axis]), faded:slice(axis, -1, size - 1 - margins[axis], -1)
    for _, side in ipairs({ near, far }) do
      side:assign(side * fade)
    end
  end
  return faded, margins
end

---@param displacement mw.Tensor which is used up
---@param grid mw.Volume
---@param space "ras"|"pixels"
---@return mw.Field
local function as_transform(displacement, grid, space)
  local faded, margins = ops.scope(with_margin, displacement)
  displacement:free()
  local d, shape = #faded, { unpack(faded.shape, 2) }
  shape[d + 1] = d
  local axes = grid.to_world:slice(0, 0, d):slice(1, 0, d)
  local vectors = ops.matmul(faded:reshape({ d, -1 }):transpose(), axes:transpose():astype("float32"):to(faded.device))

  local shifted = grid.to_world:clone()
  local origin = shifted:select(1, d):slice(0, 0, d)
  origin:assign(origin - ops.matmul(axes, margins))
  return field.wrap(volume.as_image({ to_world = shifted } --[[@as any]], vectors:reshape(shape), space))
end

---Finds a smooth, invertible deformation.
---@param opts? mw.DeformableStageOptions
---@return mw.Stage
function deformable.stage(opts)
  local fn = "stages.deformable"
  local options = args.options(fn, opts, DEFAULTS)
  local counts = args.list(fn, "iterations", options.iterations)
  for i = 1, math.max(#counts, 1) do
    args.rounds(fn, "each entry of iterations", counts[i], 0)
  end
  if args.positive(fn, "step", options.step) > 1 then
    args.refuse(fn, "step", "at most 1", options.step)
  end
  args.number(fn, "gradient_sigma", options.gradient_sigma or 0, 0)
  args.number(fn, "field_sigma", options.field_sigma, 0)
  metrics.check(fn, options.metric or "auto")

  local function run(job)
    local settings = setmetatable(
      { gradient_sigma = options.gradient_sigma or GRADIENT_SIGMAS[job.dimensions] },
      { __index = options }
    )
    local sides, chosen =
      volume.pyramid(job.fixed, COARSEST_CELLS[job.dimensions]), options.metric or job.options.metric
    if chosen == "auto" then
      local is_cautious
      chosen, is_cautious = ops.scope(choose_approach, job, settings, sides)
      if is_cautious and not (opts and (opts.iterations or opts.step)) then
        settings.iterations, settings.step = CAUTIOUS.iterations, CAUTIOUS.step
        job:note("ok", "The images' details hardly correspond, so the deformation was kept small.")
      end
    end
    job.report.deformable_metric = type(chosen) == "string" and chosen or "a function"
    local metric = metrics.check("register", chosen)
    local displacement, grid = ops.scope(descend, job, settings, metric, sides)
    if displacement then
      job:correct(ops.scope(as_transform, displacement, grid, job.space))
    end
  end
  return stages.new("images", "deformable", 8, run)
end

return deformable
