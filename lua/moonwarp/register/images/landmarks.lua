-- The stage that fits a transform to landmark pairs.
local args = require("moonwarp.args")
local base = require("moonwarp.transform.base")
local chain = require("moonwarp.transform.chain")
local errors = require("moonwarp.errors")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.images.poses")
local tps = require("moonwarp.tps")

local landmarks = {}

---@param job mw.ImageJob
---@return mw.Tensor fixed, mw.Tensor moving, mw.Tensor weights
function landmarks.read(job)
  local options, found = job.options, {}
  if options.fixed_landmarks == nil or options.moving_landmarks == nil then
    errors.raise("register: landmarks need both fixed_landmarks and moving_landmarks")
  end
  for i, name in ipairs({ "fixed_landmarks", "moving_landmarks" }) do
    found[i] = base.finite("register", name, options[name], job.device):detach():astype("float64")
    if found[i].rank ~= 2 or #found[i] == 0 or found[i]:size(1) ~= job.dimension or #found[i] ~= #found[1] then
      errors.raise(
        "register: both sets of landmarks must be [n, %d], but %s is %s",
        job.dimension,
        name,
        base.shape_text(found[i])
      )
    end
  end
  local like = { dtype = "float64", device = job.device }
  local weights =
    base.finite("register", "landmark_weights", options.landmark_weights or ops.ones(#found[1], like), job.device)
  if weights.rank ~= 1 or #weights ~= #found[1] or weights:min():item() < 0 or weights:max():item() == 0 then
    errors.raise("register: landmark_weights must be [%d], not negative and not all 0", #found[1])
  end
  return found[1], found[2], weights:astype("float64")
end

---The least-squares map. What the landmarks leave open, an affine one takes from the similarity.
---@param kind string
---@param fixed mw.Tensor
---@param moving mw.Tensor
---@param weights mw.Tensor
---@return mw.Tensor # [d + 1, d + 1]
local function fit_linear(kind, fixed, moving, weights)
  local d, shares = fixed:size(1), (weights / weights:sum()):unsqueeze(1)
  local from, to = (fixed * shares):sum(0), (moving * shares):sum(0)
  local x, y = (fixed - from) * shares:sqrt(), (moving - to) * shares:sqrt()
  local spread = x:square():sum():item()

  -- A trace of the identity settles the rotations that too few points leave open.
  local identity = ops.eye(d, { dtype = "float64", device = fixed.device })
  local u, values, vt = ops.svd(ops.matmul(y:transpose(), x) + identity * (1e-12 * spread + 1e-300))
  local signs = ops.ones_like(values)
  signs[-1] = ops.det(ops.matmul(u, vt)):sign()
  local matrix = ops.matmul(u * signs, vt)
  if kind ~= "rigid" and spread > 0 then
    matrix = matrix * (values * signs):sum() / spread
  end
  if kind == "affine" or kind == "deformable" then
    matrix = matrix + ops.lstsq(x, y - ops.matmul(x, matrix:transpose()), { cutoff = 1e-3 }):transpose()
  end
  return poses.matrix(matrix, from, to)
end

---Replaces the transform by the one that best carries the fixed landmarks to the moving ones. "deformable", the
---default, is a thin-plate spline; with a `bend` of 0 it meets every pair.
---@param opts? { transform?: "rigid"|"similarity"|"affine"|"deformable", bend?: number }
---@return mw.ImageStage
function landmarks.stage(opts)
  local fn = "stages.landmarks"
  local options = args.options(fn, opts, { transform = "deformable", bend = 0 })
  local kind, bend = options.transform, args.number(fn, "bend", options.bend, 0)
  args.choice(fn, "transform", kind, { rigid = 1, similarity = 1, affine = 1, deformable = 1 })

  local function run(job)
    local fixed, moving, weights = landmarks.read(job)
    job:set_matrix(fit_linear(kind, fixed, moving, weights))
    if kind == "deformable" then
      local targets = job.transform:inverse():apply(moving)
      job.transform =
        chain.simplest({ tps.fit(fixed, targets, { bend = bend, rot = 0, weights = weights }), job.transform })
    end
    job.report.landmark_error = (job.transform:apply(fixed) - moving):norm(1):mean():item()
  end
  return { name = "landmarks", share = 0.1, run = run }
end

return landmarks
