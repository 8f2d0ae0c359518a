local array = require("spec.support.array")
local mw = require("moonwarp")
local target = require("spec.support.target")

local function reference(a, b, shape)
  local left, right, inner = a:totable(), b:totable(), a:size(-1)
  return array.build(shape, function(index)
    local at_a, at_b, sum = { unpack(index) }, { unpack(index) }, 0
    for k = 0, inner - 1 do
      at_a[#index], at_b[#index - 1] = k, k
      sum = sum + array.at(left, at_a) * array.at(right, at_b)
    end
    return sum
  end)
end

describe("matmul #device", function()
  local cases = {
    { "two matrices", { 3, 4 }, { 4, 5 }, { 3, 5 } },
    { "matrices large enough for BLAS", { 17, 9 }, { 9, 13 }, { 17, 13 } },
    { "a batch", { 3, 7, 8 }, { 3, 8, 9 }, { 3, 7, 9 } },
    { "a batch by one matrix", { 3, 7, 8 }, { 8, 2 }, { 3, 7, 2 } },
    { "batches that broadcast both ways", { 2, 1, 3, 4 }, { 3, 4, 2 }, { 2, 3, 3, 2 } },
    { "batches of 2-D points by a matrix each", { 2, 71, 2 }, { 2, 2, 2 }, { 2, 71, 2 } },
    { "many 3-D points by a matrix", { 15001, 3 }, { 3, 3 }, { 15001, 3 }, large = true },
    { "several tiles", { 800, 3 }, { 3, 70 }, { 800, 70 }, large = true },
    { "several tiles across", { 2, 3 }, { 3, 2100 }, { 2, 2100 }, large = true },
  }
  for _, case in ipairs(cases) do
    for dtype, tolerance in pairs(case.large and target.small_only and {} or { float32 = 1e-5, float64 = 1e-13 }) do
      it(("multiplies %s in %s"):format(case[1], dtype), function()
        local a, b = target.uniform(case[2], -1, 1, dtype), target.uniform(case[3], -1, 1, dtype)
        local product = mw.matmul(a, b)
        assert.equal(dtype, product.dtype)
        assert.close(reference(a, b, case[4]), product, tolerance)
      end)
    end
  end

  it("reads transposed, sliced, reversed and broadcast views", function()
    local base = target.uniform({ 18, 18 }, -1, 1)
    local square = base:slice(0, 0, 9):slice(1, 3, 12)
    local views = {
      square,
      square:transpose(),
      square:slice(0, nil, nil, -1),
      base:slice(0, nil, nil, 2):slice(1, nil, nil, 2),
      square[0]:broadcast_to({ 9, 9 }),
    }
    for _, a in ipairs(views) do
      for _, b in ipairs(views) do
        assert.close(reference(a, b, { 9, 9 }), mw.matmul(a, b), 1e-13)
      end
    end
  end)

  it("takes vectors on either side", function()
    local matrix = target.tensor({ { 1, 2 }, { 3, 4 } })
    assert.close({ 17, 39 }, mw.matmul(matrix, { 5, 6 }))
    assert.close({ 23, 34 }, mw.matmul({ 5, 6 }, matrix))
    assert.close(11, mw.matmul(matrix[0], matrix[1]))
  end)

  it("gives zeros for an empty sum", function()
    local a, b = mw.zeros({ 2, 0 }, target.options()), mw.zeros({ 0, 1 }, target.options())
    assert.close({ { 0 }, { 0 } }, mw.matmul(a, b))
  end)

  it("has gradients", function()
    for _, shapes in ipairs({ { { 2, 3, 2 }, { 2, 2 } }, { { 3 }, { 2, 3, 2 } }, { { 3 }, { 3 } } }) do
      assert.gradients(mw.matmul, { target.uniform(shapes[1], -1, 1), target.uniform(shapes[2], -1, 1) })
    end
  end)

  it("names the shapes that do not fit", function()
    assert.raises("cannot multiply shapes [2,3] and [2,3]", mw.matmul, mw.ones({ 2, 3 }), mw.ones({ 2, 3 }))
  end)
end)

describe("matmul", function()
  it("does not depend on the number of threads", function()
    local a, b = mw.randn({ 900, 200 }), mw.randn({ 200, 60 })
    target.same_on_any_threads(function()
      return mw.matmul(a, b)
    end)
    local points, turn = mw.randn({ 100003, 3 }), mw.randn({ 3, 3 })
    target.same_on_any_threads(function()
      return mw.matmul(points, turn)
    end)
  end)
end)
