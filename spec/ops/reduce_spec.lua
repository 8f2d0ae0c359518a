local array = require("spec.support.array")
local mw = require("moonwarp")
local reductions = require("spec.support.reductions")
local target = require("spec.support.target")
local types = require("spec.support.types")

local NAN = 0 / 0

---Holds every reduction of `x` over `axes` against loops.
local function check(x, axes)
  local groups, kept_shape = reductions.groups(array.flatten(x), x.shape, axes)
  local order = {}
  for i, group in ipairs(groups) do
    order[i] = reductions.of(group)
  end
  for name in pairs(order[1]) do
    local got, want = mw[name](x, axes), {}
    for i, results in ipairs(order) do
      want[i] = results[name]
    end
    assert.same(kept_shape, got.shape)
    assert.close(want, got:reshape({ -1 }), 0, name == "mean" and 1e-7 or 0)
  end
end

local function whole_numbers(shape, dtype)
  return target.uniform(shape, -100, 100):round():astype(dtype)
end

describe("reductions #device", function()
  it("take any set of axes, also of a strided view", function()
    local x = whole_numbers({ 3, 4, 5 }, "float64")
    for _, axes in ipairs({ { 0 }, { 1 }, { -1 }, { 0, 2 }, { 2, 1 }, { 0, 1, 2 } }) do
      check(x, axes)
      check(x:transpose({ 2, 0, 1 })["::-2, :, 1:"], axes)
    end
    check(x[0]:broadcast_to({ 2, 4, 5 }), { 0, 1 })
    assert.same({ 3, 1, 1 }, x:sum({ 1, 2 }, { keepdims = true }).shape)
    assert.same({ 3, 5 }, x:max({ axis = 1 }).shape)
    assert.close(7, target.tensor(7):mean())
  end)

  it("take every ordered type", function()
    for _, dtype in ipairs(types.ordered) do
      check(whole_numbers({ 2, 70 }, dtype), { 1 })
    end
  end)

  local large = {
    { 1, 70001, 1 },
    { 9000, 3, 1 },
    { 1, 23000, 3 },
    { 2, 70, 530 },
    { 1, 1100, 40 },
    { 70, 600, 1 },
    { 900, 17, 1 },
  }
  for i, shape in ipairs(target.small_only and { { 1, 1500, 1 } } or large) do
    it("cross blocks and threads on " .. table.concat(shape, " "), function()
      check(whole_numbers(shape, "float32"), { 1 })
      check(whole_numbers(shape, i % 2 == 0 and "float64" or "int32")[":, ::-1"], { 1 })
    end)
  end

  it("give NumPy's types", function()
    local bytes = target.tensor({ 200, 100 }, "uint8")
    assert.same({ "uint64", "float64", "uint8" }, { bytes:sum().dtype, bytes:mean().dtype, bytes:max().dtype })
    assert.same({ 20000, "int64" }, { bytes:prod():item(), bytes:argmin().dtype })
    assert.same({ 2, "int64" }, { bytes:gt(0):sum():item(), bytes:gt(0):sum().dtype })
    assert.close({ re = 2, im = 3 }, target.tensor({ { re = 1, im = 2 }, { re = 3, im = 4 } }):mean())
    assert.equal("9007199254740993", tostring(target.tensor({ 2 ^ 53, 1 }, "int64"):sum()))
  end)

  it("add float32 without losing small terms", function()
    local x = mw.ones({ 1001 }, target.options())
    x[0] = 2 ^ 30
    x[-1] = -2 ^ 30
    assert.close(999, x:sum())
  end)

  it("let the first NaN win", function()
    for _, length in ipairs({ 5, 700 }) do
      local x = whole_numbers({ length }, "float32"):put({ 2, -1 }, NAN)
      assert.close({ NAN, NAN, NAN, 2, 2 }, mw.stack({ x:sum(), x:min(), x:max(), x:argmin(), x:argmax() }))
      local columns = mw.stack({ x, x }, 1)
      assert.close({ { NAN, NAN }, { 2, 2 } }, mw.stack({ columns:max(0), columns:argmin(0) }))
    end
  end)

  it("any and all look for zeros", function()
    local x = target.tensor({ { 0, 0 }, { 0, NAN }, { -1, 0.5 } })
    assert.same({ false, true, true }, x:any(1):totable())
    assert.same({ false, false, true }, x:all(1):totable())
  end)

  it("handle empty axes", function()
    local x = mw.zeros({ 0, 2 }, target.options())
    assert.close({ { 0, 0 }, { 1, 1 }, { NAN, NAN } }, mw.stack({ x:sum(0), x:prod(0), x:mean(0) }))
    assert.same({ false, true }, { x:any():item(), x:all():item() })
    assert.same({ 0 }, x:max(1).shape)
    assert.raises("max: shape [0,2] has nothing to choose from", mw.max, x, 0)
  end)

  it("have gradients, which ties share and zeros do not spoil", function()
    assert.gradients(function(a)
      return { a:sum(0), a:mean(), a:prod(1), a:min(0), a:max(1, { keepdims = true }), a:cumsum(1) }
    end, { target.uniform({ 2, 3 }, -1, 1) })
    local x = target.tensor({ { 0, 3, 3 }, { 0, 0, 2 } }):requires_grad()
    assert.close({ { 0, 0.5, 0.5 }, { 0, 0, 0 } }, mw.grad(x:max(), x)[1])
    assert.close({ { 9, 0, 0 }, { 0, 0, 0 } }, mw.grad(x:prod(1), x)[1])
  end)

  it("refuse bad axes", function()
    local x = target.tensor({ { 1 } })
    assert.raises("sum: there is no axis 2 in a tensor of rank 2", mw.sum, x, 2)
    assert.raises("axis 1 is named twice", mw.sum, x, { 1, -1 })
    assert.raises('did you mean "keepdims"', mw.sum, x, { keepdim = true })
  end)
end)

describe("cumsum #device", function()
  for _, shape in ipairs({ { 2, 3, 2 }, { 1, 1100, 1 }, { 2, 40, 3 }, { 2, target.small_only and 2 or 200, 257 } }) do
    it("agrees with a loop on " .. table.concat(shape, " "), function()
      for _, dtype in ipairs({ "float32", "float64", "int8" }) do
        local x = whole_numbers(shape, dtype)
        local want = x:totable()
        array.build(shape, function(index)
          local slab, row, column = want[index[1] + 1], index[2] + 1, index[3] + 1
          slab[row][column] = slab[row][column] + (row > 1 and slab[row - 1][column] or 0)
        end)
        assert.close(want, x:cumsum(1))
      end
    end)
  end

  it("counts booleans, and adds complex numbers", function()
    assert.close({ 1, 1, 2 }, target.tensor({ true, false, true }):cumsum())
    local z = target.tensor({ { re = 1, im = 2 }, { re = 3, im = 4 } })
    assert.close({ { re = 1, im = 2 }, { re = 4, im = 6 } }, z:cumsum())
  end)
end)

describe("sums", function()
  it("do not depend on the number of threads", function()
    local x = mw.randn({ 700, 600 }, { dtype = "float64" })
    target.same_on_any_threads(function()
      return mw.concatenate({ x:sum():reshape({ 1 }), x:sum(0), x:sum(1), x:reshape({ -1, 3 }):mean(0) })
    end)
  end)
end)
