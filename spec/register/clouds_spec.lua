local clouds = require("spec.support.clouds")
local mw = require("moonwarp")
local ropes = require("examples.ropes")
local target = require("spec.support.target")

local bent, gap, ground, outline, turned = clouds.bent, clouds.gap, clouds.ground, clouds.outline, clouds.turned

local DOUBLE = { dtype = "float64" }

local function assert_below(limit, value)
  assert(value < limit, ("expected less than %g, got %g"):format(limit, value))
end

---Registers `moving` to a shuffled `truth`, and checks where it lands.
local function assert_recovers(limit, truth, moving, options)
  local r = mw.register(clouds.shuffled(truth), moving, options)
  assert_below(limit, gap(truth, r:to_fixed(moving)))
  return r
end

describe("registering clouds", function()
  before_each(function()
    mw.seed(7)
  end)

  describe("by a linear map", function()
    it("finds a rigid pose from any start, with a scale of 1", function()
      for _, case in ipairs({ { outline(50), 100 }, { outline(400), 180 }, { ground(150, -1, 1), 140 } }) do
        local r = assert_recovers(1e-6, turned(case[1], case[2], 5), case[1], { transform = "rigid" })
        assert.near(1, mw.det(r:transform("fixed").matrix):item(), 1e-14)
        assert.same({ "ok", 1 }, { r.report.status, r.report.inlier_share })
      end
    end)

    it("joins two scans that share a third of their ground", function()
      local moving = ground(6000, -1.5, 0.3)
      local r = mw.register(turned(ground(6000, -0.3, 1.5), 120, 2), moving, { transform = "rigid" })
      assert_below(0.003, gap(turned(moving, 120, 2), r:to_fixed(moving)))
      assert.near(0.35, r.report.inlier_share, 0.05)
    end)

    it("joins scans that are full of stray points", function()
      local function littered(points)
        return mw.concatenate({ points, mw.rand({ 2000, 3 }, DOUBLE) * 3 - 1.5 })
      end
      local moving = ground(5000, -1.5, 0.5)
      local fixed = turned(littered(ground(5000, -0.5, 1.5)), 120, 2)
      local r = mw.register(fixed, littered(moving), { transform = "rigid" })
      assert_below(0.003, gap(turned(moving, 120, 2), r:to_fixed(moving)))
    end)

    it("doubts surfaces that only touch", function()
      local function bowl(depth)
        local xy = mw.rand({ 5000, 2 }, DOUBLE) * 2 - 1
        return mw.concatenate({ xy, depth * mw.square(xy):sum(1, { keepdims = true }) }, 1)
      end
      local report = mw.register(bowl(0), bowl(0.15), { transform = "rigid", stages = {} }).report
      assert.equal("doubtful", report.status)
      assert.matches("cross or touch", report.notes[1])
    end)

    it("finds a similarity and an affine map", function()
      for _, moving in ipairs({ outline(120), ground(900, -1, 1) }) do
        assert_recovers(1e-4, 30 * turned(moving, 75, 1), moving, { transform = "similarity" })
        assert_recovers(1e-5, turned(moving + 0.2 * moving:flip(1), 60, 1), moving, { transform = "affine" })
      end
    end)

    it("keeps the given pose of a shape that fits as well when turned", function()
      local t = mw.arange(80, DOUBLE) * (math.pi / 40)
      local ellipse = mw.stack({ 2 * mw.cos(t), mw.sin(t) }, 1)
      for _, transform in ipairs({ "rigid", "deformable" }) do
        for _, degrees in ipairs({ 10, -25 }) do
          local noisy = turned(ellipse, degrees, 0.1) + 0.004 * mw.randn({ 80, 2 }, DOUBLE)
          assert_recovers(0.03, noisy, ellipse, { transform = transform })
        end
      end
    end)

    it("takes flat, collinear and repeated points", function()
      local flat = mw.pad(outline(60), { { 0, 0 }, { 0, 1 } })
      local line = mw.square(mw.linspace(0, 1, 40, DOUBLE)):unsqueeze(1) * { 1, 2, 3 }
      for _, moving in ipairs({ flat, line, mw.concatenate({ flat, flat, flat, flat, flat }) }) do
        for _, transform in ipairs({ "rigid", "similarity", "affine", "deformable" }) do
          local truth = turned(moving, 20, 0.3)
          local r = assert_recovers(2e-3, truth, moving, { transform = transform })
          assert_below(2e-3, gap(moving, r:to_moving(truth)))
        end
      end
    end)
  end)

  describe("by a warp", function()
    it("follows a bend from any start, and carries other points both ways", function()
      local others = outline(37)
      for _, degrees in ipairs({ 0, 90, 180 }) do
        local r = assert_recovers(1e-3, turned(bent(outline(90), 0.15), degrees, 3), outline(90))
        assert_below(3e-3, gap(turned(bent(others, 0.15), degrees, 3), r:to_fixed(others)))
        assert.close(others, r:to_moving(r:to_fixed(others)), 1e-8)
        assert.equal("ok", r.report.status)
      end
    end)

    it("estimates the noise and the share of clutter", function()
      local moving = outline(100)
      local truth = bent(moving, 0.1)
      local clutter = mw.rand({ 50, 2 }, DOUBLE) * 3 - 1.5
      local r = mw.register(mw.concatenate({ truth + 0.005 * mw.randn({ 100, 2 }, DOUBLE), clutter }), moving)
      assert_below(0.005, gap(truth, r:to_fixed(moving)))
      assert.near(1 / 3, r.report.outlier_share, 0.04)
      assert.near(0.005, r.report.sigma, 0.001)
    end)

    it("leaves the hidden part of a shape where it belongs", function()
      local moving = ground(140, -1.5, 1.5)
      local truth = bent(moving, 0.1)
      local seen, hidden = moving[":, 0"]:lt(0.9), moving[":, 0"]:ge(0.9)
      local moved = mw.register(truth[seen], moving):to_fixed(moving)
      assert_below(1e-3, gap(truth[seen], moved[seen]))
      assert_below(0.01, gap(truth[hidden], moved[hidden]))
    end)

    it("does not slide along a surface that was sampled apart, turned and cut short", function()
      local moving = ground(600, -1.2, 1.2)
      local r = mw.register(turned(bent(ground(600, -1.2, 0.8), 0.1), 150, 1), moving)
      assert_below(0.04, gap(turned(bent(moving, 0.1), 150, 1), r:to_fixed(moving))) -- the points are 0.09 apart
      assert.same({}, r.report.notes)
    end)

    it("leaves the space above a noisy rope as it is, and moves far space rigidly", function()
      local function rope(bow)
        local u = mw.linspace(0, 1, 150, DOUBLE)
        return mw.stack({ 0.8 * u, bow * mw.sin(math.pi * u) * u, 0 * u }, 1) + 0.002 * mw.randn({ 150, 3 }, DOUBLE)
      end
      local warp = mw.register(rope(0.25), rope(0.2)):transform("fixed")
      assert.near(0.15, warp:apply({ 0.4, 0.1, 0.15 })[2]:item(), 0.01)
      local _, stretches = mw.svd(warp:jacobian({ { 0.4, 0.1, 0.2 }, { 5, -5, 5 } }))
      assert.close({ 1, 1, 1 }, stretches[0], 0.1)
      assert.close({ 1, 1, 1 }, stretches[1], 0.01)
    end)

    it("follows limbs that have swung", function()
      local function ellipsoid(count, radii)
        local ways = mw.randn({ count, 3 }, DOUBLE)
        return ways / ways:norm(1, { keepdims = true }) * radii
      end
      local HIPS = { { 0.6, -0.2, 0.25 }, { 0.6, -0.2, -0.25 }, { -0.5, -0.2, 0.25 }, { -0.5, -0.2, -0.25 } }
      local function parts()
        local list = { ellipsoid(1200, { 1, 0.4, 0.35 }), ellipsoid(200, 0.25) + { 1.1, 0.3, 0 } }
        for i = 1, #HIPS do
          list[i + 2] = ellipsoid(150, { 0.12, 0.45, 0.1 }) - { 0, 0.45, 0 }
        end
        return list
      end
      local function animal(list, swing)
        local posed = { list[1], list[2] }
        for i, hip in ipairs(HIPS) do
          local c, s = math.cos(swing), math.sin(swing) * (i > 2 and -1 or 1)
          posed[i + 2] = mw.matmul(list[i + 2], { { c, s, 0 }, { -s, c, 0 }, { 0, 0, 1 } }) + hip
        end
        return mw.concatenate(posed)
      end
      local own = parts()
      local moved = mw.register(animal(parts(), 0.8), animal(own, 0)):to_fixed(animal(own, 0))
      assert_below(0.09, gap(animal(own, 0.8):slice(0, 1400), moved:slice(0, 1400))) -- they move by 0.35
    end)

    it("tracks a rope from the last result, and searches anew when it has jumped", function()
      local shape = ropes.random_shape()
      local rest = ropes.centre_line(shape)
      local model, r, line = ropes.cloud(rest, 200), nil, nil
      for frame = 1, 6 do
        shape = ropes.bend(shape, 0.03)
        line = ropes.centre_line(shape) + { frame == 6 and 0.5 or 0, 0, 0 }
        r = mw.register(ropes.cloud(line, 200), model, { initial = r and r:transform("moving") })
        assert_below(0.02, gap(line, r:to_fixed(rest)))
      end
      assert_below(0.025, gap(line + { 0, 0, 0.15 }, r:to_fixed(rest + { 0, 0, 0.15 })))
      assert.equal(2, #r:transform("fixed").steps)
    end)

    it("says when nothing holds the points in place", function()
      local function ring(count)
        local t = mw.rand(count, DOUBLE) * (2 * math.pi)
        return mw.stack({ mw.cos(t), mw.sin(t) }, 1)
      end
      local report = mw.register(ring(150), ring(150)).report
      assert.matches("could slide", report.notes[1])
    end)

    it("goes from coarse to fine on a larger surface", function()
      local moving = ground(2500, -1, 1)
      assert_recovers(0.01, turned(bent(moving, 0.1), 90, 1), moving)
    end)

    it("does not take an even cloud for clutter", function()
      local line = mw.rand({ 1500, 1 }, DOUBLE) * { 1, 2, 3 }
      assert_below(0.05, assert_recovers(1e-4, line + 1, line).report.outlier_share)
    end)

    it("has TPS-RPM as a second method", function()
      local r =
        assert_recovers(20, 1000 * turned(bent(outline(70), 0.1), 90, 3), 1000 * outline(70), { method = "tps-rpm" })
      assert.same({ "search", "tps_rpm" }, r.report.options.stages)
    end)
  end)

  local METHODS = { { transform = "rigid" }, { transform = "affine" }, { method = "cpd" }, { method = "tps-rpm" } }
  for _, method in ipairs(METHODS) do
    local function with(options)
      options.transform, options.method = method.transform, method.method
      return options
    end

    describe("with " .. (method.transform or method.method), function()
      it("lets landmarks settle a symmetry, unless they have no weight", function()
        local t = mw.arange(40, DOUBLE) * (math.pi / 20)
        local ellipse = mw.stack({ 2 * mw.cos(t), mw.sin(t) }, 1)
        local marks = ellipse[mw.tensor({ 0, 10 }, { dtype = "int64" })]
        assert_recovers(0.03, -ellipse, ellipse, with({ fixed_landmarks = -marks, moving_landmarks = marks }))
        local ignored = with({ fixed_landmarks = -marks, moving_landmarks = marks, landmark_weights = { 0, 0 } })
        assert_recovers(0.03, ellipse, ellipse, ignored)
      end)

      it("goes where the weight is", function()
        local moving = outline(50)
        local fixed = mw.concatenate({ moving + 0.1, moving - 0.1 })
        for _, side in ipairs({ 1, -1 }) do
          local weights = mw.where(mw.arange(100):lt(50), 1000 ^ side, 1)
          local r = mw.register(fixed, moving, with({ fixed_weights = weights }))
          assert_below(0.03, gap(moving + 0.1 * side, r:to_fixed(moving)))
        end
      end)

      it("gives one answer in any units, at any origin and on any threads", function()
        local moving = outline(60)
        local fixed = turned(bent(outline(70), 0.03), 40, 0.2)
        local function moved(scale, origin)
          local r = mw.register(fixed * scale + origin, moving * scale + origin, with({}))
          return (r:to_fixed(moving * scale + origin) - origin) / scale
        end
        assert.close(moved(1, 0), moved(1000, 0), 1e-5)
        assert.close(moved(1, 0), moved(1, 4e6), 1e-5)
        target.same_on_any_threads(function()
          return moved(1, 0)
        end)
      end)
    end)
  end

  it("reports matches and residual in the caller's rows and units", function()
    local shape, order = 100 * outline(30), mw.permutation(30)
    local noise = 0.1 * mw.randn({ 30, 2 }, DOUBLE)
    local fixed = mw.concatenate({ shape:slice(0, 0, 1), (shape + noise)[order] })
    local moving = mw.concatenate({ shape:slice(0, 0, 2), shape, mw.full({ 1, 2 }, 300, DOUBLE) })
    local options = {
      transform = "rigid",
      fixed_weights = mw.arange(31):minimum(1),
      moving_weights = mw.arange(33):ge(2):astype("float32"),
    }
    local r = mw.register(fixed, moving, options)
    assert.close(mw.pad(order:argsort() + 2, { { 2, 1 } }) - 1, r.report.matches)
    assert.near(30 / 31, r.report.inlier_share, 1e-12)
    local misses = r:to_fixed(shape) - (shape + noise)
    assert.near(math.sqrt(mw.square(misses):sum():item() / 30), r.report.residual, 1e-9)
  end)

  it("starts from `initial`, and runs the caller's stages", function()
    local moving, seen = outline(50), nil
    local peek = {
      name = "peek",
      run = function(job)
        seen = job.transform:apply({ 1, 2 })
      end,
    }
    local initial = mw.transform.linear({ { -1, 0, 0.02 }, { 0, -1, 0 } })
    local options = { transform = "rigid", initial = initial, stages = { peek, mw.points.stages.icp() } }
    assert.same({ "peek", "icp" }, assert_recovers(1e-6, -moving, moving, options).report.options.stages)
    assert.close({ -0.98, -2 }, seen, 1e-12)
  end)

  it("flags clouds that have nothing in common", function()
    for _, transform in ipairs({ "rigid", "similarity", "affine", "deformable" }) do
      for _, moving in ipairs({ outline(100), ground(400, -1, 1) }) do
        local report = mw.register(mw.randn({ 3 * #moving, moving:size(1) }), moving, { transform = transform }).report
        assert.not_equal("ok", report.status)
        assert.is_string(report.notes[1])
      end
    end
  end)

  it("names what is wrong", function()
    local good = outline(10)
    assert.raises("moving has 2 points, but it takes at least 3", mw.register, good, good:slice(0, 0, 2))
    assert.raises("fixed has 0 points of weight above 0", mw.register, good, good, { fixed_weights = mw.zeros(10) })
    assert.raises("all points of fixed are in one place", mw.register, 0 * good + 0.1, good)
    assert.raises("moving must be [n, 2], got [5,3]", mw.register, good, mw.rand({ 5, 3 }))
    assert.raises("fixed has 0 points that are finite and not at the origin", mw.register, good / 0, good)
    assert.raises("moving_weights must be [10]", mw.register, good, good, { moving_weights = { 1 } })
    assert.raises("need both fixed_landmarks and moving_landmarks", mw.register, good, good, { fixed_landmarks = good })
    assert.raises("unknown method", mw.register, good, good, { method = "rpm" })
    assert.raises("method goes only with", mw.register, good, good, { method = "cpd", transform = "rigid" })
  end)

  it("saves the matches beside the report", function()
    local folder = os.tmpname()
    os.remove(folder)
    finally(function()
      os.execute("rm -r " .. folder)
    end)
    local r = assert_recovers(1e-3, bent(outline(40), 0.05), outline(40))
    r:save(folder)
    assert.is_nil(require("moonwarp.io.json").read(folder .. "/report.json").matches)
    local again = mw.read_registration(folder)
    assert.close(r.report.matches, again.report.matches)
    assert.close(r:to_fixed(outline(9)), again:to_fixed(outline(9)))
  end)
end)
