local C = require("moonwarp.c")
local clouds = require("spec.support.clouds")
local handle = require("moonwarp.handle")
local mw = require("moonwarp")
local target = require("spec.support.target")
local tree = require("moonwarp.points.tree")

describe("the kernels of cloud registration #device", function()
  before_each(function()
    mw.seed(3)
  end)

  for d = 2, 3 do
    it(("sum Gaussians in %d-D as a dense matrix does"):format(d), function()
      local queries, sources = target.uniform({ 2, d, 11 }, 0, 1), target.uniform({ d, 37 }, 0, 1):sort(1)
      local weights, variances = target.uniform({ 2, 1, 37 }, 0, 1), target.tensor({ 0.3, 0.002 }, "float64")
      local ways = sources:unsqueeze(1) - queries:unsqueeze(3) -- [2, d, 11, 37]
      local squares = mw.square(ways):sum(1, { keepdims = true })
      local terms = mw.exp(squares / (-2 * variances:reshape({ 2, 1, 1, 1 }))) * weights:unsqueeze(2)
      local want = mw.concatenate({ terms, terms * ways, terms * squares }, 1):sum(3)
      assert.close(want, handle.call(C.mw_gauss_sum, queries, sources, weights, variances, true), 5e-5)
      assert.close(want:slice(1, 0, 1), handle.call(C.mw_gauss_sum, queries, sources, weights, variances, false), 5e-5)
    end)
  end

  it("weigh a pair by its distance from the plane", function()
    local function tensor(values)
      return target.tensor(values, "float64")
    end
    local fixed = tree.new(tensor({ { 9, 9 }, { 2, 3 } }))
    local surfels = tensor({ { 1, 0, 1, 0, 0.5, 2 }, { -9, 0, 1, 0, 0.5, 2 } })
    local pose = tensor({ { { 0, -1, 1 }, { 1, 0, 0 }, { 0, 0, 1 } } })
    local terms = handle.call(C.mw_cloud_pair, fixed, tensor({ 1, 3 }), surfels, pose, tensor({ 6.5 }), math.sqrt(10))
    -- The point lands at (1, 1) with the normal (0, 1). So r = (1, 2), e = 6.5 and w = 2 * 3 * 0.25 / 2.
    assert.close(0.75 * tensor({ { { 0.5, 0, 0, 1.5, 0.5, 3, 6.5, 1 }, { 0, 0, 0, 0, 0, 0, 0, 0 } } }), terms, 1e-12)
  end)

  it("describe a surface alike in any pose, whichever way its normals point", function()
    local points = clouds.ground(80, -1, 1):to(target.device)
    local normals = mw.points.normals(points, { k = 6 })
    local features = handle.call(C.mw_cloud_features, tree.new(points), normals, 0.8)
    local turned = tree.new(clouds.turned(points, 70, 4))
    assert.close(features, handle.call(C.mw_cloud_features, turned, -clouds.turned(normals, 70, 0), 0.8), 1e-6)
    assert.close(mw.ones(80, target.options("float64")), mw.norm(features, 1), 1e-12)
    assert.is_true(features:std(0):max():item() > 0.05)
  end)

  it("find the pose of the few true matches", function()
    local from, normals = target.uniform({ 60, 3 }, -1, 1), target.uniform({ 60, 3 }, -0.5, 0.5)
    local to = clouds.turned(from, 130, 2)
    to["8:"] = target.uniform({ 52, 3 }, 1, 3)
    local matches = mw.concatenate({ from, normals, to, clouds.turned(normals, 130, 0) }, 1)
    local best = handle.call(C.mw_cloud_propose, matches, 2, 0.01)[0]
    assert.equal(8, best[12]:item())
    assert.close(clouds.turned(from, 130, 2), mw.transform.linear(best[":12"]:reshape({ 3, 4 })):apply(from), 1e-9)
  end)
end)

describe("registering clouds on the device #device #heavy", function()
  for _, transform in ipairs({ "rigid", "deformable" }) do
    it("finds a " .. transform .. " map", function()
      local moving = clouds.outline(12):to(target.device)
      local truth = clouds.turned(moving, 10, 0.1)
      local stages = { mw.points.stages[transform == "rigid" and "icp" or "cpd"]() }
      local r = mw.register(truth, moving, { transform = transform, stages = stages })
      assert.equal(moving.device, r:transform("fixed").device)
      assert.close(truth, r:to_fixed(moving), 1e-3)
    end)
  end
end)
