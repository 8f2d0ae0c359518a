local array = require("spec.support.array")
local ffi = require("ffi")
local mw = require("moonwarp")
local target = require("spec.support.target")
local types = require("spec.support.types")

local NAN, INF = 0 / 0, math.huge

describe("making tensors #device", function()
  it("reads nested lists, and gives them back", function()
    local x = target.tensor({ { 1, 2, 3 }, { 4, 5, 6 } })
    assert.same({ { 2, 3 }, 2, "float32", target.device }, { x.shape, x.rank, x.dtype, x.device })
    assert.same({ 2, 6, 3 }, { #x, x:size(), x:size(-1) })
    assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, x:totable())
    assert.same({ true, false }, target.tensor({ true, false }):totable())
    assert.same({ re = 1, im = 2 }, target.tensor({ re = 1, im = 2 }):item())
    assert.same({ {}, {} }, target.tensor({ {}, {} }):totable())
    local large = ffi.new("int64_t", 2 ^ 62) + 1
    assert.is_true(large == target.tensor({ large, 1 })[0]:item())
  end)

  it("fills", function()
    local options = target.options("int16")
    assert.close({ { 0, 0 } }, mw.zeros({ 1, 2 }, options))
    assert.close({ 1, 1 }, mw.ones(2, options))
    assert.close({ { 7, 8 }, { 7, 8 } }, mw.full({ 2, 2 }, { 7, 8 }, options))
    assert.close({ { 1, 0 }, { 0, 1 } }, mw.eye(2, options))
    local model = mw.ones(2, options)
    for want, x in pairs({ [0] = mw.zeros_like(model), mw.ones_like(model), mw.full_like(model, 2) }) do
      assert.same({ { want, want }, "int16", target.device }, { x:totable(), x.dtype, x.device })
    end
    assert.equal("bool", mw.zeros_like(model, { dtype = "bool" }).dtype)
  end)

  it("counts", function()
    local options = target.options("float64")
    assert.close({ 0, 1, 2 }, mw.arange(3, options))
    assert.close({ 5, 3.5 }, mw.arange(5, 2, -1.5, options))
    assert.close({}, mw.arange(5, 2, options))
    assert.close({ 2, 1.5, 1 }, mw.linspace(2, 1, 3, options))
    assert.close({ 2 }, mw.linspace(2, 1, 1, options))
    assert.equal(1, mw.linspace(0, 1, 50, options)[-1]:item())
    local function indices(index)
      return { unpack(index) }
    end
    assert.close(array.build({ 2, 3, 4 }, indices), mw.grid({ 2, 3, 4 }, options))
    assert.same({ 0, 2, 2 }, mw.grid({ 0, 2 }, options).shape)
  end)

  it("copies another tensor", function()
    local x = target.tensor({ 1, 2 })
    mw.tensor(x)[0] = 5
    x:clone()[1] = 5
    assert.close({ 1, 2 }, x)
  end)
end)

describe("astype #device", function()
  it("converts between all types", function()
    for _, from in ipairs(types.all) do
      local x = target.tensor({ 0, 1, 100 }, from)
      for _, to in ipairs(types.all) do
        local top = (from == "bool" or to == "bool") and 1 or 100
        local got = x:flip():astype(to)
        assert.equal(to, got.dtype)
        assert.same(to:find("complex") and { top, 0, 1, 0, 0, 0 } or { top, 1, 0 }, array.flatten(got))
      end
    end
  end)

  it("truncates and saturates floats, and wraps integers", function()
    for _, dtype in ipairs(types.integers) do
      local bits = tonumber(dtype:match("%d+"))
      local least = dtype:find("^u") and 0 or -2 ^ (bits - 1)
      local want = { 1, math.max(least, -1), 0, least + 2 ^ bits - 1, least }
      assert.close(want, target.tensor({ 1.9, -1.9, NAN, INF, -1e30 }):astype(dtype))
      assert.close(want, target.tensor({ 1.9, -1.9, NAN, 1e30, -INF }, "float64"):astype(dtype))
    end
    assert.close({ 255, 44 }, target.tensor({ -1, 300 }, "int32"):astype("uint8"))
    assert.close({ true, true }, target.tensor({ NAN, { re = 0, im = 1 } }):astype("bool"))
  end)
end)

describe("views #device", function()
  local function counting()
    return mw.arange(6, target.options("float64")):reshape({ 2, -1 })
  end

  it("rearrange", function()
    local x = counting()
    assert.close({ { 0, 3 }, { 1, 4 }, { 2, 5 } }, x:transpose())
    assert.close({ 0, 3, 1, 4, 2, 5 }, x:transpose():reshape({ 6 }))
    assert.close({ { 2, 1, 0 }, { 5, 4, 3 } }, x:flip(-1))
    assert.close({ { 5, 4, 3 }, { 2, 1, 0 } }, x:flip())
    assert.close({ 0, 4 }, x:diagonal())
    assert.close({ { 3, 3 } }, x[1][0]:broadcast_to({ 1, 2 }))
    assert.close({ { { 0, 1, 2 } }, { { 3, 4, 5 } } }, x:unsqueeze(1))
    assert.same({ 2, 3 }, x:reshape({ 1, 2, 1, 3 }):squeeze().shape)
    assert.same({ 1, 2, 3 }, x:reshape({ 1, 2, 1, 3 }):squeeze(-2).shape)
  end)

  it("share their values, and outlive their source", function()
    local x = counting()
    local view = x:reshape({ 3, 2 }):transpose():flip(0)[0]
    x[1] = -1
    x:free()
    assert.close({ 1, -1, -1 }, view)
  end)

  it("are copied in the right order across tiles", function()
    local shape = target.small_only and { 9, 2, 10 } or { 70, 3, 130 }
    for _, dtype in ipairs({ "uint8", "int16", "float32", "float64", "complex128" }) do
      local x = target.uniform(shape, 0, 200, dtype):flip(0)
      local values = x:totable()
      local want = array.build({ shape[3], shape[2], shape[1] }, function(index)
        return values[index[3] + 1][index[2] + 1][index[1] + 1]
      end)
      assert.close(want, x:transpose():clone())
    end
  end)

  it("have gradients", function()
    assert.gradients(function(x)
      return { x:transpose():reshape({ 6 }), x["::-1, 1:"], x:diagonal(), x:unsqueeze(0):broadcast_to({ 2, 2, 3 }) }
    end, { counting() })
  end)

  it("refuse shapes that do not fit", function()
    local x = counting()
    assert.raises("cannot see shape [2,3] as [4,-1]", mw.reshape, x, { 4, -1 })
    assert.raises("axis 0 is named twice", mw.transpose, x, { 0, 0 })
    assert.raises("cannot stretch shape [2,3] to [3]", mw.broadcast_to, x, { 3 })
    assert.raises("axis 0 of shape [2,3] must have size 1", mw.squeeze, x, 0)
    assert.raises("flip: there is no axis 2", mw.flip, x, 2)
  end)
end)

describe("a NaN with a payload", function()
  it("reaches Lua as a number", function()
    for dtype, facts in pairs({ float32 = { 4, "<f4" }, float64 = { 8, "<f8" }, complex128 = { 16, "<c16" } }) do
      local path = os.tmpname()
      local header = ("{'descr': '%s', 'fortran_order': False, 'shape': (), }\n"):format(facts[2])
      local bytes = "\147NUMPY\1\0" .. string.char(#header, 0) .. header .. ("\255"):rep(facts[1])
      local x = mw.load(require("spec.support.shell").write(path .. ".npy", bytes))
      os.remove(path)
      os.remove(path .. ".npy")
      assert.equal(dtype, x.dtype)
      assert.close(dtype == "complex128" and { re = NAN, im = NAN } or NAN, x:item())
    end
  end)
end)
