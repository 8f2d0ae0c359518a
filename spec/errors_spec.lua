local C = require("moonwarp.c")
local handle = require("moonwarp.handle")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

describe("errors", function()
  it("are raised at the user's line", function()
    for _, code in ipairs({ "mw.zeros({ -1 })", "x[5]", "x + { 1, 2, 3 }", "x:median(3)", "mw.scope(mw.sum, x, 4)" }) do
      local ok, message = pcall(assert(load("local mw, x = ...\nlocal _ = " .. code, "=script")), mw, mw.ones(2))
      assert.is_false(ok)
      assert.matches("^script:2: ", message)
    end
  end)

  it("name the function, the argument, what arrived and what would do", function()
    assert.raises('zeros: unknown option "dtpye"; did you mean "dtype"?', mw.zeros, 1, { dtpye = "int8" })
    assert.raises('zeros: unknown dtype "float"; did you mean "float32"?', mw.zeros, 1, { dtype = "float" })
    assert.raises("zeros: each entry of shape must be a whole number, got 1.5", mw.zeros, { 1.5 })
    assert.raises('device must be "cpu", "cuda" or "cuda:N", got "gpu"', mw.zeros, 1, { device = "gpu" })
    assert.raises("tensor: values is ragged", mw.tensor, { { 1 }, { 1, 2 } })
    assert.raises("values holds 256, which does not fit uint8", mw.tensor, { 256 }, { dtype = "uint8" })
    assert.raises("exp: the first argument must be a tensor, a number or a nested list", mw.exp, "1")
    assert.raises("item: the tensor must have one element, got shape [2]", mw.ones(2).item, mw.ones(2))
  end)

  it("refuse impossible sizes", function()
    assert.raises("negative size", mw.zeros, { 2, -1 })
    assert.raises("too large for any memory", mw.zeros, { 2 ^ 40, 2 ^ 40 })
    assert.raises("out of memory on cpu", mw.zeros, { 2 ^ 50 })
    assert.raises("at most 12 axes", mw.zeros, mw.ones(13):totable())
    assert.raises("too large for Lua lists", mw.ones(1).totable, mw.ones(1):broadcast_to({ 2 ^ 40 }))
    local endless = {}
    endless[1] = endless
    assert.raises("nested more than 12 deep", mw.tensor, endless)
    assert.close({ 1 }, mw.ones(1))
  end)

  it("tell of a freed tensor in every method", function()
    local x = mw.ones({ 3, 3 })
    x:free()
    for name, method in pairs(handle.methods) do
      if name ~= "free" then
        local ok, message = pcall(method, x, x, x)
        assert.is_false(ok, name)
        assert.not_matches("attempt to", message)
      end
    end
    assert.raises("was freed", mw.add, x, 1)
    assert.raises("was freed", function()
      return x.shape
    end)
    assert.raises("was freed", function()
      return mw.ones(3)[x]
    end)
  end)
end)

describe("the library", function()
  it("has every function of the cdef", function()
    local count = 0
    for name in require("moonwarp.cdef"):gsub("/%*.-%*/", ""):gmatch("(mw_[%w_]+)%(") do
      assert.equal("cdata", type(C[name]))
      count = count + 1
    end
    assert.is_true(count > 50)
  end)

  it("loads in plain luajit, and sets no globals", function()
    local code = [[
      setmetatable(_G, { __newindex = error })
      print(require("moonwarp").arange(3):sum():item())
    ]]
    local path = shell.quote(shell.executable:match("(.*)/") .. "/lua/?.lua;;")
    local result = shell.run(("LUA_PATH=%s luajit -e %s"):format(path, shell.quote(code)))
    assert.same({ status = 0, out = "3\n", err = "" }, result)
  end)
end)
