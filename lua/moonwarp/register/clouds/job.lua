-- Checks what a registration of clouds is given, and moves it to a frame in which units and origin no longer matter.
local args = require("moonwarp.args")
local base = require("moonwarp.transform.base")
local chain = require("moonwarp.transform.chain")
local cloud = require("moonwarp.register.clouds.cloud")
local errors = require("moonwarp.errors")
local linear = require("moonwarp.transform.linear")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")

local job = {}

local FN = "register"

local metatable = { __name = "a job" }

---Points that are known to belong together, row by row.
---@class mw.Landmarks
---@field fixed mw.Tensor [l, d]
---@field moving mw.Tensor [l, d]
---@field shares mw.Tensor [l]: what each weighs, where a whole cloud weighs 1

---What the stages work on. In the unit frame each cloud is centred, and both are divided by one length.
---@class mw.CloudJob
---@field kind "rigid"|"similarity"|"affine"|"deformable"
---@field fixed mw.Cloud
---@field moving mw.Cloud
---@field landmarks? mw.Landmarks
---@field pose mw.Tensor [d + 1, d + 1]: from moving to fixed. It starts as the pose that the clouds came in
---@field warp? mw.Transform from moving to fixed; once it is set, it replaces the pose
---@field figures table<string, any> for the report
---@field unit number that length, in the caller's units: the moving points' RMS distance from their centre
---@field fixed_radius number the same measure of the fixed cloud, in the unit frame
---@field _rows { fixed?: mw.Tensor, moving?: mw.Tensor } the caller's row of each point, if some were left out
---@field _moving_count integer
---@field _into mw.Transform[] from the caller's moving space to the unit frame
---@field _out mw.LinearTransform from the unit frame to the caller's fixed space
---@field _coarse? mw.CoarseWarp what the search leaves for the cpd stage

---@param name string
---@param value any
---@param device string
---@param d? integer
---@return mw.Tensor
local function check_points(name, value, device, d)
  local points = base.real(FN, name, value, device)
  if points.rank ~= 2 or (points:size(1) ~= (d or 2) and points:size(1) ~= (d or 3)) then
    local wanted = d and ("[n, %d] like fixed"):format(d) or "[n, 2] or [n, 3]"
    errors.raise("%s: %s must be %s, got %s", FN, name, wanted, base.shape_text(points))
  end
  return base.finite(FN, name, points):detach():astype("float64")
end

---@param name string
---@param value any
---@param points mw.Tensor
---@return mw.Tensor
local function check_weights(name, value, points)
  if value == nil then
    return ops.ones(#points, poses.like(points))
  end
  local weights = base.finite(FN, name, value, points.device):detach():astype("float64")
  if weights.rank ~= 1 or #weights ~= #points then
    errors.raise("%s: %s must be [%d], one for each point, got %s", FN, name, #points, base.shape_text(weights))
  elseif #weights > 0 and weights:min():item() < 0 then
    errors.raise("%s: %s must not be negative, but row %d is", FN, name, weights:argmin():item())
  end
  return weights
end

---The points of weight above 0.
---@param name "fixed"|"moving"
---@param points mw.Tensor
---@param given_weights any
---@return { points: mw.Tensor, weights: mw.Tensor, rows?: mw.Tensor, centre: mw.Tensor, radius: number }
local function weighed(name, points, given_weights)
  local weights, least = check_weights(name .. "_weights", given_weights, points), points:size(1) + 1
  local counts, rows = weights:gt(0), nil
  if not counts:all():item() then
    rows = counts:nonzero():select(1, 0)
    points, weights = points:gather(rows, 0), weights:gather(rows, 0)
  end
  if #points < least then
    local which = rows and " of weight above 0" or ""
    errors.raise("%s: %s has %d points%s, but it takes at least %d", FN, name, #points, which, least)
  end
  weights = weights / weights:max()
  local centre, radius = cloud.extent(points, weights)
  if radius == 0 then
    errors.raise("%s: all points of %s are in one place", FN, name)
  elseif radius * 0 ~= 0 then
    errors.raise("%s: the coordinates of %s are too large to square", FN, name)
  end
  return { points = points, weights = weights, rows = rows, centre = centre, radius = radius }
end

---Landmarks of weight 1 together weigh as much as a cloud.
---@param options table
---@param device string
---@param d integer
---@return mw.Landmarks?
local function check_landmarks(options, device, d)
  if options.fixed_landmarks == nil and options.moving_landmarks == nil and options.landmark_weights == nil then
    return nil
  elseif options.fixed_landmarks == nil or options.moving_landmarks == nil then
    errors.raise("%s: landmarks take both fixed_landmarks and moving_landmarks", FN)
  end
  local fixed = check_points("fixed_landmarks", options.fixed_landmarks, device, d)
  local moving = check_points("moving_landmarks", options.moving_landmarks, device, d)
  if #fixed ~= #moving then
    errors.raise("%s: there are %d fixed_landmarks and %d moving_landmarks; they must pair up", FN, #fixed, #moving)
  end
  local weights = check_weights("landmark_weights", options.landmark_weights, fixed)
  local counts = weights:gt(0)
  local shares = weights[counts]
  return #shares > 0 and { fixed = fixed[counts], moving = moving[counts], shares = shares / #shares } or nil
end

---@param value any
---@param device string
---@param d integer
---@return mw.Transform
local function check_initial(value, device, d)
  local initial = base.check(FN, "initial", value)
  if initial.dimension ~= d then
    errors.raise("%s: initial is %d-D, but the clouds are %d-D", FN, initial.dimension, d)
  elseif initial.device ~= device then
    errors.raise("%s: initial is on %s, but the clouds are on %s; move one with :to", FN, initial.device, device)
  end
  return initial
end

---@param given_fixed any
---@param given_moving any
---@param options table with `transform` checked
---@return mw.CloudJob
function job.new(given_fixed, given_moving, options)
  local device = base.device_among(given_fixed, given_moving)
  local fixed_points = check_points("fixed", given_fixed, device)
  local d = fixed_points:size(1)
  local moving_points = check_points("moving", given_moving, device, d)
  local landmarks = check_landmarks(options, device, d)

  local into = options.initial ~= nil and { check_initial(options.initial, device, d):inverse() } or {}
  if into[1] then
    moving_points = base.finite(FN, "moving, carried by initial,", into[1]:apply(moving_points))
  end
  local fixed = weighed("fixed", fixed_points, options.fixed_weights)
  local moving = weighed("moving", moving_points, options.moving_weights)
  local unit = moving.radius
  if landmarks then
    landmarks.fixed = (landmarks.fixed - fixed.centre) / unit
    landmarks.moving = ((into[1] and into[1]:apply(landmarks.moving) or landmarks.moving) - moving.centre) / unit
  end

  local space = into[1] and into[1].space or "ras"
  into[#into + 1] = linear.wrap(poses.scaling(1 / unit, -moving.centre / unit), space)
  return setmetatable({
    kind = options.transform,
    fixed = cloud.new((fixed.points - fixed.centre) / unit, fixed.weights),
    moving = cloud.new((moving.points - moving.centre) / unit, moving.weights),
    landmarks = landmarks,
    pose = poses.scaling(1, (moving.centre - fixed.centre) / unit),
    figures = {},
    unit = unit,
    fixed_radius = fixed.radius / unit,
    _rows = { fixed = fixed.rows, moving = moving.rows },
    _moving_count = #moving_points,
    _into = into,
    _out = linear.wrap(poses.scaling(unit, fixed.centre), space),
  }, metatable)
end

---@param stage string
---@param value any
---@return mw.CloudJob
function job.check(stage, value)
  if not rawequal(getmetatable(value), metatable) then
    args.refuse(stage, "the argument", "the job that mw.register gives its stages", value)
  end
  return value
end

---The map from moving to fixed, in the unit frame.
---@param self mw.CloudJob
---@return mw.Transform
function job.map(self)
  return self.warp or linear.wrap(self.pose)
end

---`map` in the caller's spaces.
---@param self mw.CloudJob
---@param map mw.Transform from moving to fixed, in the unit frame
---@return mw.Transform
function job.for_caller(self, map)
  return chain.simplest({ chain.new(self._into), map, self._out })
end

return job
