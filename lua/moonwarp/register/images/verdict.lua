-- Whether a registration can be trusted. A warp makes any two images alike, and any two round outlines fit each other,
-- so the judge is the agreement of the edges inside the outlines, before the warp, against what chance gives.
local content = require("moonwarp.register.images.content")
local edges = require("moonwarp.register.images.edges")
local ops = require("moonwarp.ops")

local verdict = {}

-- A small or simple image has too few edges to stand out from chance. It passes if they agree this well in the end.
local CLOSE_AGREEMENT = 0.6

local LEAST_OVERLAP, MOST_STRETCH = 0.2, 2.5

local WHAT_TO_TRY = "If it is wrong, give landmarks, a starting transform, or masks of the parts that correspond."

---@param job mw.ImageJob
---@param transform mw.Transform|mw.LinearTransform
---@param part "inside"|"whole"
---@return mw.EdgeLevel[] levels
---@return mw.Tensor matrix between them
local function seen_through(job, transform, part)
  if transform.kind == "linear" then
    return edges.levels(job, part), transform.matrix:to("cpu")
  end
  local fixed, moving = content.sketch(job.fixed)[part], content.sketch(job.moving)[part]
  local level = setmetatable({ fixed = fixed, moving = moving, transform = transform }, { __index = job }):level(0)
  local levels = edges.levels_of(level.fixed, level.moving, math.min(unpack(fixed.spacing)))
  return levels, ops.eye(job.dimensions + 1, { dtype = "float64" })
end

---@param job mw.ImageJob
---@param part "inside"|"whole"
---@return number
local function evidence_of(job, part)
  local levels, matrix = seen_through(job, job.unwarped or job.transform, part)
  return (edges.evidence(levels, matrix, edges.CONVINCING))
end

---@param job mw.ImageJob
---@return boolean
local function agree_closely(job)
  local levels, matrix = seen_through(job, job.transform, "inside")
  return edges.agreement(levels[#levels], matrix) >= CLOSE_AGREEMENT
end

---@param job mw.ImageJob
local function judge_agreement(job)
  local evidence, chance = evidence_of(job, "inside"), job.chance or edges.CHANCE
  job.report.evidence = evidence
  if evidence >= edges.CLEAR * chance or agree_closely(job) then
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
