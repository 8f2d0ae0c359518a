-- What a script can get wrong in Lua, and must not get a quiet answer to.
local mw = require("moonwarp")

describe("small integers under a Lua number", function()
  it("do not wrap", function()
    for dtype, value in pairs({ uint8 = 200, int8 = -100, uint16 = 60000, int16 = -30000 }) do
      local x = mw.tensor({ value }, { dtype = dtype })
      local results = { x + 100000, x - 128.0, 1 - x, x * 70000, x + { value }, x ^ 2, x ^ 5, x ^ -1 }
      local want = { value + 1e5, value - 128, 1 - value, value * 7e4, 2 * value, value ^ 2, value ^ 5, 1 / value }
      for i, result in ipairs(results) do
        assert.near(1, result:item() / want[i], 1e-14)
      end
      assert.same({ "int64", dtype }, { (x + 1).dtype, x:clip(0, 9).dtype })
    end
  end)
end)

describe("small integers that grew", function()
  it("do not wrap when they are written back", function()
    local x = mw.tensor({ 200, 100 }, { dtype = "uint8" })
    assert.raises("holds 300, which does not fit uint8", x.assign, x, x + 100)
    assert.raises("holds -50, which does not fit uint8", x.put, x, { 0, 1 }, x - 150)
    x[x:lt(0)] = (x + 100)[x:lt(0)]
    x[1] = x[1] + 155
    assert.same({ 200, 255 }, x:totable())
  end)
end)

describe("a gradient that would be a quiet 0", function()
  it("is refused for a part that was taken afterwards", function()
    local x = mw.tensor({ 2, 3 }):requires_grad()
    local first = x[0]
    assert.raises("index its gradient", mw.grad, (x * x):sum(), { x[0] })
    assert.raises("index its gradient", mw.grad, x[0] * x[0], { x[0] })
    assert.close(4, mw.grad(first * first, { first })[1])
  end)

  it("is refused for the normals that a mesh computes", function()
    local corners = mw.eye(3):requires_grad()
    local mesh = mw.mesh.new(mw.eye(3), { { 0, 1, 2 } }, { normals = mw.eye(3) }):with_vertices(corners)
    assert.raises("without a gradient", mw.grad, mesh.normals:sum(), { corners })
    assert.close(mw.ones({ 3, 3 }), mw.grad(mesh.vertices:sum(), { corners })[1])
  end)
end)

describe("Lua's == on a tensor", function()
  it("is no mask", function()
    local x = mw.tensor({ 0, 1 })
    for _, use in ipairs({ mw.sum, mw.any, mw.nonzero, mw.logical_not }) do
      assert.raises("a:eq(b)", use, x == 0)
    end
    assert.raises("a:eq(b)", mw.where, x == 0, 1, 2)
    assert.raises("a:ne(b)", mw.mul, x, x ~= 0)
    assert.raises("a:eq(b)", mw.logical_and, x:gt(0), x == 0)
    assert.raises("a:eq(b)", function()
      x[x == 0] = 5
    end)
  end)

  it("leaves true and false as values", function()
    local mask = mw.where(mw.tensor({ 0, 1 }):eq(0), true, false)
    mask[1] = true
    assert.is_true(mask:eq(true):all():item())
    assert.equal("bool", mw.tensor(true).dtype)
  end)
end)

describe("a list with a hole", function()
  it("is refused", function()
    local x = mw.ones(2)
    assert.raises("entry 2 is nil", mw.tensor, { [1] = 1, [3] = 3 })
    assert.raises("entry 1 is nil", mw.tensor, { { 1, 2 }, { [2] = 2 } })
    assert.raises("entry 2 is nil", mw.add, x, { [1] = 1, [3] = 3 })
    assert.raises("entry 2 is nil", mw.stack, { [1] = x, [3] = x })
    assert.raises("entry 2 is nil", mw.zeros, { [1] = 2, [3] = 2 })
    assert.raises("must be a list", mw.tensor, { 1, 2, dtype = "int32" })
  end)
end)

describe("a surplus tensor", function()
  it("is refused", function()
    local a = mw.eye(2)
    assert.raises("takes 2 arguments", mw.matmul, a, a, a)
    assert.raises("takes 2 arguments", mw.maximum, a, a, a)
    assert.raises("takes 1 argument", a.add, a, a, a)
    assert.raises("takes 2 arguments", mw.matmul, a, mw.eigh(a))
  end)
end)

describe("a write into part of a broadcast view", function()
  it("is refused, however the part was cut", function()
    local source = mw.zeros(2)
    local rows = source:broadcast_to({ 2, 2 })
    for _, part in ipairs({ rows[0], rows["1:"], rows[0]:detach(), rows[0]:reshape({ 2, 1 }), rows["0, 1"] }) do
      assert.raises("broadcast view", part.assign, part, 1)
    end
    assert.raises("broadcast view", rows[0].put, rows[0], { 0 }, 1)
    rows[0]:clone():assign(1)
    source[0] = 3
    assert.close({ { 3, 0 }, { 3, 0 } }, rows)
  end)
end)

describe("one width of a filter", function()
  it("is refused where the last axis may be x", function()
    assert.raises("the option axes", mw.gaussian_filter, mw.ones({ 9, 9 }), 1)
    assert.raises("the option axes", mw.box_filter, mw.ones({ 9, 9, 9 }), 3)
    assert.same({ 9, 3 }, mw.gaussian_filter(mw.ones({ 9, 3 }), 1).shape)
  end)
end)

describe("work without a gradient", function()
  it("gives an error, not 0", function()
    local matrix = mw.eye(4, { dtype = "float64" }):requires_grad()
    assert.raises("no gradient for affine", mw.image.new, mw.ones({ 2, 2, 1 }), { affine = matrix })
    mw.no_grad(mw.image.new, mw.ones({ 2, 2, 1 }), { affine = matrix })
    local cloud, library = mw.rand({ 9, 3 }), mw.tps.library()
    assert.raises("no gradient for moving", mw.register, cloud, cloud + matrix[0][0])
    assert.raises("no gradient for", library.add, library, "a", cloud + matrix[0][0])
    assert.raises("no gradient through", mw.grad, mw.transform.linear(matrix):apply_poses(mw.eye(4)), matrix)
  end)
end)
