-- Whether a demonstration fits a scene. A spline can lay any cloud on any other, so this asks what that took.
local extension = require("moonwarp.register.clouds.extension")
local ops = require("moonwarp.ops")
local report = require("moonwarp.register.report")
local tree = require("moonwarp.points.tree")

local verdict = {}

-- Stretching is measured to so many neighbours, which evens out the chance of where the clouds were sampled.
local NEIGHBOURS = 24

-- Uneven sampling alone comes to a stretch of about 0.4, and a rope that is laid on noise to about 0.9.
local MUCH_STRETCH, HOPELESS_STRETCH = 0.5, 0.65
local MUCH_CHANGE, MUCH_OF_BOTH, MUCH_MISSED = 0.5, 0.85, 0.2

---@class mw.Verdict
---@field status mw.Status
---@field notes string[]
---@field change number like the "shape" score, but for turns about the third axis alone, which are free
---@field strain number lower for the better of two warps of one pair: it meets the scene closely, and stretches little

---@param values mw.Tensor
---@return number
local function mean_square(values)
  return ops.square(values):sum():item() / #values
end

---@param squares number
---@param size number
---@return number
local function relative(squares, size)
  return size > 0 and math.sqrt(squares / size) or 0
end

---How much the distances between neighbours change, apart from a change of the whole cloud's size.
---@param from mw.Tensor [n, d], centred
---@param to mw.Tensor [n, d], centred
---@return number
local function stretch_of(from, to)
  local rows, before = tree.nearest(tree.new(from), from, math.min(NEIGHBOURS, #from))
  local after = ops.norm(to:gather(rows, 0) - to:unsqueeze(1), 2) * relative(mean_square(from), mean_square(to))
  return relative(2 * mean_square(after - before), mean_square(after) + mean_square(before))
end

---The clouds are float64, on the host.
---@param demonstration mw.Tensor [n, d]
---@param warped mw.Tensor [n, d]
---@param scene mw.Tensor [m, d]
---@return mw.Verdict
function verdict.of(demonstration, warped, scene)
  local function unmatched(points, others)
    return mean_square(select(2, tree.nearest(tree.new(others), points, 1)))
  end
  local from, to = demonstration - demonstration:mean(0), warped - warped:mean(0)
  local size = (mean_square(from) + mean_square(scene - scene:mean(0))) / 2
  local rotation = extension.upright_rotations(ops.matmul(from:transpose(), to):unsqueeze(0))[0]
  local missed, stretch = unmatched(warped, scene) + unmatched(scene, warped), stretch_of(from, to)
  local self = { status = "ok", notes = {} }
  self.strain = relative(missed, size) * (stretch + 0.1)
  self.change = relative(mean_square(ops.matmul(from, rotation) - to) + missed, size)

  if stretch > MUCH_STRETCH then
    local status = (stretch > HOPELESS_STRETCH or self.change > MUCH_CHANGE) and "failed" or "doubtful"
    report.note(self, status, "The warp stretches or squeezes the demonstration by %.0f%%.", 100 * stretch)
  end
  if self.change > MUCH_CHANGE or self.change + stretch > MUCH_OF_BOTH then
    local sentence = "The scene differs from the demonstration in shape or size, by %.0f%%."
    report.note(self, "doubtful", sentence, 100 * self.change)
  end
  if relative(missed, size) > MUCH_MISSED then
    local status = relative(missed, size) > 2 * MUCH_MISSED and "failed" or "doubtful"
    report.note(self, status, "The warped demonstration and the scene do not cover each other.")
  end
  return self
end

return verdict
