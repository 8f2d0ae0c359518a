local mw = require("moonwarp")
local target = require("spec.support.target")

local function counting(shape)
  local count = 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return mw.arange(count, target.options()):reshape(shape)
end

local function ids(values)
  return target.tensor(values, "int64")
end

describe("t[key] #device", function()
  local x = counting({ 2, 3, 4 })

  -- What NumPy gives for arange(24).reshape(2, 3, 4).
  for key, want in pairs({
    ["1, 2, 3"] = 23,
    ["-1, 0"] = { 12, 13, 14, 15 },
    ["0, 1:, ::2"] = { { 4, 6 }, { 8, 10 } },
    ["..., -1"] = { { 3, 7, 11 }, { 15, 19, 23 } },
    ["1,...,1"] = { 13, 17, 21 },
    [" ::-1 , 0 , -2 : "] = { { 14, 15 }, { 2, 3 } },
    ["0, 0, 3:0:-2"] = { 3, 1 },
    ["0, 0, -99:99"] = { 0, 1, 2, 3 },
    ["0, 0, 3:1"] = {},
  }) do
    it(("reads %q"):format(key), function()
      assert.close(want, x[key])
    end)
  end

  it("reads lists of numbers, ranges and texts", function()
    assert.close(23, x[{ 1, 2, 3 }])
    assert.close({ { 4, 6 }, { 8, 10 } }, x[{ 0, { 1 }, { nil, nil, 2 } }])
    assert.close({ { 5, 6 }, { 17, 18 } }, x[{ {}, 1, { 1, 3 } }])
    assert.close({ 2, 6, 10 }, x[{ 0, "...", 2 }])
    assert.close({ 8, 4, 0 }, x[{ 0, "::-1, 0" }])
  end)

  it("reads by indices, which broadcast together", function()
    assert.close({ 12, 0, 12 }, x[ids({ 1, 0, -1 })][":, 0, 0"])
    assert.close({ { 3, 8 }, { 15, 20 } }, x[{ ":", ids({ 0, -1 }), ids({ -1, 0 }) }])
    assert.close({ { 1, 2 }, { 9, 10 } }, x[{ 0, ids({ { 0 }, { 2 } }), ids({ 1, 2 }) }])
    assert.close({ { 3, 7, 11 }, { 12, 16, 20 } }, x[{ ids({ 0, 1 }), ":", ids({ 3, 0 }) }])
    assert.close(3, x[0][0][x[0][0]:argmax()])
  end)

  it("reads by masks", function()
    assert.close({ 21, 22, 23 }, x[x:gt(20)])
    assert.close({ { 16, 17, 18, 19 }, { 20, 21, 22, 23 } }, x[x["..., 0"]:gt(12)])
    assert.close({ { 0, 3 }, { 12, 15 } }, x[{ ":", 0, target.tensor({ true, false, false, true }) }])
    assert.same({ 0 }, x[x:lt(0)].shape)
    assert.same({ 1, 2, 3, 4 }, x[target.tensor(true)].shape)
  end)

  it("says what is wrong with a key", function()
    for message, key in pairs({
      ["index 2 is outside an axis of size 2"] = 2,
      ["must be a whole number, got 0.5"] = 0.5,
      ["the key takes 4 axes, but the shape is [2,3,4]"] = { 0, 0, 0, 0 },
      ['may hold "..." once'] = "..., 0, ...",
      ['got "1:x"'] = "1:x",
      ['got "0,,1"'] = "0,,1",
      ['got ":::"'] = ":::",
      ["the step cannot be 0"] = "::0",
      ["give a list of indices as a tensor"] = { { 0, 1, 0, 1 } },
      ["is Lua's true"] = true,
      ["index 4 is outside an axis of size 4"] = { 0, ids({ 0 }), ids({ 4 }) },
      ["a mask of shape [3] does not match the axes [2]"] = x["0, :, 0"]:gt(0),
      ['did you mean "sum"'] = "summ",
    }) do
      assert.raises(message, function()
        return x[key]
      end)
    end
  end)
end)

describe("t[key] = value #device", function()
  it("broadcasts and converts", function()
    local x = mw.zeros({ 2, 3 }, target.options("int32"))
    x[":, 1:"] = { 1, 2 }
    x[{ 1, 0 }] = target.tensor(7.9)
    x[0]["::2"] = 5
    assert.close({ { 5, 1, 5 }, { 7, 1, 2 } }, x)
  end)

  it("acts as if an overlapping value were copied first", function()
    local x, square = counting({ 5 }), counting({ 2, 2 })
    x["1:"] = x[":-1"]
    assert.close({ 0, 0, 1, 2, 3 }, x)
    x[":"] = x["::-1"]
    assert.close({ 3, 2, 1, 0, 0 }, x)
    assert.close({ { 0, 2 }, { 1, 3 } }, square:assign(square:transpose()))
  end)

  it("writes by masks and indices, also into views", function()
    local x = counting({ 2, 3 })
    x[x:gt(3)] = -1
    assert.close({ { 0, 1, 2 }, { 3, -1, -1 } }, x)
    local turned = x:transpose()
    turned[turned:gt(0)] = { 10, 20, 30 }
    assert.close({ { 0, 20, 30 }, { 10, -1, -1 } }, x)
    x[{ ids({ 0, 1 }), ids({ 0, -1 }) }] = { 7, 8 }
    x[{ ":", ids({ 1 }) }] = 0
    assert.close({ { 7, 0, 30 }, { 10, 0, 8 } }, x)
    local cube = counting({ 2, 2, 2 })
    cube[{ ids({ 0, 1 }), ":", ids({ 1, 0 }) }] = { { -1, -2 }, { -3, -4 } }
    assert.close({ { { 0, -1 }, { 2, -2 } }, { { -3, 5 }, { -4, 7 } } }, cube)
  end)

  it("refuses what does not fit", function()
    local x = counting({ 2, 3 })
    assert.raises("a value of shape [2] does not fit a target of shape [3]", function()
      x[0] = { 1, 2 }
    end)
    assert.raises("broadcast view", function()
      x[0]:broadcast_to({ 2, 3 })[":, 0"] = 1
    end)
    assert.raises('"shape" cannot be set', function()
      x.shape = { 6 }
    end)
  end)
end)
