-- Checks what a registration of clouds is given, and moves it to a frame in which units and origin no longer matter.
local base = require("moonwarp.transform.base")
local chain = require("moonwarp.transform.chain")
local cloud = require("moonwarp.register.clouds.cloud")
local errors = require("moonwarp.errors")
local inputs = require("moonwarp.inputs")
local landmark_pairs = require("moonwarp.register.landmarks")
local linear = require("moonwarp.transform.linear")
local poses = require("moonwarp.register.clouds.poses")

local job = {}

local FN = "register"

---Points that are known to belong together, row by row.
---@class mw.Landmarks
---@field fixed mw.Tensor [l, d]
---@field moving mw.Tensor [l, d]
---@field shares mw.Tensor [l]: what each weighs, where a whole cloud weighs 1

---What the stages work on. In the unit frame each cloud is centred, and both are divided by one length.
---@class mw.CloudJob : mw.PipelineJob
---@field kind mw.TransformModel
---@field fixed mw.Cloud
---@field moving mw.Cloud
---@field landmarks? mw.Landmarks
---@field pose mw.Tensor [d + 1, d + 1]: from moving to fixed. It starts as the pose that the clouds came in
---@field warp? mw.Transform from moving to fixed; once it is set, it replaces the pose
---@field unit number that length, in the caller's units: the moving points' RMS distance from their centre
---@field fixed_radius number the same measure of the fixed cloud, in the unit frame
---@field _rows { fixed?: mw.Tensor, moving?: mw.Tensor } the caller's row of each point, if some were left out
---@field _moving_count integer
---@field _into mw.Transform[] from the caller's moving space to the unit frame
---@field _out mw.LinearTransform from the unit frame to the caller's fixed space
---@field _coarse? mw.CoarseWarp what the search leaves for the cpd stage
local Job = {}

---The points of weight above 0.
---@param name "fixed"|"moving"
---@param points mw.Tensor
---@param given_weights any
---@return { points: mw.Tensor, weights: mw.Tensor, rows?: mw.Tensor, centre: mw.Tensor, radius: number }
local function weighed(name, points, given_weights)
  local weights, least = inputs.weights(FN, name .. "_weights", given_weights, points):detach(), points:size(1) + 1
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
---@param marks mw.LandmarkPairs
---@return mw.Landmarks?
local function weighed_landmarks(marks)
  local counts = marks.weights:gt(0)
  local shares = marks.weights[counts]
  return #shares > 0 and { fixed = marks.fixed[counts], moving = marks.moving[counts], shares = shares / #shares }
    or nil
end

---@param given_fixed any
---@param given_moving any
---@param options mw.RegistrationOptions
---@param report mw.Report
---@return mw.CloudJob
function job.new(given_fixed, given_moving, options, report)
  local device = inputs.device_among(given_fixed, given_moving)
  local fixed_points = inputs.cloud(FN, "fixed", given_fixed, device):astype("float64")
  local d = fixed_points:size(1)
  local moving_points = inputs.cloud(FN, "moving", given_moving, device, d):astype("float64")
  local given = { fixed = fixed_points, moving = moving_points }
  local landmarks = landmark_pairs.are_given(options) and weighed_landmarks(landmark_pairs.read(options, d, device))
    or nil

  local into = options.initial ~= nil and { base.check_like(FN, "initial", options.initial, d, device):inverse() } or {}
  if into[1] then
    moving_points = inputs.finite(FN, "moving, carried by initial,", into[1]:apply(moving_points))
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
    given = given,
    report = report,
    unit = unit,
    fixed_radius = fixed.radius / unit,
    _rows = { fixed = fixed.rows, moving = moving.rows },
    _moving_count = #moving_points,
    _into = into,
    _out = linear.wrap(poses.scaling(unit, fixed.centre), space),
  }, { __index = Job })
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

---@return mw.Transform
function Job:to_moving()
  return job.for_caller(self, job.map(self)):inverse()
end

---A linear map becomes the pose, and any other the warp.
---@param to_moving mw.Transform
function Job:adopt(to_moving)
  local map = chain.simplest({ chain.new(self._into):inverse(), to_moving:inverse(), self._out:inverse() })
  if map.kind == "linear" then
    ---@cast map mw.LinearTransform
    self.pose, self.warp = map.matrix, nil
  else
    self.warp = map
  end
end

return job
