-- The registration of two images: a list of stages, each of which improves the transform of one job.
local args = require("moonwarp.args")
local assess = require("moonwarp.register.images.assess")
local deformable = require("moonwarp.register.images.deformable")
local errors = require("moonwarp.errors")
local job_module = require("moonwarp.register.images.job")
local landmarks = require("moonwarp.register.images.landmarks")
local linear = require("moonwarp.register.images.linear")
local ops = require("moonwarp.ops")
local progress = require("moonwarp.progress")
local start = require("moonwarp.register.images.start")
local volume = require("moonwarp.register.images.volume")

local images = {}

---One step of a registration of images.
---@class mw.ImageStage
---@field name string
---@field share number about how much of a job's time it takes, for the progress bar
---@field run fun(job: mw.ImageJob)

---For images:
---@class mw.ImageRegistrationOptions
---@field transform? "rigid"|"similarity"|"affine"|"deformable" "deformable" by default
---@field metric? mw.Metric|"none" "auto" by default; "none" uses the landmarks alone
---@field stages? mw.ImageStage[] in place of those that `transform` stands for
---@field initial? mw.Transform from fixed points to moving ones; no other start is then tried
---@field fixed_mask? mw.Image only where it is not 0 are the images compared; of any type, on any grid
---@field moving_mask? mw.Image
---@field fixed_landmarks? mw.TensorLike [n, d], paired by row with `moving_landmarks`
---@field moving_landmarks? mw.TensorLike
---@field landmark_weights? mw.TensorLike [n]

local DEFAULTS = { transform = "deformable", metric = "auto" }
for name in ("stages initial fixed_mask moving_mask fixed_landmarks moving_landmarks landmark_weights"):gmatch("%S+") do
  DEFAULTS[name] = args.NONE
end

-- Of a command's time; checking and writing take the rest.
local STAGES_SHARE = 0.85

---The steps of a registration of images. Each function makes a stage for the option `stages`.
---
---    local stages = mw.image.stages
---    local fixed = mw.image.new(mw.gaussian_filter(mw.rand({ 48, 48, 1 }), 2))
---    local moving = mw.transform.linear({ { 1, 0, 1.5 }, { 0, 1, 0 } }):resample(fixed, fixed)
---    print(mw.register(fixed, moving, { stages = { stages.rigid(), stages.deformable({ field_sigma = 1 }) } }))
---@class mw.image.stages
---@field rigid fun(opts?: mw.LinearStageOptions): mw.ImageStage Refines a rotation and a shift.
---@field similarity fun(opts?: mw.LinearStageOptions): mw.ImageStage Refines a rotation, a shift and one scale.
---@field affine fun(opts?: mw.LinearStageOptions): mw.ImageStage Refines a general linear map and a shift.
local stages = {
  start = start.stage,
  landmarks = landmarks.stage,
  rigid = linear.stage_for("rigid"),
  similarity = linear.stage_for("similarity"),
  affine = linear.stage_for("affine"),
  deformable = deformable.stage,
}

images.stages = stages

---@param options mw.ImageRegistrationOptions
---@return boolean # also if some of them are missing, which their stage reports
local function has_landmarks(options)
  local given = options.fixed_landmarks or options.moving_landmarks or options.landmark_weights
  return given ~= nil or options.metric == "none"
end

---@param options mw.ImageRegistrationOptions
---@return mw.ImageStage[]
local function default_stages(options)
  local kind = options.transform
  if has_landmarks(options) then
    if options.initial then
      errors.raise("register: give either initial or landmarks, since each says where to start")
    end
    return { stages.landmarks({ transform = kind }), options.metric ~= "none" and stages[kind]() or nil }
  end
  local rough = { most_voxels = 250000 }
  local list = ({
    rigid = { stages.rigid() },
    similarity = { stages.similarity() },
    affine = { stages.affine() },
    deformable = { stages.affine(rough), stages.deformable() },
  })[kind]
  if options.initial == nil then
    table.insert(list, 1, stages.start())
  end
  return list
end

---@param fixed mw.Image
---@param moving mw.Image
---@param opts? mw.ImageRegistrationOptions
---@return mw.Outcome
function images.run(fixed, moving, opts)
  local options = args.options("register", opts, DEFAULTS)
  args.choice("register", "transform", options.transform, { rigid = 1, similarity = 1, affine = 1, deformable = 1 })
  local list, total = args.list("register", "stages", options.stages or default_stages(options)), 0
  for _, stage in ipairs(list) do
    if type(stage) ~= "table" or type(stage.run) ~= "function" or type(stage.name) ~= "string" then
      args.refuse("register", "each stage", "one such as mw.image.stages.affine()", stage)
    end
    total = total + args.positive("register", "a stage's share", stage.share or 1)
  end

  local began = ops.clock()
  local job = job_module.new(fixed, moving, options)
  if has_landmarks(options) then
    landmarks.read(job) -- so that they are checked even if no stage uses them
  end

  -- The deformable stage takes steps of a set length, so it would wander off even from a perfect match.
  local is_unguided = not (options.stages or options.initial or has_landmarks(options))
  if is_unguided and volume.are_same(job.fixed, job.moving) then
    job:note("ok", "The images are the same, so the transform is the identity.")
    list = {}
  end
  for _, stage in ipairs(list) do
    job:run(stage, STAGES_SHARE * (stage.share or 1) / total)
  end
  progress.update("checking", STAGES_SHARE)
  local outcome = assess.finish(job)
  outcome.report.timings.total = ops.clock() - began
  return outcome
end

return images
