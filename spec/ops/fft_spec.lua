local mw = require("moonwarp")
local target = require("spec.support.target")

local I = { re = 0, im = 1 }

---The definition, as a product with the matrix of roots of unity, along one axis at a time.
local function by_definition(re, im, axes, sign)
  for _, axis in ipairs(axes) do
    local n, order = re:size(axis), {}
    for other = 0, re.rank - 1 do
      order[other + 1] = other == axis and re.rank - 1 or other == re.rank - 1 and axis or other
    end
    local k = mw.arange(n, { dtype = "float64" })
    local angles = sign * 2 * math.pi * (k:unsqueeze(1) * k % n) / n
    local scale, a, b = sign > 0 and 1 / n or 1, re:transpose(order), im:transpose(order)
    re = (scale * (a:matmul(angles:cos()) - b:matmul(angles:sin()))):transpose(order)
    im = (scale * (a:matmul(angles:sin()) + b:matmul(angles:cos()))):transpose(order)
  end
  return mw.stack({ re, im })
end

local function parts(z)
  return mw.stack({ z:real(), z:imag() }):to("cpu"):astype("float64")
end

describe("fft and ifft #device", function()
  local CASES = {
    { { 1 }, { 0 } },
    { { 60 }, { 0 } },
    { { 77 }, { 0 } },
    { { 101 }, { 0 } },
    { { 5, 74 }, { 1 } },
    { { 37, 3 }, { 0 } },
    { { 6, 8, 5 }, { 0, 1, 2 } },
    { { 3, 4, 5, 2 }, { 1, 2 } },
    { { 3, 4, 5 }, { 2, 0 } },
    { { 2, 3, 2, 4, 3 }, { 0, 1, 2, 3, 4 } },
    { { 3, 2 }, {} },
  }
  for _, case in ipairs(CASES) do
    local shape, axes = unpack(case)
    it(
      ("follow the definition on [%s] along [%s]"):format(table.concat(shape, ","), table.concat(axes, ",")),
      function()
        local re, im = mw.randn(shape, { dtype = "float64" }), mw.randn(shape, { dtype = "float64" })
        for dtype, tolerance in pairs({ complex64 = 1e-4, complex128 = 1e-12 }) do
          local z = (re + im * I):astype(dtype):to(target.device)
          assert.equal(dtype, mw.fft(z, axes).dtype)
          assert.close(by_definition(re, im, axes, -1), parts(mw.fft(z, axes)), tolerance)
          assert.close(by_definition(re, im, axes, 1), parts(mw.ifft(z, axes)), tolerance)
        end
      end
    )
  end

  it("take all axes of real numbers and views by default", function()
    local x = target.uniform({ 4, 6 }, -1, 1):transpose():flip(0)
    assert.close(by_definition(x:to("cpu"), x:to("cpu") * 0, { 0, 1 }, -1), parts(x:fft()), 1e-12)
    assert.equal("complex64", mw.fft(target.tensor({ 1, 2 }, "uint8")).dtype)
    assert.same({ 0, 3 }, mw.ifft(mw.zeros({ 0, 3 }, target.options())).shape)
  end)

  it("serve more shapes than a card keeps ready", function()
    local sums = {}
    for n = 1, 20 do
      sums[n] = mw.ones(n, target.options()):fft():real()[0]
    end
    assert.close(mw.arange(1, 21), mw.stack(sums):to("cpu"), 1e-5)
  end)

  it("have gradients, as has a correlation made of them", function()
    assert(mw.gradcheck(function(a, b)
      local cross = mw.fft(a) * mw.fft(b, { 0, 1 }):conj()
      return { mw.ifft(cross / cross:abs()):real(), mw.ifft(a, 0):imag() }
    end, { target.uniform({ 3, 4 }, -1, 1), target.uniform({ 3, 4 }, -1, 1) }))
  end)

  it("refuse an axis that is missing or named twice", function()
    assert.raises("no axis 1", mw.fft, target.tensor({ 1 }), 1)
    assert.raises("named twice", mw.ifft, target.tensor({ 1 }), { 0, -1 })
  end)
end)

describe("fft", function()
  it("gives the same bits on any number of threads", function()
    local x = mw.rand({ 250, 301 })
    target.same_on_any_threads(function()
      return parts(x:fft())
    end)
  end)
end)
