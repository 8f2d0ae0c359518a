-- Generated ropes on a table, with gripper paths that pick them up. Units are metres, and z is up.
local mw = require("moonwarp")

local ropes = {}

local LENGTH, WAVES, SAMPLES = 1.3, 4, 1000
local DOUBLE = { dtype = "float64" }

---A rope's shape: its heading along its length is a sum of a few sine waves.
function ropes.random_shape()
  return { amplitudes = 1.1 * mw.randn(WAVES, DOUBLE), phases = 2 * math.pi * mw.rand(WAVES, DOUBLE) }
end

---The same rope, pushed about a little.
function ropes.bend(shape, amount)
  return { amplitudes = shape.amplitudes + amount * mw.randn(WAVES, DOUBLE), phases = shape.phases }
end

---The centre line, [SAMPLES, 3].
function ropes.centre_line(shape)
  local along = mw.linspace(0, 1, SAMPLES, DOUBLE)
  local waves = mw.sin(along:unsqueeze(1) * math.pi * mw.arange(1, WAVES + 1, DOUBLE) + shape.phases)
  local heading = mw.matmul(waves, shape.amplitudes)
  local x, y = heading:cos():cumsum(0) * LENGTH / SAMPLES, heading:sin():cumsum(0) * LENGTH / SAMPLES
  local height = 0.76 + 0.01 * mw.sin(11 * along + shape.phases[0])
  return mw.stack({ x - x:mean() + 0.6, y - y:mean(), height }, 1)
end

---What a depth camera would see: `count` points along the line, in no order, with 4 mm of noise.
function ropes.cloud(line, count)
  local places = ((mw.arange(count, DOUBLE) + mw.rand(count, DOUBLE)) * SAMPLES / count):astype("int64")
  local points = line:gather(places) + 0.004 * mw.randn({ count, 3 }, DOUBLE)
  return points:gather(mw.permutation(count)):astype("float32")
end

---A gripper's path, [steps, 3]: it lifts one point of the rope and puts it down near another.
function ropes.reach(line, steps)
  local ends = line:gather((mw.rand(2) * SAMPLES):astype("int64"))
  local goal = ends[1] + 0.05 * mw.randn(3, DOUBLE) * { 1, 1, 0 }
  local along = mw.linspace(0, 1, steps, DOUBLE):unsqueeze(1)
  return (ends[0] * (1 - along) + goal * along + mw.sin(math.pi * along) * { 0, 0, 0.15 }):astype("float32")
end

---`count` demonstrations of 140 to 149 points, each with its name, shape, cloud and paths.
function ropes.demonstrations(count)
  local list = {}
  for i = 1, count do
    local shape = ropes.random_shape()
    local line = ropes.centre_line(shape)
    local paths = { left = ropes.reach(line, 100), right = ropes.reach(line, 100) }
    local cloud = ropes.cloud(line, 140 + math.floor(10 * mw.rand(1):item()))
    list[i] = { name = ("%03d"):format(i - 1), shape = shape, cloud = cloud, paths = paths }
  end
  return list
end

return ropes
