local array = require("spec.support.array")
local mw = require("moonwarp")
local reference = require("spec.support.resample_reference")
local target = require("spec.support.target")

local RULES = { "zero", "replicate", "circular", "symmetric", "reflect" }
local INTERPOLATIONS = { "linear", "nearest", "cubic" }
local TOLERANCES = { float32 = 2e-5, float64 = 1e-12 }
local NAN, INF = 0 / 0, math.huge

local function joined(...)
  local list = {}
  for _, part in ipairs({ ... }) do
    for _, value in ipairs(part) do
      list[#list + 1] = value
    end
  end
  return list
end

-- The result and both gradients.
local function evaluate(data, points, upstream, options)
  data, points = data:detach():requires_grad(), points:detach():requires_grad()
  local out = mw.resample(data, points, options)
  return { out:detach(), unpack(mw.grad(out, { data, points }, upstream)) }
end

-- The tolerance is relative to the largest finite value.
local function check(data, points, options, upstream)
  upstream = upstream or target.uniform(mw.resample(data, points, options).shape, -10, 10, data.dtype)
  local got = evaluate(data, points, upstream, options)
  assert.same({ data.dtype, data.dtype, points.dtype }, { got[1].dtype, got[2].dtype, got[3].dtype })
  assert.same({ data.shape, points.shape }, { got[2].shape, got[3].shape })
  for i, want in ipairs({ reference(data, points, upstream, options) }) do
    local scale = 1
    for _, value in ipairs(want) do
      scale = value * 0 == 0 and math.max(scale, math.abs(value)) or scale
    end
    assert.close(want, got[i]:reshape({ -1 }), scale * math.max(TOLERANCES[data.dtype], TOLERANCES[got[i].dtype]))
  end
end

-- Uniform over the grid, and `beyond` times its size past each end.
local function scattered(shape, sizes, beyond, dtype)
  local unit = target.uniform(joined(shape, { #sizes }), -beyond, 1 + beyond)
  return (unit * sizes - 0.5 * math.min(beyond, 1)):astype(dtype or "float32")
end

describe("resample's required values #device", function()
  local function nine()
    return mw.arange(1, 10, target.options("float32")):reshape({ 1, 3, 3, 1 })
  end

  it("follows a rule for each axis", function()
    local names = { "zero", "replicate", "circular", "reflect", "symmetric" }
    local wanted = {
      { { 0.25, 2.25 }, { 0.5, 4.5 }, { 1, 4 }, { 0.75, 4.25 } },
      { { 0.5, 4.5 }, { 1, 9 }, { 2, 8 }, { 1.5, 8.5 } },
      { { 2, 3 }, { 4, 6 }, { 5, 5 }, { 4.5, 5.5 } },
      { { 1.25, 3.75 }, { 2.5, 7.5 }, { 3.5, 6.5 }, { 3, 7 } },
    }
    local points = target.tensor({ { { -0.5, -0.5 }, { 2.5, 2.5 } } })
    for row, row_rule in ipairs(names) do
      for column, column_rule in ipairs(names) do
        local out = mw.resample(nine(), points, { boundary = { row_rule, column_rule } })
        assert.close(wanted[row == 5 and 2 or row][column == 5 and 2 or column], out:reshape({ 2 }))
      end
    end
  end)

  it("follows a rule for each side", function()
    local points = { { { -0.5, -0.5 }, { -0.5, 2.5 }, { 2.5, -0.5 }, { 2.5, 2.5 } } }
    local boundary = { { "zero", "replicate" }, { "circular", "reflect" } }
    assert.close({ 1, 1.25, 8, 8.5 }, mw.resample(nine(), points, { boundary = boundary }):reshape({ 4 }))
  end)

  local slopes_at_end = { -16, 0, -15, 0, -7 }
  local cubics = { { 2.40197, 8.58846 }, { 2.18606, 16.59039 }, { 0.625, 8.875 }, { 2.23214, 17.17857 }, { 2, 13.5 } }
  for i, rule in ipairs(RULES) do
    it("gives the slopes and the cubic of 1, 4, 9, 16 under " .. rule, function()
      local data = target.tensor({ 1, 4, 9, 16 }):reshape({ 1, 4, 1 })
      local slopes = evaluate(data, target.tensor({ { { 0 }, { 1 }, { 3 } } }), nil, { boundary = rule })[3]
      assert.close({ 3, 5, slopes_at_end[i] }, slopes:reshape({ 3 }))
      local cubic = mw.resample(data, { { { 0.5 }, { 3.5 } } }, { boundary = rule, interpolation = "cubic" })
      assert.close(cubics[i], cubic:reshape({ 2 }), 1e-4)
    end)
  end
end)

describe("resample's random properties #device #heavy", function()
  local largest = target.small_only and { 30, 8, 4, 3 } or { 99, 99, 49, 19 }

  local function draw_sizes()
    local sizes, rank = {}, math.random(4)
    for d = 1, rank do
      sizes[d] = math.random(largest[rank])
    end
    return sizes
  end

  local function property(name, data_batch, points_batch, test)
    it(name, function()
      math.randomseed(2 * data_batch + points_batch)
      for _ = 1, 10 do
        local sizes = draw_sizes()
        local data = target.uniform(joined({ data_batch }, sizes, { math.random(5) }), -10, 10, "float32")
        test(data, scattered(joined({ points_batch }, draw_sizes()), sizes, 0.01), { boundary = RULES[math.random(5)] })
      end
    end)
  end

  property("equals a plain gather", 1, 1, check)

  local function equals_single_batches(data, points, options)
    local function alone(item)
      local one_data, one_points = math.min(item, data:size(0) - 1), math.min(item, points:size(0) - 1)
      return evaluate(data:slice(0, one_data, one_data + 1), points:slice(0, one_points, one_points + 1), nil, options)
    end
    local first, second = alone(0), alone(1)
    for i, got in ipairs(evaluate(data, points, nil, options)) do
      local want = got:size(0) == 1 and first[i] + second[i] or mw.concatenate({ first[i], second[i] })
      assert.same(want.shape, got.shape)
      assert.is_true((want - got):abs():max():item() < 0.05)
    end
  end

  property("joins batches of 2 and 2", 2, 2, equals_single_batches)
  property("sums the gradient of shared points", 2, 1, equals_single_batches)
  property("sums the gradient of shared data", 1, 2, equals_single_batches)
end)

describe("resample #device", function()
  local grids = { { 7 }, { 5, 6 }, { 4, 5, 6 }, { 2, 3, 2, 3 }, { 2, 1, 2, 3, 2 }, { 1, 2 }, { 3, 1 } }

  for _, interpolation in ipairs(INTERPOLATIONS) do
    for dtype in pairs(TOLERANCES) do
      it(("is %s in %s, in every rank and with any two rules"):format(interpolation, dtype), function()
        local pair = 0
        for _, sizes in ipairs(grids) do
          for _, channels in ipairs(target.small_only and { 1, 5 } or { 1, 2, 3, 4, 19 }) do
            local boundary = {}
            for d = 1, #sizes do
              boundary[d], pair = { RULES[pair % 5 + 1], RULES[math.floor(pair / 5) % 5 + 1] }, pair + 1
            end
            local data = target.uniform(joined({ 2 }, sizes, { channels }), -1, 1, dtype)
            local inside = target.uniform({ 2, 16, #sizes }, 0, 1) * (target.tensor(sizes) - 1)
            local points = mw.concatenate({ inside:astype(dtype), scattered({ 2, 21 }, sizes, 2.5, dtype) }, 1)
            check(data, points, { boundary = boundary, interpolation = interpolation })
          end
        end
      end)
    end

    it(("is %s at huge, infinite and NaN coordinates"):format(interpolation), function()
      local odd = { 2 ^ 24 + 2, 2 ^ 31, -2 ^ 31, 2 ^ 63, -2 ^ 63, 1e38, -1e38, NAN, INF, -INF, -1e-30, 0, 4, 1.5 }
      local points = array.build({ 1, #odd, 2, 2 }, function(index)
        return index[3] == index[4] and odd[index[2] + 1] or 1.25
      end)
      local cases = { { "float32", "float32", 1 }, { "float32", "float64", 3 }, { "float64", "float64", 1 } }
      for _, rule in ipairs(RULES) do
        for _, case in ipairs(cases) do
          local data = target.uniform({ 1, 5, 7, case[3] }, -1, 1, case[1])
          check(data, target.tensor(points, case[2]), { boundary = rule, interpolation = interpolation })
        end
      end
    end)

    it(("is %s with points of the other precision"):format(interpolation), function()
      for dtype, other in pairs({ float32 = "float64", float64 = "float32" }) do
        local points = scattered({ 1, 150 }, { 9, 8 }, 0.1, other)
        check(target.uniform({ 1, 9, 8, 2 }, -1, 1, dtype), points, { interpolation = interpolation })
      end
    end)

    it(("has %s gradients that match finite differences"):format(interpolation), function()
      local points = target.tensor({ { { -0.7, 1.2 }, { 1.4, 2.8 }, { 3.3, 0.1 } } }, "float64")
      local options = { boundary = { { "zero", "reflect" }, "replicate" }, interpolation = interpolation }
      assert.gradients(function(data, at)
        return mw.resample(data, at, options)
      end, { target.uniform({ 1, 3, 3, 1 }, -1, 1), points })
    end)
  end

  it("keeps the precision of points given as a list, and rounds halves up", function()
    local data = target.tensor({ { { 1 }, { 2 }, { 3 } } })
    local points = { { { 0.5 - 1e-12 }, { 0.5 }, { 1.5 }, { -0.5 } } }
    assert.close({ 1, 2, 3, 1 }, mw.resample(data, points, { interpolation = "nearest" }):reshape({ 4 }))
    assert.close({ { 1.5 } }, mw.resample(data, { { 3 * 2 ^ 40 + 0.5 } }, { boundary = "circular" }))
  end)

  it("takes integer points, and views", function()
    local data = target.uniform({ 1, 4, 5, 2 }, -1, 1)
    assert.close(data[0][2][3], mw.resample(data, target.tensor({ { 2, 3 } }, "int32"))[0])
    check(data:transpose({ 0, 2, 1, 3 }), scattered({ 1, 20 }, { 5, 4 }, 0.2, "float64"):slice(1, nil, nil, -2), {})
  end)

  it("spreads NaN and infinity only through the cells that a point reads", function()
    local points = target.tensor({ { { -0.5, 1.5 }, { -9, 0.5 }, { 2.5, 2.5 }, { 0.5, 9 }, { 1.25, 1.5 } } })
    for _, channels in ipairs({ 1, 3 }) do
      for _, options in ipairs({ {}, { boundary = "replicate" }, { interpolation = "nearest" } }) do
        local data, upstream =
          mw.ones({ 1, 3, 3, channels }, target.options()), target.uniform({ 1, 5, channels }, 1, 2, "float32")
        data[0][1][1] = NAN
        check(data, points, options, upstream)
        data[0][1][1], upstream[0][0], upstream[0][1] = 1, INF, NAN
        local _, want = reference(data, points, upstream, options)
        assert.close(want, evaluate(data, points, upstream, options)[2]:reshape({ -1 }), 1e-6)
      end
    end
  end)

  it("gives either gradient alone, at any scale", function()
    local data, points = target.uniform({ 1, 6, 5, 1 }, -1, 1), scattered({ 1, 40 }, { 6, 5 }, 0.1, "float64")
    local upstream = target.uniform({ 1, 40, 1 }, -1, 1)
    local both = evaluate(data, points, upstream)
    for _, scale in ipairs({ 2 ^ -500, 1, 2 ^ 500 }) do
      local marked = data:detach():requires_grad()
      assert.close(both[2], mw.grad(mw.resample(marked, points), { marked }, upstream * scale)[1] / scale)
    end
    assert.close(both[3], mw.grad(mw.resample(data, points:requires_grad()), { points }, upstream)[1])
  end)

  for _, interpolation in ipairs(INTERPOLATIONS) do
    it(("keeps a %s gradient beside the huge upstream of another item or a NaN"):format(interpolation), function()
      local data, options = target.uniform({ 2, 3, 1 }, -1, 1, "float32"), { interpolation = interpolation }
      local points = target.tensor({ { { 0.25 }, { 1 } }, { { 0.25 }, { NAN } } })
      local upstream = target.tensor({ { { 1e20 }, { 1 } }, { { 1 }, { 1e30 } } })
      local _, want = reference(data["1:"], points["1:"], upstream["1:"], options)
      assert.close(want, evaluate(data, points, upstream, options)[2][1]:reshape({ -1 }), 1e-6)
    end)
  end

  it("gives empty results, and gradients of zeros", function()
    for _, case in ipairs({
      { { 1, 3, 2 }, { 1, 0, 1 }, { 1, 0, 2 } },
      { { 0, 3, 2 }, { 1, 4, 1 }, { 0, 4, 2 } },
      { { 1, 3, 2 }, { 0, 4, 1 }, { 0, 4, 2 } },
      { { 1, 3, 0 }, { 1, 4, 1 }, { 1, 4, 0 } },
      { { 1, 0, 2 }, { 1, 0, 1 }, { 1, 0, 2 } },
    }) do
      local got = evaluate(mw.ones(case[1], target.options()), mw.ones(case[2], target.options()))
      assert.same(case[3], got[1].shape)
      assert.close(mw.zeros(case[1]), got[2])
      assert.close(mw.zeros(case[2]), got[3])
    end
  end)

  it("names what is wrong", function()
    local data, points = mw.ones({ 2, 3, 3, 1 }, target.options()), mw.ones({ 2, 4, 2 }, target.options())
    local function refuses(text, ...)
      assert.raises(text, mw.resample, ...)
    end
    refuses("points must be [batch, ..., 2] to match data [2,3,3,1], got [2,4,1]", data, points:slice(2, 0, 1))
    refuses("equal, or one of them 1, got 2 and 3", data, mw.ones({ 3, 2 }, target.options()))
    refuses("data must be [batch, sizes..., channels], got [3,1]", data[0][0], points)
    refuses("data must be float32 or float64, got int32", data:astype("int32"), points)
    refuses("points must be float32, float64 or integers, got bool", data, points:astype("bool"))
    refuses("data [2,0,3,1] has an empty axis", data:slice(1, 0, 0), points)
    refuses('unknown boundary "reflct"; did you mean "reflect"?', data, points, { boundary = "reflct" })
    refuses("each of the 2 axes, got a list of 1", data, points, { boundary = { "zero" } })
    refuses("must be a list of 2", data, points, { boundary = { "zero", { "zero" } } })
    refuses('unknown interpolation "bicubic"', data, points, { interpolation = "bicubic" })
    refuses("unknown interpolation false", data, points, { interpolation = false })
    refuses('unknown option "bondary"', data, points, { bondary = "zero" })
    refuses("the options must be a table", data, points, "zero")
  end)
end)

describe("resample on many points #device", function()
  local sizes = target.small_only and { 7, 6, 9 } or { 43, 37, 45 }
  local function warp()
    local cells = target.tensor(array.build(joined({ 1 }, sizes, { 3 }), function(index)
      return index[index[5] + 2]
    end))
    return cells + 3 * (0.2 * cells:sum({ axis = -1, keepdims = true }) + { 0, 1, 2 }):sin()
  end

  it("crosses blocks, chunks and slabs", function()
    local points = warp()
    points[0][1][2][3] = NAN
    for channels, boundary in ipairs({ "zero", "circular", "replicate" }) do
      check(target.uniform(joined({ 1 }, sizes, { channels }), -1, 1, "float32"), points, { boundary = boundary })
    end
  end)

  it("keeps its digits where all points meet in one cell", function()
    local count = target.small_only and 1000 or 300000
    local data, points = mw.ones({ 1, 2, 2, 1 }, target.options()), mw.zeros({ 1, count, 2 }, target.options())
    local upstream = mw.ones({ 1, count, 1 }, target.options()) * 0.1
    assert.close(count * 0.1, evaluate(data, points, upstream)[2][0][0][0][0], 0, 1e-4)
  end)

  it("does not depend on the number of threads", function()
    for _, points in ipairs({ warp(), scattered({ 1, target.small_only and 300 or 20001 }, sizes, 0.1) }) do
      for _, case in ipairs({
        { 1, { boundary = "zero" } },
        { 1, { boundary = "circular" } },
        { 1, { boundary = "replicate", interpolation = "nearest" } },
        { 1, { boundary = "replicate", interpolation = "cubic" } },
        { 3, { boundary = "reflect" } },
      }) do
        local data = target.uniform(joined({ 1 }, sizes, { case[1] }), -1, 1, "float32")
        local upstream, first = mw.resample(data, points, case[2]), nil
        target.same_on_any_threads(function()
          local got = evaluate(data, points, upstream, case[2])
          first = first or got
          return mw.stack({ got[1]:eq(first[1]):all(), got[2]:eq(first[2]):all(), got[3]:eq(first[3]):all() })
        end)
      end
    end
  end)
end)

describe("resample", function()
  it("streams large results, also where they are not aligned", function()
    local data, count = mw.rand({ 2, 50, 60, 3 }), 2 ^ 20 + 1
    local points = mw.rand({ 2, count, 2 }) * 55
    local out, _, slopes = unpack(evaluate(data, points))
    for first = 0, count, 2 ^ 18 do
      local piece = evaluate(data, points:slice(1, first, first + 2 ^ 18))
      assert.is_true((out:slice(1, first, first + 2 ^ 18) - piece[1]):abs():max():item() < 1e-6)
      assert.is_true((slopes:slice(1, first, first + 2 ^ 18) - piece[3]):abs():max():item() < 1e-5)
    end
  end)

  it("allocates nothing but its result", function()
    local data, points = mw.rand({ 1, 40, 40, 40, 1 }), mw.rand({ 1, 50000, 3 }, { dtype = "float64" })
    local before = mw.memory().total
    mw.resample(data, points)
    assert.equal(4 * 50000, mw.memory().total - before)
  end)
end)
