local mw = require("moonwarp")
local target = require("spec.support.target")

local function zeros(shape)
  return mw.zeros(shape, target.options("float64"))
end

describe("gradients through writes in place #device", function()
  local cases = {
    ["a row"] = function(x)
      local out = zeros({ 2, 3 })
      out[0] = x * 2
      return out
    end,
    ["a view of a view"] = function(x)
      local out = zeros({ 2, 3 })
      out[1]["::-2"] = x["1:"]:square()
      return out
    end,
    ["views that are older than the write"] = function(x)
      local out = zeros({ 6 })
      local matrix = out:reshape({ 2, 3 })
      local column, stretched = matrix[":, 1"], matrix[0]:broadcast_to({ 2, 3 })
      matrix[0] = x
      local before = column * 3
      out["1:4"] = x:sin()
      return { before, column, stretched, matrix:diagonal() }
    end,
    ["an older view that first meets an op which saves only what is needed"] = function(x)
      local out = zeros({ 2, 3 })
      local left, right, points = out[":"], out:transpose(), out:reshape({ 1, 6, 1 })
      out[0] = x * 0.25 + 0.5
      local weights = target.tensor({ { 1, 2 }, { 3, 5 }, { 7, 11 } }, "float64")
      return {
        mw.matmul(left, weights),
        mw.matmul(weights:transpose(), right),
        mw.resample(weights:unsqueeze(0), points),
      }
    end,
    ["a constant over a computed value"] = function(x)
      local y = x * 3
      local before = y + 1
      y[1] = 0
      return { before, y }
    end,
    ["a broadcast value, overwritten in part"] = function(x)
      local out = zeros({ 2, 3 }):assign(x)
      out[":, 0"] = x[2] * x[1]
      return out
    end,
    ["an overlapping value"] = function(x)
      local y = x * 2
      y["1:"] = y[":-1"]
      return y
    end,
    ["masks and indices"] = function(x)
      local out = zeros({ 3, 2 }):transpose()
      out[target.tensor({ { true, false, true }, { false, true, false } })] = x
      out[{ 1, target.tensor({ 0, 0 }, "int64") }] = x[":2"]:exp()
      return out
    end,
    ["a strided tensor that is no view"] = function(x)
      local out = zeros({ 3, 4 }):transpose()["::-2"]:detach()
      local column = out[":, 1"]
      out[1] = x
      return { out, column }
    end,
  }
  for name, fn in pairs(cases) do
    it("are right for " .. name, function()
      assert.gradients(fn, { target.uniform({ 3 }, -1, 1) })
    end)
  end

  it("do not flow into integers, or under no_grad", function()
    local x, out = target.tensor({ 1, 2 }):requires_grad(), zeros({ 2 })
    mw.no_grad(out.assign, out, x)
    assert.is_false(out:is_tracked())
    assert.is_false(mw.zeros({ 2 }, target.options("int32")):assign(x):is_tracked())
  end)

  it("let a marked tensor be updated between uses", function()
    local x = target.tensor({ 1, 2 }):requires_grad()
    assert.raises("update it inside no_grad", x.assign, x, x * 2)
    mw.no_grad(function()
      x:assign(x * 2)
    end)
    x[0] = 5
    x:put({ 1 }, 1, { accumulate = true })
    assert.close({ 10, 10 }, mw.grad(x * x, x)[1])
  end)

  it("are refused where a needed value was overwritten", function()
    local x, weights = target.tensor({ 1, 2 }):requires_grad(), target.tensor({ 3, 4 })
    local product, y = x * weights, x:exp()
    weights[0], y[0] = 0, 0
    assert.raises("a tensor that mul needs was changed in place", mw.grad, product, x)
    assert.raises("a tensor that exp needs was changed in place", mw.grad, y, x)
  end)

  it("are refused after a write that was not recorded", function()
    local x = target.tensor({ 1, 2 }):requires_grad()
    local y = x * 2
    y:detach()[0] = 0
    assert.raises("changed in place", mw.grad, y, x)
    assert.raises("changed in place", mw.grad, y[0] + 1, x)
    y[1] = x[1]
    assert.raises("changed in place", mw.grad, y, x)
  end)

  it("are refused for an input that no longer has the values that were used", function()
    local y = target.tensor({ 1, 2 }):requires_grad() * 2
    local z = y + 1
    y[0] = 0
    assert.raises("input 1 was changed in place", mw.grad, z, y)
  end)
end)

describe("a recorded write", function()
  it("leaves no cycle behind", function()
    local function live()
      collectgarbage()
      return mw.memory().live
    end
    local before = live()
    local function work()
      local out = mw.ones({ 2, 1000 })
      out[1] = out[0] * mw.ones({ 1000 }):requires_grad()
    end
    work()
    assert.equal(before, live())
  end)
end)
