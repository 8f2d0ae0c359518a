local draw = require("spec.properties.draw")
local mw = require("moonwarp")
local property = require("spec.properties.property").maker(it)
local splines = require("spec.support.splines")
local target = require("spec.support.target")
local things = require("spec.properties.things")

local ROUNDS = target.small_only and 1 or 4

---Points within the unit box round the origin, of any shape and layout.
local function draw_points(d, dtype)
  local shape = draw.shape(math.random(0, 2), { cost = 16 })
  shape[#shape + 1] = d
  return (draw.tensor(draw.array(shape, dtype, -0.5, 0.5)))
end

describe("a random transform #device", function()
  for _, kind in ipairs(things.TRANSFORM_KINDS) do
    property("is undone by its inverse: " .. kind, ROUNDS, function(note)
      local d, dtype = math.random(2, 3), draw.float_type()
      local t, points = things.transform(kind, d), draw_points(d, dtype)
      local back, tolerance = t:inverse(), dtype == "float32" and 1e-5 or 1e-8
      note("%s, on %s [%s]", t, dtype, table.concat(points.shape, ","))
      assert.close(points, back:apply(t:apply(points)), tolerance)
      assert.close(points, t:apply(back:apply(points)), tolerance)
      assert.close(t:apply(points), back:inverse():apply(points), tolerance)
    end)

    property("has the derivatives of its differences: " .. kind, ROUNDS, function(note)
      local d = math.random(2, 3)
      local t, points = things.transform(kind, d), target.uniform({ 21, d }, -0.5, 0.5)
      note("%s", t)
      local jacobians, weights = t:jacobian(points), target.uniform(points.shape, -1, 1)
      local differences = splines.differences(t, points, 1e-4)
      local gradient = mw.grad(t:apply(points:requires_grad()), { points }, weights)[1]
      local pulled_back = mw.matmul(weights:unsqueeze(1), jacobians):squeeze(1)
      -- A field has a kink at each face between cells, where the three may differ. A few points may lie that close.
      assert.close(0, (differences - jacobians):abs():max({ 1, 2 }):quantile(0.75), 1e-4)
      assert.close(0, (pulled_back - gradient):abs():max(1):quantile(0.75), 1e-6)
    end)
  end
end)

describe("a random cloud", function()
  local function distance(p, q)
    local squares = 0
    for axis = 1, #p do
      squares = squares + (p[axis] - q[axis]) ^ 2
    end
    return math.sqrt(squares)
  end

  property("has the nearest neighbours of a full search #device", ROUNDS, function()
    local d, k, radius = math.random(2, 3), math.random(4), draw.one_of({ 0.5, 2, 100 })
    local cloud, queries = draw.tensor(draw.array({ draw.size(300), d }, "float64")), draw_points(d, "float64")
    local rows, distances = mw.points.nearest(cloud, queries, { k = k, radius = radius })
    local points, found = cloud:totable(), rows:reshape({ rows:size() / k, k }):totable()
    for i, query in ipairs(queries:reshape({ #found, d }):slice(0, 0, 40):totable()) do
      local all = draw.list(#points, function(row)
        return distance(query, points[row])
      end)
      local by_rows = draw.list(k, function(j)
        return all[found[i][j] + 1] or math.huge
      end)
      table.sort(all)
      local want = draw.list(k, function(j)
        return all[j] and all[j] <= radius and all[j] or math.huge
      end)
      assert.close({ want, want }, { by_rows, distances:reshape({ -1, k })[i - 1]:totable() }, 1e-12)
    end
  end)

  property("is thinned to the mean of each cell", 4, function()
    local d, side = math.random(2, 3), draw.one_of({ 0.125, 1, 16 })
    local cloud, cells, keys = draw.tensor(draw.array({ draw.shape(1)[1], d }, "float64")), {}, {}
    for _, p in ipairs(cloud:totable()) do
      local key = 0
      for axis = d, 1, -1 do
        key = key * 1000 + math.floor(p[axis] / side)
      end
      if not cells[key] then
        cells[key], keys[#keys + 1] = { count = 0, 0, 0, 0 }, key
      end
      cells[key].count = cells[key].count + 1
      for axis = 1, d do
        cells[key][axis] = cells[key][axis] + p[axis]
      end
    end
    table.sort(keys)
    local want = draw.list(#keys * d, function(place)
      local cell = cells[keys[math.ceil(place / d)]]
      return cell[(place - 1) % d + 1] / cell.count
    end)
    assert.close(want, mw.points.downsample(cloud, side):reshape({ -1 }), 1e-10)
  end)

  property("is met by a spline that may bend freely #device", ROUNDS, function()
    local d = math.random(2, 3)
    local grid = mw.grid({ unpack({ 3, math.random(2, 4), 2 }, 1, d) }, target.options("float64")):reshape({ -1, d })
    local from, to = grid + target.uniform(grid.shape, 0, 0.5), grid + target.uniform(grid.shape, -1, 1)
    local f = mw.tps.fit(from, to, { bend = 0, rot = 0 })
    assert.close(to, splines.warp(f, from), 1e-9)
  end)
end)
