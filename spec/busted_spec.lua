local mw = require("moonwarp")
local shell = require("spec.support.shell")

local function failure(assertion, ...)
  local ok, problem = pcall(assertion, ...)
  assert.is_false(ok)
  return (tostring(problem):gsub("^[^\n]-:%d+: ", ""))
end

describe("moonwarp.busted", function()
  it("says where tensors differ, and by how much", function()
    assert.equal(
      "2 of 6 numbers differ\n"
        .. "  worst at [1,2]: got 8, want 6, off by 2 where 0.1 is allowed\n"
        .. "   also at [0,1]: got 2.5, want 2, off by 0.5 where 0.1 is allowed",
      failure(assert.close, { { 1, 2, 3 }, { 4, 5, 6 } }, mw.tensor({ { 1, 2.5, 3 }, { 4, 5.05, 8 } }), 0.1)
    )
    assert.matches("got 1.000000001, want 1,", failure(assert.close, 1, 1 + 1e-9), 1, true)
    local complex = failure(assert.close, { { re = 1, im = 2 } }, { { re = 1, im = 3 } })
    assert.matches("[0] (imaginary part): got 3, want 2", complex, 1, true)
    assert.equal("got the shape [2,1], want [2]", failure(assert.close, { 1, 1 }, mw.ones({ 2, 1 })))
  end)

  it("matches NaN and infinity only with themselves, whatever the tolerance", function()
    assert.close({ 0 / 0, 1 / 0, 100 }, mw.tensor({ 0 / 0, 1 / 0, 101 }), 0, 0.01)
    for _, pair in ipairs({ { 0 / 0, 1 }, { 1, 0 / 0 }, { 1 / 0, 1 }, { 1, 1 / 0 }, { 1 / 0, -1 / 0 } }) do
      assert.matches("1 of 1 numbers differs", failure(assert.close, pair[1], pair[2], 1e9, 1))
    end
  end)

  it("looks inside images and named tables, and never passes for want of numbers", function()
    local data = mw.ones({ 2, 2, 1 })
    assert.close(mw.image.new(data), mw.image.new(data:clone()))
    assert.matches("^affine: 2 of 16", failure(assert.close, mw.image.new(data), mw.image.new(data, { spacing = 2 })))
    assert.equal("b: missing\nc: not wanted", failure(assert.close, { a = 1, b = 2 }, { a = 1, c = 2 }))
    assert.equal("got nil, want nil", failure(assert.close, nil, nil))
    assert.matches("only numbers", failure(assert.close, { "a" }, { "b" }))
    local shift = mw.transform.linear(mw.eye(3))
    assert.matches("cannot compare a transform", failure(assert.close, shift, shift))
  end)

  it("checks gradients and errors", function()
    assert.gradients(mw.sin, { { 1, 2 } })
    local wrong = failure(assert.gradients, function(x)
      return x * x:detach()
    end, { { { 0, 0 }, { 2, 0 } } })
    assert.matches("^input 1, element 2 at %[1,0%]: the gradient is .* away$", wrong)
    assert.equal("want an error with 'x', got none", failure(assert.raises, "x", mw.ones, { 1 }))
  end)

  it("serves a user's spec files in another folder, also under plain luajit #unsanitized", function()
    local folder = shell.folder()
    finally(function()
      shell.remove(folder)
    end)
    for _, name in ipairs({ "a", "b", "c" }) do
      local spec = [[
        local mw = require("moonwarp")
        %s
        it("frees in a scope", function()
          local before = mw.memory().live
          mw.scope(function() mw.ones({ 1000 }):sin() end)
          assert.is_true(mw.memory().live <= before)
        end)
        it("differs", function() assert.%s({ 1, 2 }, mw.tensor({ 1, 3 }):totable()) end)]]
      local first = name == "a" -- which loads moonwarp before any file has the assertions
      shell.write(
        ("%s/%s_spec.lua"):format(folder, name),
        spec:format(first and "" or 'require("moonwarp.busted")', first and "not_same" or "close")
      )
    end
    local modules = shell.quote(package.searchpath("moonwarp.cdef", package.path):gsub("moonwarp/cdef", "?") .. ";;")
    for _, program in ipairs({ shell.command(), "LUA_PATH=" .. modules .. " luajit" }) do
      local result = shell.run(("cd %s && %s $(command -v busted) ."):format(shell.quote(folder), program))
      assert.matches("4 successes / 2 failures / 0 errors", result.out)
      assert.matches("c_spec.lua:8: 1 of 2 numbers differs\n  worst at [1]: got 3, want 2", result.out, 1, true)
    end
  end)
end)
