local array = require("spec.support.array")
local mw = require("moonwarp")
local target = require("spec.support.target")
local types = require("spec.support.types")

local function ids(shape, length)
  return mw.randint(-length, length, shape, target.options("int64"))
end

local function whole_numbers(shape)
  return target.uniform(shape, -50, 50):round()
end

---Where entry `index` of the part [outer, count, inner] lies in the whole.
local function source_of(index, indices, length)
  local chosen = type(indices[1]) == "table" and array.at(indices, index) or indices[index[2] + 1]
  return index[1] + 1, chosen % length + 1, index[3] + 1
end

-- outer, length, count, inner
local SIZES = { { 1, 5, 7, 1 }, { 2, 4, 3, 3 }, { 3, 1, 2, 2 }, { 1, 300, 400, 1 }, { 2, 3, 2, 130 } }
if not target.small_only then
  SIZES[#SIZES + 1] = { 3, 50, 7000, 1 }
  SIZES[#SIZES + 1] = { 2, 9, 70, 300 }
end

describe("gather and put #device", function()
  for _, size in ipairs(SIZES) do
    local outer, length, count, inner = unpack(size)
    local part = { outer, count, inner }
    for suffix, index_shape in pairs({ [""] = { count }, _along = part }) do
      it(("gather%s and put%s agree with loops on %s"):format(suffix, suffix, table.concat(size, " ")), function()
        local x, indices, values =
          whole_numbers({ outer, length, inner }), ids(index_shape, length), whole_numbers(part)
        local old, set, added, chosen, given =
          x:totable(), x:totable(), x:totable(), indices:totable(), values:totable()
        local read = array.build(part, function(index)
          local i, j, k = source_of(index, chosen, length)
          set[i][j][k] = given[i][index[2] + 1][k]
          added[i][j][k] = added[i][j][k] + set[i][j][k]
          return old[i][j][k]
        end)
        local put = x["put" .. suffix]
        assert.close(read, mw["gather" .. suffix](x, indices, 1))
        assert.close(set, put(x:clone(), indices, values, 1))
        assert.close(added, put(x:clone(), indices, values, 1, { accumulate = true }))
      end)
    end
  end

  it("take every type", function()
    for _, dtype in ipairs(types.all) do
      local function typed(values)
        return target.tensor(values, dtype)
      end
      local x = typed({ { 0, 1 }, { 2, 0 }, { 4, 5 } })
      assert.equal(dtype, x:gather({ 1 }).dtype)
      assert.close(typed({ { 4, 5 }, { 0, 1 } }), x:gather({ 2, 0 }))
      assert.close(typed({ { 1 }, { 2 }, { 5 } }), x:gather_along({ { 1 }, { 0 }, { 1 } }))
      assert.close(typed({ { 0, 7 }, { 2, 7 }, { 4, 7 } }), x:clone():put({ 1 }, 7, 1))
      assert.close(typed({ { 0, 1 }, { 4, 2 }, { 4, 5 } }), x:put({ 1, 1 }, 1, { accumulate = true }))
    end
    local z = target.tensor({ { re = 1, im = 2 }, { re = 3, im = 4 } }, "complex128")
    assert.close({ { re = 3, im = 4 } }, z:gather_along({ 1 }))
    assert.close({ { re = 5, im = 8 }, { re = 3, im = 4 } }, z:put_along({ 0, 0 }, z, { accumulate = true }))
  end)

  it("take indices of any integer type and shape, and views", function()
    local x = target.tensor({ { 1, 2, 3 }, { 4, 5, 6 } })
    for _, dtype in ipairs(types.integers) do
      assert.close({ { 3, 6 }, { 1, 4 } }, x:transpose():gather(target.tensor({ 2, 0 }, dtype)))
    end
    assert.close({ 2, 5 }, x:gather(1, -1))
    assert.close({ { { 1 }, { 3 } }, { { 4 }, { 6 } } }, x:gather({ { 0 }, { 2 } }, 1))
    assert.close({ { 3, 1 }, { 6, 4 } }, x:gather_along({ { 2, 0 } }))
    assert.same({ 0, 3 }, x:gather({}).shape)
    x:transpose():put({ 0 }, { 8, 9 })
    assert.close({ { 8, 2, 3 }, { 9, 5, 6 } }, x)
  end)

  it("read overlapping values before writing", function()
    local x = target.tensor({ 1, 2, 0 }, "int64")
    assert.close({ 0, 1, 2 }, x:put(x, x))
  end)

  it("have gradients, also with repeated indices", function()
    local x, values = target.uniform({ 2, 3 }, -1, 1), target.uniform({ 2, 3 }, -1, 1)
    assert.gradients(function(a, b)
      local along = { { 0, 0, 2 }, { 1, -1, 2 } }
      return {
        a:gather({ 2, 0, 2 }, 1),
        a[{ { 0, 1 } }]:gather_along(along),
        a:clone():put({ 1, 1, 0 }, b, 1),
        a:clone():put({ 1, 1 }, b[0], { accumulate = true }),
        a:clone():put_along(along, b),
        mw.zeros_like(a):put_along(along, b, { accumulate = true }),
      }
    end, { x, values }, { samples = 3 })
  end)

  it("refuse bad indices, and change nothing", function()
    local x = target.tensor({ 1, 2, 3 })
    assert.raises("gather: index 3 is outside an axis of size 3", mw.gather, x, { 0, 3 })
    assert.raises("put: index -4 is outside", x.put, x, { 0, -4 }, 9)
    assert.raises("index 18446744073709551615 is", mw.gather, x, target.tensor({ -1 }, "int64"):astype("uint64"))
    assert.raises("must be of an integer type, got float32", mw.gather, x, x)
    assert.raises("whole numbers", mw.gather, x, { 0.5 })
    assert.raises("outside an axis of size 0", mw.gather, x["0:0"], { 0 })
    assert.raises("must match shape [3]", mw.gather_along, x, { { 0 } })
    assert.raises("a value of shape [3] does not fit a target of shape [2]", x.put, x, { 0, 1 }, x)
    assert.close({ 1, 2, 3 }, x)
  end)
end)

describe("nonzero #device", function()
  it("lists coordinates in row-major order", function()
    for _, shape in ipairs({ { 70 }, { 3, 5, 4 }, target.small_only and { 1500 } or { 300, 250 } }) do
      local x, want = target.uniform(shape, 0, 1):gt(0.6), {}
      local values = x:totable()
      array.build(shape, function(index)
        want[#want + 1] = array.at(values, index) and { unpack(index) } or nil
      end)
      assert.close(want, x:nonzero())
    end
  end)

  it("counts NaN, and may find nothing", function()
    assert.close({ { 1 }, { 2 } }, target.tensor({ 0, 0 / 0, -1 }):nonzero())
    assert.same({ 0, 2 }, target.tensor({ { 0, 0 } }):nonzero().shape)
    assert.same({ 1, 0 }, target.tensor(5):nonzero().shape)
  end)
end)

describe("put", function()
  it("does not depend on the number of threads", function()
    local indices, values = mw.randint(0, 9, { 300 }), mw.randn({ 300, 400 })
    target.same_on_any_threads(function()
      return mw.zeros({ 9, 400 }):put(indices, values, { accumulate = true })
    end)
  end)
end)
