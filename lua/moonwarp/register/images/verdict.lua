-- Whether a registration can be trusted. A warp makes any two images alike, and any two round outlines fit each other,
-- so the judge is the agreement of the edges inside the outlines, before the warp, against what chance gives.
local chain = require("moonwarp.transform.chain")
local content = require("moonwarp.register.images.content")
local edges = require("moonwarp.register.images.edges")
local ops = require("moonwarp.ops")

local verdict = {}

-- Images that are too simple to beat chance pass if their edges agree this well in the end.
local CLOSE_AGREEMENT = 0.6

-- The share of the edges' agreement that a warp must keep.
local LEAST_KEPT = 0.7

local LEAST_OVERLAP, MOST_STRETCH = 0.2, 2.5

local WHAT_TO_TRY = "If it is wrong, give landmarks, a starting transform, or masks of the parts that correspond."

---The evidence for the transform as it was before any deformable stage.
---@param job mw.ImageJob
---@param part "inside"|"whole"
---@return number evidence
---@return integer level that says so
local function evidence_of(job, part)
  local transform = job.unwarped or job.transform
  if transform.kind == "linear" then
    return edges.evidence(edges.levels(job, part), transform.matrix:to("cpu"), edges.CONVINCING)
  end
  local fixed, moving = content.sketch(job.fixed)[part], content.sketch(job.moving)[part]
  local level = setmetatable({ fixed = fixed, moving = moving, transform = transform }, { __index = job }):level(0)
  local levels = edges.levels_of(level.fixed, level.moving, math.min(unpack(fixed.spacing)))
  return edges.evidence(levels, ops.eye(job.dimensions + 1, { dtype = "float64" }), edges.CONVINCING)
end

---@param job mw.ImageJob
---@param transform mw.Transform
---@param index integer of the level; the finest, if there are fewer
---@return number # the correlation of the edges
local function agreement_of(job, transform, index)
  local levels, steps = edges.levels(job, "inside"), { unpack(chain.steps(transform)) }
  local matrix = steps[#steps].kind == "linear" and table.remove(steps).matrix:to("cpu")
    or ops.eye(job.dimensions + 1, { dtype = "float64" })
  return (edges.agreement(levels[math.min(index, #levels)], matrix, steps[1] and chain.new(steps)))
end

---Whether an image has so few edges that even a perfect match would hardly stand out from chance.
---@param job mw.ImageJob
---@return boolean
local function is_too_simple(job)
  local identity = ops.eye(job.dimensions + 1, { dtype = "float64" })
  for _, source in ipairs({ job.fixed, job.moving }) do
    local levels = edges.levels({ fixed = source, moving = source }, "inside")
    if edges.evidence(levels, identity, edges.CONVINCING) < edges.CONVINCING then
      return true
    end
  end
  return false
end

---@param job mw.ImageJob
local function judge_agreement(job)
  local chance, evidence, clearest = job.chance or edges.CHANCE, evidence_of(job, "inside")
  job.report.evidence = evidence
  if evidence >= edges.CLEAR * chance then
    local before = job.unwarped and agreement_of(job, job.unwarped, clearest)
    if before and agreement_of(job, job.transform, clearest) < LEAST_KEPT * before then
      job:note("doubtful", 'The warp has pulled apart edges that agreed before it. Try the transform "affine".')
    end
  elseif is_too_simple(job) and agreement_of(job, job.transform, math.huge) >= CLOSE_AGREEMENT then
    return
  elseif evidence >= chance then
    job:note(
      "doubtful",
      "The images agree only a little better than by chance. Check their edges in the overview. %s",
      WHAT_TO_TRY
    )
  elseif evidence_of(job, "whole") >= chance then
    job:note("doubtful", "Only the images' outlines agree. Check what is inside them in the overview. %s", WHAT_TO_TRY)
  elseif job.landmarks then
    job:note("doubtful", "The images agree no better than by chance, so only the landmarks vouch for the result.")
  else
    job:note("failed", "The registered images agree no better than by chance; they may not show the same thing.")
  end
end

---Adds the doubts about a finished job to its report.
---@param job mw.ImageJob
---@param stretches mw.Tensor the singular values of the linear part
function verdict.give(job, stretches)
  if job.options.metric == "none" then
    return
  end
  judge_agreement(job)
  local overlap = job.report.similarity.after.overlap
  if overlap < LEAST_OVERLAP then
    job:note(
      "doubtful",
      "The images overlap by only %.0f%% of the smaller one. Check that part in the overview.",
      100 * overlap
    )
  end
  local most = math.max(stretches:max():item(), 1 / stretches:min():item())
  if most > MOST_STRETCH then
    job:note("doubtful", "One axis is stretched or squeezed %.1f times; check the voxel sizes in the headers.", most)
  end
end

return verdict
