-- From a depth image to a gripper's path: find the table, cut out the rope on it, and transfer a demonstration to it.
--   moonwarp depth_to_path.lua
local mw = require("moonwarp")

local DOUBLE = { dtype = "float64" }
local CAMERA = { fx = 300, fy = 300, cx = 159.5, cy = 119.5 }

-- From the camera's frame to the robot's, whose z is up. The camera looks straight down from 1 m.
local to_robot = mw.transform.linear({ { 1, 0, 0, 0.5 }, { 0, -1, 0, 0 }, { 0, 0, -1, 1 } })

---The top of a hooked rope, 2 cm thick.
local function rope(curl, angle)
  local heading = angle + curl * mw.linspace(0, 1, 150, DOUBLE) ^ 3
  local line = mw.stack({ heading:cos(), heading:sin(), 0 * heading }, 1):cumsum(0) * 0.7 / 150
  return line - line:mean(0) + { 0.5, 0, 0.02 }
end

---What the camera sees of the table, a rope and a small box: whole millimetres, with noise and holes.
local function photograph(line)
  local rays = to_robot:apply((mw.points.from_depth(mw.full({ 240, 320 }, 0.98), CAMERA)))
  local _, distances = mw.points.nearest(line, rays, { radius = 0.01 })
  local is_box = (rays - { 0.9, 0.3, 0.02 }):abs():max(1):lt(0.02)
  local depth = 1000 - 20 * distances:isfinite():astype("float64") - 40 * is_box:astype("float64") + mw.randn(#rays)
  return mw.where(mw.rand(#rays):lt(0.02), 0, depth):round():reshape({ 240, 320 })
end

---The largest thing on the table, in the robot's frame.
local function largest_thing(depth)
  local points = to_robot:apply((mw.points.from_depth(depth, CAMERA, { scale = 0.001 })))
  local _, is_table = mw.points.fit_plane(points, 0.006)
  local things = mw.points.remove_outliers(points[is_table:logical_not()])
  return mw.points.downsample(things[mw.points.clusters(things, 0.02):eq(0)], 0.01)
end

---The gripper points down, comes from 15 cm above the rope's hooked end, and closes: x y z, qx qy qz qw, opening.
local function grasp(line)
  local height = mw.linspace(0.15, 0, 20, DOUBLE):unsqueeze(1)
  local down = mw.tensor({ 1, 0, 0, 0 }, DOUBLE):broadcast_to({ 20, 4 })
  return mw.concatenate({ line[135] + height * { 0, 0, 1 }, down, 0.08 * height:gt(0):astype("float64") }, 1)
end

mw.seed(1)
local recorded, now = rope(3, 0), rope(2.6, 1.2)
local library = mw.tps.library():add("pick", largest_thing(photograph(recorded)), { gripper = grasp(recorded) })

local match = library:register(largest_thing(photograph(now)))
assert(match.status == "ok", table.concat(match.notes, " "))
local path = match:trajectory("pick", "gripper")

local miss = (path[-1] - grasp(now)[-1]):slice(0, 0, 3):norm():item()
print(("The gripper closes within %.1f mm of its place on the rope:"):format(1000 * miss))
print(path[-1])
