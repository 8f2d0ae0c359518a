local array = require("spec.support.array")
local mw = require("moonwarp")
local target = require("spec.support.target")

local function reference(a, b, shape, power)
  local left, right = a:totable(), b:totable()
  return array.build(shape, function(index)
    local at_a, at_b, sum = { unpack(index) }, { unpack(index) }, 0
    at_b[#index - 1] = index[#index]
    for k = 0, a:size(-1) - 1 do
      at_a[#index], at_b[#index] = k, k
      sum = sum + (array.at(left, at_a) - array.at(right, at_b)) ^ 2
    end
    return sum ^ (power / 2)
  end)
end

describe("distances #device", function()
  local cases = {
    { "two clouds", { 6, 3 }, { 19, 3 }, { 6, 19 } },
    { "batches that broadcast", { 2, 1, 3, 2 }, { 3, 5, 2 }, { 2, 3, 3, 5 } },
    { "long rows", { 5, 11 }, { 9, 11 }, { 5, 9 } },
    { "several tiles down", { 2, 131, 1 }, { 2, 2, 1 }, { 2, 131, 2 } },
    { "several tiles across", { 2, 2, 2 }, { 1030, 2 }, { 2, 2, 1030 } },
  }
  for _, case in ipairs(cases) do
    it("measures " .. case[1], function()
      for dtype, tolerance in pairs({ float32 = 1e-5, float64 = 1e-13 }) do
        local a, b = target.uniform(case[2], -1, 1, dtype), target.uniform(case[3], -1, 1, dtype)
        assert.close(reference(a, b, case[4], 1), mw.distances(a, b), tolerance)
        assert.close(reference(a, b, case[4], 2), mw.distances(a, b, { squared = true }), tolerance)
      end
    end)

    it("has gradients for " .. case[1], function()
      local points = { target.uniform(case[2], -1, 0), target.uniform(case[3], 0.1, 1) }
      for _, squared in ipairs({ false, true }) do
        assert.gradients(function(a, b)
          return mw.distances(a, b, { squared = squared })
        end, points, { samples = target.small_only and 3 or 150, step = 1e-5 })
      end
    end)
  end

  it("keeps small distances far from the origin", function()
    assert.close({ { 5, 0 } }, mw.distances(target.tensor({ { 4e6, 4e6 } }), { { 4e6 + 3, 4e6 + 4 }, { 4e6, 4e6 } }))
  end)

  it("has a gradient of zero where two points meet", function()
    local points = target.tensor({ { 0, 0 }, { 3, 4 } }):requires_grad()
    assert.close({ { -1.2, -1.6 }, { 1.2, 1.6 } }, mw.grad(mw.distances(points, points), { points })[1], 1e-6)
  end)

  it("takes empty clouds and integers", function()
    assert.same({ 0, 1 }, mw.distances(mw.zeros({ 0, 2 }, target.options()), { { 1, 2 } }).shape)
    assert.close({ { 5 } }, mw.distances(target.tensor({ { 0, 4 } }, "uint8"), { { 3, 0 } }))
  end)

  it("names the shapes that do not fit", function()
    assert.raises(
      "[..., n, d] and [..., m, d], got [4,3] and [4,2]",
      mw.distances,
      mw.ones({ 4, 3 }),
      mw.ones({ 4, 2 })
    )
  end)
end)

describe("distances", function()
  it("has gradients that do not depend on the number of threads", function()
    local a, b = mw.randn({ 300, 3 }):requires_grad(), mw.randn({ 1100, 3 }):requires_grad()
    target.same_on_any_threads(function()
      return mw.concatenate(mw.grad(mw.distances(a, b), { a, b }))
    end)
  end)
end)
