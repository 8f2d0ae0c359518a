-- Generated cohorts and series whose truth is known. Every image is drawn from a function of the world.
local mw = require("moonwarp")

local cohorts = {}

local DOUBLE = { dtype = "float64" }

---A specimen about 80 across: blobs of many sizes inside a lopsided outline.
function cohorts.specimen(d)
  mw.seed(d)
  local centres, widths = 70 * (mw.rand({ 120, d }, DOUBLE) - 0.5), 2 * d - 1 + 4 * mw.rand(120, DOUBLE)
  local heights = mw.randn(120, DOUBLE)
  return function(points)
    local rows = points:reshape({ -1, d })
    local blobs = mw.matmul((-mw.distances(rows, centres, { squared = true }) / widths:square()):exp(), heights)
    local outline = (rows / { unpack({ 42, 34, 28 }, 1, d) }):norm(1) + 0.15 * mw.sin(rows:sum(1) / 20)
    return mw.sigmoid(20 * (1 - outline)) * (1 + 0.6 * blobs:tanh())
  end
end

---An image of `shade`, with `size` voxels (x first) round the world's origin.
function cohorts.draw(shade, size, spacing)
  local shape, origin = {}, {}
  for axis, count in ipairs(size) do
    shape[#size + 1 - axis], origin[axis] = count, -spacing * (count - 1) / 2
  end
  local points = mw.grid(shape, DOUBLE):flip(-1) * spacing + origin
  local data = shade(points:reshape({ -1, #size })):reshape(shape):unsqueeze(-1):astype("float32")
  return mw.image.new(data, { spacing = spacing, origin = origin })
end

---Subject `i` of `count` is the specimen moved by `forward(points, i)`. Over the cohort these maps average to the
---identity, but none is near it: each turns, stretches, shifts and bends by its own mix of two patterns.
function cohorts.forward(points, i, count)
  local c, s, d = math.cos(2 * math.pi * i / count), math.sin(2 * math.pi * i / count), points:size(1)
  local bent = points + 2.5 * c * mw.sin(points:flip(1) / 13) + 2.5 * s * mw.cos(points:flip(1) / 15 + points / 30)
  local cos, sin = math.cos(0.1 * s), math.sin(0.1 * s)
  local turn = mw.tensor({ { cos, sin, 0 }, { -sin, cos, 0 }, { 0, 0, 1 } }, DOUBLE):slice(0, 0, d):slice(1, 0, d)
  return mw.matmul(bent + 0.06 * c * points, turn) + 3 * s + 2 * c
end

---The images, each with a gain and an offset of its own. `size_of(i)` gives the size and spacing of a grid.
function cohorts.subjects(shade, count, size_of)
  local list = {}
  for i = 1, count do
    list[i] = cohorts.draw(function(points)
      local back = points
      for _ = 1, 30 do
        back = back + (points - cohorts.forward(back, i, count))
      end
      return shade(back) * 10 ^ i + 5 * i
    end, size_of(i))
  end
  return list
end

---A series with 2% of noise, in which volume t shows the specimen turned and shifted by row t of `motion` [t, 6].
function cohorts.series(motion)
  local shade, volumes, grid = cohorts.specimen(3), {}, nil
  for t, row in ipairs(motion) do
    local turn = mw.eye(3, DOUBLE)
    for axis = 1, 3 do
      local about, a, b, angle = mw.eye(3, DOUBLE):totable(), axis % 3 + 1, (axis + 1) % 3 + 1, row[3 + axis]
      about[a][a], about[a][b], about[b][a], about[b][b] =
        math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
      turn = mw.matmul(mw.tensor(about, DOUBLE), turn)
    end
    grid = cohorts.draw(function(points)
      return shade(mw.matmul(points - { unpack(row, 1, 3) }, turn))
    end, { 34, 30, 24 }, 3)
    volumes[t] = grid.data + 0.02 * mw.randn(grid.data.shape)
  end
  return grid:with_data(mw.stack(volumes), { time_step = 2 })
end

return cohorts
