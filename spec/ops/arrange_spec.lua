local array = require("spec.support.array")
local mw = require("moonwarp")
local target = require("spec.support.target")
local types = require("spec.support.types")

describe("concatenate and stack #device", function()
  local a, b = target.tensor({ { 1, 2 }, { 3, 4 } }), target.tensor({ { 5, 6 }, { 7, 8 } })

  it("join along any axis", function()
    assert.close({ { 1, 2 }, { 3, 4 }, { 7, 8 } }, mw.concatenate({ a, b["0:0"], b["1:"] }))
    assert.close({ { 1, 3, 0 }, { 2, 4, 9 } }, mw.concatenate({ a:transpose(), { { 0 }, { 9 } } }, -1))
    assert.close({ { 1, 2 }, { 5, 6 } }, mw.stack({ a[0], b[0] }))
    assert.close({ { { 1, 5 }, { 2, 6 } }, { { 3, 7 }, { 4, 8 } } }, mw.stack({ a, b }, -1))
    assert.close({ 1, 9 }, mw.stack({ a[0][0], 9 }))
  end)

  it("give the common type", function()
    assert.equal("float64", mw.concatenate({ a, b:astype("int32") }).dtype)
    for _, dtype in ipairs(types.all) do
      assert.close(a:astype(dtype), mw.stack({ a[0]:astype(dtype), a[1]:astype(dtype) }))
    end
  end)

  it("have gradients", function()
    assert.gradients(function(x, y)
      return { mw.concatenate({ x, y, x }, 1), mw.stack({ x, y }, 1) }
    end, { a, b })
  end)

  it("name what does not fit", function()
    assert.raises("shapes [2,2] and [1,2] may differ only along axis 1", mw.concatenate, { a, b["1:"] }, 1)
    assert.raises("shapes [2,2] and [2] may differ", mw.concatenate, { a, b[0] }, 1)
    assert.raises("one shape, got [2,2] and [2]", mw.stack, { a, b[0] })
    assert.raises("at least one tensor", mw.stack, {})
    assert.raises("must be a list", mw.concatenate, a, b)
  end)
end)

describe("pad #device", function()
  -- The cells that -7 to -1 and 3 to 9 read on an axis of 3, counting from 1.
  local BEYOND = {
    zero = { { 0, 0, 0, 0, 0, 0, 0 }, { 0, 0, 0, 0, 0, 0, 0 } },
    replicate = { { 1, 1, 1, 1, 1, 1, 1 }, { 3, 3, 3, 3, 3, 3, 3 } },
    circular = { { 3, 1, 2, 3, 1, 2, 3 }, { 1, 2, 3, 1, 2, 3, 1 } },
    symmetric = { { 1, 1, 2, 3, 3, 2, 1 }, { 3, 2, 1, 1, 2, 3, 3 } },
    reflect = { { 2, 3, 2, 1, 2, 3, 2 }, { 2, 1, 2, 3, 2, 1, 2 } },
  }
  local function cells(low, high)
    return array.flatten({ BEYOND[low][1], { 1, 2, 3 }, BEYOND[high][2] })
  end
  local x = target.tensor({ { 11, 12, 13 }, { 21, 22, 23 }, { 31, 32, 33 } })

  for low, high in pairs({
    zero = "replicate",
    replicate = "circular",
    circular = "symmetric",
    symmetric = "reflect",
    reflect = "zero",
  }) do
    it(("mixes %s and %s, further than the size"):format(low, high), function()
      local rows, columns, boundary = cells(low, high), cells(high, low), { { low, high }, { high, low } }
      local want = array.build({ 17, 17 }, function(index)
        local row, column = rows[index[1] + 1], columns[index[2] + 1]
        return row * column == 0 and -1 or 10 * row + column
      end)
      assert.close(want, mw.pad(x, 7, { boundary = boundary, value = -1 }))
      assert.gradients(function(values, fill)
        return mw.pad(values, { 1, { 4, 2 } }, { boundary = boundary, value = fill })
      end, { x, target.tensor(2) }, { samples = 3 })
    end)
  end

  it("takes every type, single cells and empty axes", function()
    for _, dtype in ipairs(types.all) do
      assert.close(target.tensor({ 0, 0, 5, 0 }, dtype), target.tensor({ 5 }, dtype):pad({ { 2, 1 } }))
    end
    for _, rule in ipairs({ "replicate", "circular", "symmetric", "reflect" }) do
      assert.close({ 5, 5, 5, 5, 5 }, target.tensor({ 5 }):pad(2, { boundary = rule }))
    end
    assert.close({ { 0 }, { 0 } }, x["0:0, :1"]:pad({ 1, 0 }))
  end)

  it("refuses what it cannot do", function()
    assert.raises("axis 0 is empty", mw.pad, x["0:0"], 1, { boundary = "reflect" })
    assert.raises("a width must be a whole number of at least 0, got -1", mw.pad, x, -1)
    assert.raises("widths must be a list of 2", mw.pad, x, { 1 })
    assert.raises("too large", mw.pad, x, 2 ^ 62)
    assert.raises('did you mean "reflect"', mw.pad, x, 1, { boundary = "reflekt" })
  end)
end)

describe("meshgrid #device", function()
  it("gives the points of a grid", function()
    local want = { { { 1, 10 }, { 1, 20 }, { 1, 30 } }, { { 2, 10 }, { 2, 20 }, { 2, 30 } } }
    assert.close(want, mw.meshgrid({ target.tensor({ 1, 2 }), { 10, 20, 30 } }))
    assert.raises("entry 1 must be a vector", mw.meshgrid, { { { 1 } } })
  end)
end)
