local array = require("spec.support.array")
local mw = require("moonwarp")
local reference = require("spec.support.sort_reference")
local target = require("spec.support.target")
local types = require("spec.support.types")

local function check(x, descending)
  local order, sorted = reference(array.flatten(x), descending)
  assert.close(order, x:argsort({ descending = descending }))
  assert.close(sorted, x:sort({ descending = descending }))
  assert.equal(x.dtype, x:sort().dtype)
end

describe("sort and argsort #device", function()
  it("order every type, and keep equal values in place", function()
    for _, dtype in ipairs({ "bool", unpack(types.ordered) }) do
      local x = target.uniform({ 60 }, -9, 9):astype(dtype)
      check(x, false)
      check(x, true)
    end
  end)

  it("put NaN last in either direction, and take -0 for 0", function()
    for _, dtype in ipairs({ "float32", "float64" }) do
      local x = target.tensor({ 0 / 0, 0, math.huge, -1 / math.huge, -(0 / 0), -math.huge, 0, 1e-40, -1e-40 }, dtype)
      check(x, false)
      check(x, true)
    end
  end)

  it("order the ends of 64-bit integers", function()
    local x = target.tensor({ 2 ^ 62, -1, -2 ^ 63, 0 }, "int64")
    assert.close({ 2, 1, 3, 0 }, x:argsort())
    assert.close({ 3, 0, 2, 1 }, x:astype("uint64"):argsort())
  end)

  for _, length in ipairs(target.small_only and { 1100 } or { 1100, 70000 }) do
    it(("order %d values, spread out or in clusters"):format(length), function()
      local x = target.uniform({ length }, -1, 1)
      check(x:astype("float32"), true)
      check((x * 3):round() * 1e6 + (x * 1e5 % 40):floor() * 1e-7, false)
    end)
  end

  it("work along any axis", function()
    for _, shape in ipairs({ { 7, 3 }, { 300, 2 } }) do
      local x = target.uniform(shape, 0, 1, "float32")
      local order, sorted = x:argsort(0), x:sort(0)
      for column = 0, shape[2] - 1 do
        local want_order, want = reference(x:select(1, column):totable())
        assert.close(want_order, order:select(1, column))
        assert.close(want, sorted:select(1, column))
      end
    end
    assert.same({ 2, 0 }, mw.zeros({ 2, 0 }, target.options()):sort().shape)
  end)

  it("have a gradient", function()
    local x = target.tensor({ 3, 1, 2 }):requires_grad()
    assert.close({ 30, 10, 20 }, mw.grad(x:sort(), x, { 10, 20, 30 })[1])
  end)

  it("refuse complex numbers", function()
    assert.raises("complex numbers have no order", mw.sort, target.tensor({ 1 }, "complex64"))
  end)
end)

describe("argsort", function()
  it("sorts several long rows alike on any number of threads", function()
    local x = mw.randint(0, 5000, { 2, 140000 })
    local first = x:argsort()
    local keys = x:gather_along(first) * 140000 + first
    assert.is_true(keys[":, 1:"]:gt(keys[":, :-1"]):all():item())
    target.same_on_any_threads(function()
      return x:argsort():ne(first):sum()
    end)
  end)
end)
