-- The registration of two clouds: a list of stages, run on one job. docs/points.md explains them.
local args = require("moonwarp.args")
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local jobs = require("moonwarp.register.clouds.job")
local ops = require("moonwarp.ops")
local progress = require("moonwarp.progress")
local report = require("moonwarp.register.clouds.report")
local stages = require("moonwarp.register.clouds.stages")

local clouds = { stages = stages }

local FN, NONE = "register", args.NONE

---For clouds and meshes:
---@class mw.CloudRegistrationOptions
---@field transform? "rigid"|"similarity"|"affine"|"deformable" "deformable" by default
---@field method? "cpd"|"tps-rpm" of a deformable transform; "cpd" by default
---@field stages? (string|fun(job: mw.CloudJob))[] names from `mw.points.stages`, or functions, in place of the usual two
---@field initial? mw.Transform from fixed points to moving ones
---@field fixed_weights? mw.TensorLike one for each point; only their ratios matter, and 0 leaves a point out
---@field moving_weights? mw.TensorLike
---@field fixed_landmarks? mw.TensorLike [n, d], paired by row with `moving_landmarks`
---@field moving_landmarks? mw.TensorLike
---@field landmark_weights? mw.TensorLike [n]; at 1, the landmarks together count as much as the clouds

local DEFAULTS = {
  transform = "deformable",
  method = NONE,
  stages = NONE,
  initial = NONE,
  fixed_weights = NONE,
  moving_weights = NONE,
  fixed_landmarks = NONE,
  moving_landmarks = NONE,
  landmark_weights = NONE,
}

local LAST_STAGES = { rigid = "icp", similarity = "icp", affine = "icp", deformable = "cpd" }

---The stage of each deformable method.
clouds.METHODS = { cpd = "cpd", ["tps-rpm"] = "tps_rpm" }

---@param options table
---@return { name: string, run: fun(job: mw.CloudJob) }[]
local function pipeline(options)
  local last = args.choice(FN, "transform", options.transform, LAST_STAGES)
  if options.method ~= nil then
    last = args.choice(FN, "method", options.method, clouds.METHODS)
    if options.transform ~= "deformable" or options.stages ~= nil then
      errors.raise("%s: method goes only with the deformable transform, and without a list of stages", FN)
    end
  end
  local list = {}
  for i, stage in ipairs(options.stages == nil and { "search", last } or args.list(FN, "stages", options.stages)) do
    list[i] =
      { name = "stage " .. i, run = type(stage) == "function" and stage or args.choice(FN, "stage", stage, stages) }
    for name, known in each(stages) do
      list[i].name = known == list[i].run and name or list[i].name
    end
  end
  return list
end

---@param fixed mw.TensorLike [n, d]
---@param moving mw.TensorLike [m, d]
---@param opts? table
---@return mw.Outcome
function clouds.run(fixed, moving, opts)
  local started, options = ops.clock(), args.options(FN, opts, DEFAULTS)
  local list, job = pipeline(options), jobs.new(fixed, moving, options)
  local timings, names = {}, {}
  for i, stage in ipairs(list) do
    local before = ops.clock()
    progress.update(stage.name, (i - 1) / (#list + 1))
    stage.run(job)
    names[i], timings[stage.name] = stage.name, (timings[stage.name] or 0) + ops.clock() - before
  end
  if job.warp and job.kind ~= "deformable" then
    errors.raise("%s: the stages made a warp, but the transform is %s", FN, job.kind)
  end

  local map = jobs.map(job)
  local to_fixed, figures = jobs.for_caller(job, map), report.of(job, map)
  figures.transform, figures.timings = job.kind, timings
  figures.options = { transform = job.kind, method = options.method, stages = names }
  timings.total = ops.clock() - started
  return { to_fixed = to_fixed, to_moving = to_fixed:inverse(), report = figures }
end

return clouds
