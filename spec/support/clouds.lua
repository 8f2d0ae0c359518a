-- Made-up clouds with known answers. Each draws from the seed that the spec has set.
local mw = require("moonwarp")

local clouds = {}

local DOUBLE = { dtype = "float64" }

---A closed curve with no symmetry, about 2 across.
function clouds.outline(count)
  local t = mw.arange(count, DOUBLE) * (2 * math.pi / count)
  local radius = 1 + 0.35 * mw.sin(2 * t) + 0.25 * mw.cos(3 * t + 1) + 0.12 * mw.sin(5 * t) + 0.2 * mw.cos(t)
  return mw.stack({ radius * mw.cos(t), 0.7 * radius * mw.sin(t) }, 1)
end

---Random points of one hilly ground, with x from `from` to `to` and y from -1 to 1.
function clouds.ground(count, from, to)
  local x, y = mw.rand(count, DOUBLE) * (to - from) + from, mw.rand(count, DOUBLE) * 2 - 1
  local z = 0.2 * mw.sin(3 * x + y * y) * mw.cos(4 * y + x)
    + 0.08 * mw.sin(7 * x * y + 2 * x)
    + 0.05 * mw.cos(9 * y + 5 * x * x)
  return mw.stack({ x, y, z }, 1)
end

---Turns by `degrees`, in 3-D about a slanted axis, and then shifts.
function clouds.turned(points, degrees, shift)
  local c, s = math.cos(math.rad(degrees)), math.sin(math.rad(degrees))
  local like = { dtype = "float64", device = points.device }
  if points:size(1) == 2 then
    return mw.matmul(points, mw.tensor({ { c, s }, { -s, c } }, like)) + shift
  end
  local axis = mw.tensor({ 2, -1, 2 }, like) / 3
  local along = mw.matmul(points, axis):unsqueeze(1) * axis
  return along + c * (points - along) + s * mw.cross(axis, points) + shift
end

function clouds.bent(points, amount)
  return points + amount * mw.sin(1.5 * points:flip(1) + 0.5)
end

function clouds.shuffled(points)
  return points[mw.permutation(#points):to(points.device)]
end

---The mean distance between paired rows.
function clouds.gap(a, b)
  return mw.norm(a - b, 1):mean():item()
end

return clouds
