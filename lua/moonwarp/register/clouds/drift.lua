-- The deformable method "cpd": which starts the mixture is given, and how it goes from coarse to fine.
local chain = require("moonwarp.transform.chain")
local cloud = require("moonwarp.register.clouds.cloud")
local fit = require("moonwarp.tps.fit")
local linear = require("moonwarp.transform.linear")
local mixture = require("moonwarp.register.clouds.mixture")
local modes = require("moonwarp.register.clouds.modes")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")
local progress = require("moonwarp.progress")

local drift = {}

local FIRST_VARIANCE, FIRST_CLUTTER = 0.15, 0.1

-- One start trusts the given pose, with this share of that variance, so that it is not drawn into a partial cloud.
local COLD = 0.15

-- A variance that falls faster than this, for each step, freezes the matches before they have slid into place.
local COOLING = 0.85

-- Whole shapes match best if every point keeps its share (near 1), partial ones if shares follow the matches (below 0).
local BALANCES = { 0.9, -0.5, -2 }

-- In evidence for each point: the gap that counts as even, and what turning end over end then costs.
local EVEN, TURN_COST = 0.4, 5

-- Up to about 35 degrees, a turn is no change of pose.
local FREE_TURN = 0.09

-- The finer levels take the clouds for whole shapes if no more than this share is without matches.
local MOST_HIDDEN = 0.05

-- Clutter and gaps change a cloud's radius too, so a warp starts at its own size unless the radii differ by more.
local SAME_SIZE = 1.5

-- The variance at which a fit is tried again.
local MELTED = 0.01

local SEARCH_POINTS, SPLINE_CENTRES = 120, 700

-- A level is used if the clouds have more points than the one before took.
local LEVELS = {
  { points = 500, rank = 80, steps = 30 },
  { points = 2500, rank = 160, steps = 30 },
  { points = 10000, rank = 300, steps = 25 },
}

---What the search leaves for the finer levels.
---@class mw.Drift
---@field modes mw.Modes
---@field start mw.Starts a batch of one
---@field pose mw.Tensor the job's pose when it was made

---How far each result is from the job's pose, apart from place and size: from 0 to 1, which is end over end.
---@param job mw.CloudJob
---@param points mw.Tensor [d, n] of the moving cloud
---@param warped mw.Tensor [b, d, n]
---@return mw.Tensor # [b]
function drift.turn(job, points, warped)
  local function shape(columns)
    local centred = columns - columns:mean(-1, { keepdims = true })
    return centred / (ops.norm(centred, { -2, -1 }, { keepdims = true }) + 1e-30)
  end
  local change = ops.square(shape(warped) - shape(ops.matmul(poses.split(job.pose), points))):sum({ 1, 2 }) / 4
  return (change - FREE_TURN):maximum(0) / (1 - FREE_TURN)
end

---First the job's pose, cold. Then that pose with each of `balances`, and if `anywhere` also centred, and last turned
---every way.
---@param job mw.CloudJob
---@param balances number[]
---@param anywhere boolean
---@return mw.Starts
function drift.starts(job, balances, anywhere)
  local like, d = poses.like(job.pose), #job.pose - 1
  local given, given_shift = poses.split(job.pose)
  if job.kind == "deformable" then
    given = (poses.scales(given:unsqueeze(0)) * poses.nearest_rotations(given:unsqueeze(0)))[0]
  end

  local ratio = job.fixed_radius / poses.scales(given:unsqueeze(0)):item()
  local keeps_size = job.kind == "rigid" or (job.kind == "deformable" and math.max(ratio, 1 / ratio) < SAME_SIZE)
  local size = keeps_size and 1 or ratio
  local rotations, rows = poses.rotations(d), {}
  local function add(rotation, scale, shift, balance, heat)
    rows[#rows + 1] =
      { rotation = rotations[rotation], scale = scale, shift = shift, balance = balance, heat = heat or 1 }
  end
  add(1, 1, 1, -0.5, COLD)
  for _, balance in ipairs(balances) do
    add(1, 1, 1, balance)
    if anywhere then
      add(1, size, 0, balance)
    end
  end
  for rotation = 2, anywhere and #rotations or 0 do
    add(rotation, size, 0, 0)
  end

  local function column(name)
    local values = {}
    for i, row in ipairs(rows) do
      values[i] = name == "rotation" and row[name] or { { row[name] } }
    end
    return ops.tensor(values, like)
  end
  local scales, shift = column("scale"), column("shift") * given_shift
  local variance = FIRST_VARIANCE * ops.square(scales * poses.scales(given:unsqueeze(0)))
    + ops.square(shift):sum(1, { keepdims = true }) * (anywhere and 1 / d or 0)
  return {
    linear = scales * ops.matmul(column("rotation"), given),
    shift = shift,
    variance = column("heat") * variance,
    clutter = ops.full_like(scales, FIRST_CLUTTER),
    balance = column("balance"),
  }
end

---The `count` starts with the most evidence, best first.
---@param model mw.Mixture
---@param starts mw.Starts
---@param count integer
---@return mw.Starts
function drift.best(model, starts, count)
  return mixture.pick(starts, (-mixture.evidence(model, starts)):argsort():slice(0, 0, count))
end

---The best start. Among those whose evidence is about even, it is the one that turns least.
---@param job mw.CloudJob
---@param model mw.Mixture
---@param starts mw.Starts
---@return mw.Starts
local function likeliest(job, model, starts)
  local evidence = mixture.evidence(model, starts)
  local merits = evidence - TURN_COST * drift.turn(job, model.moving, mixture.warped(model, starts))
  return mixture.pick(starts, ops.where(evidence:ge(evidence:max() - EVEN), merits, -math.huge):argmax():reshape(1))
end

---@param job mw.CloudJob
---@param basis mw.Modes
---@param points integer
---@param rank integer
---@return mw.Mixture
local function model_of(job, basis, points, rank)
  local model = mixture.new(cloud.thinned(job.fixed, points), cloud.thinned(job.moving, points), job.landmarks)
  model.modes = modes.at(basis, model.moving:transpose(), rank, model.is_large and "float32" or "float64")
  return model
end

---Melts a fit and lets it set again with each balance, which frees points that were caught by the wrong partners.
---@param job mw.CloudJob
---@param model mw.Mixture
---@param start mw.Starts
---@return mw.Starts # the best, which may be `start`
local function temper(job, model, start)
  local melted = mixture.pick(start, ops.zeros(#BALANCES, { dtype = "int64", device = job.pose.device }))
  melted.balance = ops.tensor(BALANCES, poses.like(job.pose)):reshape({ -1, 1, 1 })
  melted.variance = melted.variance:maximum(MELTED * ops.square(poses.scales(melted.linear)))
  melted.boosts = ops.ones_like(melted.boosts)
  mixture.improve(model, melted, "rigid", 24, 16, COOLING)
  mixture.improve(model, melted, "rigid", 40, 10, 0.4)
  return drift.best(model, mixture.joined(start, melted), 1)
end

---Finds the coarse warp, and leaves its linear part as the job's pose.
---@param job mw.CloudJob
---@param anywhere boolean whether to try other poses than the job's
function drift.search(job, anywhere)
  local count = #job.moving.points
  local anchors = count <= 200 and 60 or count <= 3000 and 200 or 500
  local basis = modes.new(cloud.thinned(job.moving, anchors).points)
  local model, starts = model_of(job, basis, SEARCH_POINTS, 40), drift.starts(job, BALANCES, anywhere)
  mixture.improve(model, starts, "rigid", 8, 16, COOLING)

  -- The cold start is further on than the rest, so it is not compared with them until all have set. Some of the other
  -- starts from the given pose go on too, however well the turned ones do.
  local given = 1 + #BALANCES * (anywhere and 2 or 1)
  local kept = mixture.joined(mixture.slice(starts, 0, 1), drift.best(model, mixture.slice(starts, 1, given), 4))
  if anywhere then
    local turned = mixture.slice(starts, given)
    kept = mixture.joined(kept, likeliest(job, model, turned), drift.best(model, turned, 3))
  end
  mixture.improve(model, kept, "rigid", 20, 16, COOLING)
  local warm = mixture.slice(kept, 1)
  kept = mixture.joined(mixture.slice(kept, 0, 1), likeliest(job, model, warm), drift.best(model, warm, 2))
  mixture.improve(model, kept, "rigid", 40, 10, 0.4)

  local start = temper(job, model, likeliest(job, model, kept))
  job.pose = poses.join(start.linear, start.shift)[0]
  job._drift = { modes = basis, start = start, pose = job.pose }
end

---The warp as a linear map and then a thin-plate spline, which passes through it at up to some hundred points.
---@param job mw.CloudJob
---@param basis mw.Modes
---@param start mw.Starts
---@return mw.Transform
local function as_transform(job, basis, start)
  local centres, amounts = cloud.thinned(job.moving, SPLINE_CENTRES).points, assert(start.amounts)[0]
  if job.landmarks then
    centres = ops.concatenate({ centres, job.landmarks.moving:slice(0, 0, SPLINE_CENTRES) })
  end
  local pose = linear.wrap(poses.join(start.linear, start.shift)[0])
  local bent = centres + ops.matmul(amounts, modes.at(basis, centres, amounts:size(1), "float64")):transpose()
  -- The ratio of the two costs leaves an axis as it is if the cloud is very thin along it.
  return chain.new({ fit(centres, bent, { bend = 1e-6, rot = 5e-8 }), pose })
end

---@param job mw.CloudJob
function drift.run(job)
  if not job._drift or not rawequal(job._drift.pose, job.pose) then
    drift.search(job, false)
  end
  local basis, start = job._drift.modes, job._drift.start
  local most, covered = math.max(#job.fixed.points, #job.moving.points), SEARCH_POINTS
  if cloud.is_whole(most, covered) then
    mixture.improve(model_of(job, basis, covered, LEVELS[1].rank), start, "rigid", LEVELS[1].rank, 5, 0.2)
  end
  for index, level in ipairs(LEVELS) do
    if cloud.is_whole(most, covered) then
      break
    end
    progress.update("cpd", (index / #LEVELS) ^ 3 / 2)
    local model = model_of(job, basis, level.points, level.rank)
    model.least_variance = 3 * model.least_variance -- any sharper, and the two grids of cells would lock together
    start.boosts = nil
    if index == 1 then
      start.balance =
        ops.full_like(start.balance, mixture.hidden_share(model, start) < MOST_HIDDEN and BALANCES[1] or 0)
    end
    mixture.improve(model, start, "rigid", level.rank, level.steps, 0.8)
    covered = level.points
  end
  job.warp = as_transform(job, basis, start)
  job.figures.sigma = math.sqrt(start.variance:item()) * job.unit
  job.figures.outlier_share = start.clutter:item()
end

return drift
