-- Thin-plate splines in plain Lua, on nested lists, and random ones to try.
local mw = require("moonwarp")
local target = require("spec.support.target")

local splines = {}

function splines.kernel(p, q)
  local squared = 0
  for axis = 1, #p do
    squared = squared + (p[axis] - q[axis]) ^ 2
  end
  local r = math.sqrt(squared)
  if #p == 3 then
    return -r
  end
  return r > 0 and 4 * r * r * math.log(r) or 0
end

---The spline `f` at the rows of the tensor `points`, as nested lists.
function splines.warp(f, points)
  local centres, weights = f.centres:totable(), f.weights:totable()
  local translation, linear = f.translation:totable(), f.linear:totable()
  local warped = {}
  for row, p in ipairs(points:totable()) do
    warped[row] = {}
    for g = 1, #p do
      local sum = translation[g]
      for axis = 1, #p do
        sum = sum + p[axis] * linear[axis][g]
      end
      for i, centre in ipairs(centres) do
        sum = sum + splines.kernel(p, centre) * weights[i][g]
      end
      warped[row][g] = sum
    end
  end
  return warped
end

---A spline near the identity, with its centres in the unit box round the origin.
function splines.random(count, d, dtype)
  local identity = mw.eye(d, target.options(dtype or "float64"))
  return mw.tps.new({
    centres = target.uniform({ count, d }, -0.5, 0.5, dtype),
    translation = target.uniform({ d }, -1, 1, dtype),
    linear = identity + target.uniform({ d, d }, -0.2, 0.2, dtype),
    weights = target.uniform({ count, d }, -0.02, 0.02, dtype),
  })
end

---Jacobians [n, d, d] of any transform, by central differences.
function splines.differences(t, points, step)
  local d = t.dimensions
  local offsets = mw.eye(d, target.options("float64")) * step
  local around = points:unsqueeze(1)
  return ((t:apply(around + offsets) - t:apply(around - offsets)) / (2 * step)):transpose({ 0, 2, 1 })
end

return splines
