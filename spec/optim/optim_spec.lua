local mw = require("moonwarp")
local target = require("spec.support.target")

local function quartic(x)
  return (x ^ 4):sum()
end

local function rosenbrock(x)
  local head, tail = x:slice(0, 0, -1), x:slice(0, 1)
  return (mw.square(1 - head) + 100 * mw.square(tail - head * head)):sum()
end

describe("optimisers #device", function()
  it("sgd follows the textbook rule", function()
    for _, momentum in ipairs({ 0, 0.8 }) do
      local x, want, velocity = target.tensor({ 0.9 }, "float64"), 0.9, 0
      local optimiser = mw.optim.sgd(x, { rate = 0.1, momentum = momentum })
      for step = 1, 5 do
        optimiser.rate = 0.1 / step
        assert.near(want ^ 4, optimiser:step(quartic), 1e-14)
        velocity = momentum * velocity + 4 * want ^ 3
        want = want - 0.1 / step * velocity
        assert.close({ want }, x, 1e-14)
      end
    end
  end)

  it("adam follows the textbook rule", function()
    local x, want, mean, square = target.tensor({ 0.9 }, "float64"):requires_grad(), 0.9, 0, 0
    local optimiser = mw.optim.adam(x, { rate = 0.3, betas = { 0.8, 0.95 }, epsilon = 0.01 })
    for step = 1, 6 do
      optimiser:step(quartic)
      local grad = 4 * want ^ 3
      mean, square = 0.8 * mean + 0.2 * grad, 0.95 * square + 0.05 * grad ^ 2
      want = want - 0.3 * mean / (1 - 0.8 ^ step) / (math.sqrt(square / (1 - 0.95 ^ step)) + 0.01)
      assert.close({ want }, x, 1e-14)
    end
  end)

  it("lbfgs fits nested parameters of two types, and passes constants through", function()
    local model = { line = { target.tensor(0), target.tensor({ { 0 } }, "float64") }, power = 1 }
    local x = mw.arange(3, target.options("float32"))
    local loss = mw.optim.lbfgs(model):minimize(function(p)
      return mw.square(p.line[1] * x ^ p.power + p.line[2] - { 1, 2, 4 }):sum()
    end, { iterations = 6 })
    assert.near(1 / 6, loss, 1e-6)
    assert.close(1.5, model.line[1], 1e-3)
    assert.close({ { 5 / 6 } }, model.line[2], 1e-3)
  end)
end)

describe("optimisers", function()
  it("lbfgs crosses Rosenbrock's valley in few evaluations, at any scale of the loss", function()
    for _, scale in ipairs({ 1, 1e-12, 1e12 }) do
      local x, evaluations = mw.tensor({ -1.2, 1 }, { dtype = "float64" }), 0
      mw.optim.lbfgs(x):minimize(function(p)
        evaluations = evaluations + 1
        return scale * rosenbrock(p)
      end, { iterations = 45 })
      assert.close({ 1, 1 }, x, 1e-8)
      assert.is_true(evaluations < 80)
    end
  end)

  it("lbfgs backs away from where the loss is not defined", function()
    local x = mw.tensor({ 0.3 }, { dtype = "float64" })
    mw.optim.lbfgs(x):minimize(function(p)
      return (100 * p - mw.log(p)):sum()
    end)
    assert.close({ 0.01 }, x, 1e-7)
  end)

  it("lbfgs lengthens a first step that is too short for float32 to show", function()
    local x = mw.tensor({ 1e9 })
    mw.optim.lbfgs(x):minimize(function(p)
      return mw.square(p - 3e9):sum()
    end)
    assert.close({ 3e9 }, x, 0, 1e-6)
  end)

  it("minimize stops by itself, also when it starts at the minimum", function()
    local function bowl(p)
      return mw.square(p - 2):sum() + 1
    end
    local x = mw.zeros({ 3 })
    local loss, steps = mw.optim.sgd(x, { rate = 0.2 }):minimize(bowl)
    assert.near(1, loss, 1e-6)
    assert.is_true(steps < 30)
    assert.same({ 1, 0 }, { mw.optim.lbfgs(mw.full({ 3 }, 2)):minimize(bowl) })
  end)

  for _, name in ipairs({ "sgd", "adam", "lbfgs" }) do
    it(name .. " keeps its state across scopes, in flat memory", function()
      local optimiser = mw.scope(function()
        return mw.optim[name](mw.zeros({ 200 }), name == "sgd" and { rate = 1e-4, momentum = 0.5 } or {})
      end)
      local live, losses = {}, {}
      for round = 1, 2 do
        for _ = 1, 30 do
          losses[round] = mw.scope(optimiser.step, optimiser, rosenbrock)
        end
        collectgarbage()
        live[round] = mw.memory().live
      end
      assert.equal(live[1], live[2])
      assert.is_true(losses[2] < losses[1])
    end)

    it(name .. " names a bad loss and leaves the parameters alone", function()
      local x = mw.tensor({ 0, 2 })
      local optimiser = mw.optim[name](x)
      for text, loss in pairs({
        ["the loss is -inf, so no step was taken"] = function(p)
          return mw.log(p):sum()
        end,
        ["a gradient holds NaN or infinity"] = function(p)
          return mw.sqrt(p):sum()
        end,
        ["the loss does not depend on the parameters"] = function()
          return x:sum()
        end,
        ["the loss must be a tensor of one element"] = mw.square,
      }) do
        assert.raises(name .. ": " .. text, optimiser.step, optimiser, loss)
      end
      assert.close({ 0, 2 }, x)
      assert.raises("must be a float tensor or a table that holds some", mw.optim[name], { 1, 2 })
    end)
  end
end)
