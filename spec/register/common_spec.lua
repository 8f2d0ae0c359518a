-- What registrations of images and of clouds have in common: stages, options and the report.
local clouds = require("spec.support.clouds")
local files = require("spec.support.files")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

local SHIFT = mw.transform.linear({ { 1, 0, 0.5 }, { 0, 1, -0.25 } })

local function own(run)
  return { name = "own", run = run }
end

local function blob()
  return mw.image.new(mw.exp(-mw.square(mw.grid({ 16, 16 }) - { 7, 8 }):sum(-1, { keepdims = true }) / 9))
end

local function outline()
  return 3 * clouds.outline(40) + 2
end

for of, case in pairs({
  images = { make = blob, foreign_stage = mw.points.stages.icp, foreign_option = "fixed_weights" },
  clouds = { make = outline, foreign_stage = mw.image.stages.rigid, foreign_option = "metric" },
}) do
  describe("a registration of " .. of, function()
    local thing = case.make()

    it("takes the transform and the notes of a user's stage", function()
      local seen
      local stages = {
        own(function(job)
          assert.close(thing, job.moving)
          job.transform = SHIFT
          job:note("failed", "100% mine.")
        end),
        own(function(job)
          seen = job.transform:apply({ 1, 1 })
        end),
      }
      local r = mw.register(thing, thing, { transform = "rigid", stages = stages })
      assert.close({ 1.5, 0.75 }, seen, 1e-12)
      assert.close({ 1.5, 0.75 }, r:to_moving({ 1, 1 }), 1e-12)
      assert.same({ "failed", "100% mine." }, { r.report.status, r.report.notes[1] })
    end)

    it("takes a warp from a user's stage", function()
      local x = mw.tensor({ { 0, 0 }, { 9, 0 }, { 0, 9 }, { 9, 9 }, { 4, 4 } })
      local warp = mw.tps.fit(x, x + 0.1 * mw.sin(x))
      local stage = own(function(job)
        job.transform = warp
      end)
      local r = mw.register(thing, thing, { transform = "affine", stages = { stage } })
      assert.close(warp:apply({ 3, 2 }), r:to_moving({ 3, 2 }), 1e-9)
      assert.equal("deformable", r.report.transform)
      assert.equal("deformable", mw.register(thing, thing, { transform = "rigid", initial = warp }).report.transform)
    end)

    it("reports the kind of transform that its stages made", function()
      for kind, scales in pairs({ rigid = { 1, 1, 1 }, similarity = { 1.1, 1.1, 1 }, affine = { 1.1, 1, 1 } }) do
        local stage = own(function(job)
          job.transform = mw.transform.linear(SHIFT.matrix * scales)
        end)
        assert.equal(kind, mw.register(thing, thing, { stages = { stage } }).report.transform)
      end
    end)

    it("has the common entries in its report, also once it is read back", function()
      local folder = shell.folder()
      finally(function()
        shell.remove(folder)
      end)
      local r = mw.register(thing, thing, {
        transform = "rigid",
        stages = { own(function() end) },
        fixed_landmarks = { { 0, 0 }, { 1, 1 }, { 2, 2 } },
        moving_landmarks = { { 3, 4 }, { 1, 2 }, { 90, 0 } },
        landmark_weights = { 1, 2, 0 },
      })
      r:save(folder)
      local read = mw.read_registration(folder).report
      for _, report in ipairs({ r.report, read }) do
        assert.same(
          { of, "rigid", 0, { "own" } },
          { report.of, report.transform, report.folding, report.options.stages }
        )
        assert.near(3, report.landmark_error, 1e-9)
        assert.equal(of == "images", table.concat(report.notes):find("landmarks only measure") ~= nil)
        assert.is_true(report.timings.own <= report.timings.total)
      end
      assert.same({}, { read.moonwarp, read.files })
    end)

    it("refuses the other kind's stages and options, and a stage's unfit transform", function()
      local function refuses(text, options)
        assert.raises(text, mw.register, thing, thing, options)
      end
      local other = of == "images" and "clouds" or "images"
      refuses(("is for %s only; use mw."):format(other), { stages = { case.foreign_stage() } })
      refuses(("the option %s is for %s only"):format(case.foreign_option, other), { [case.foreign_option] = 1 })
      refuses("each stage must be what a function of mw.", { stages = { case.foreign_stage } })
      local stage = own(function(job)
        job.transform = mw.transform.linear(mw.eye(4))
      end)
      refuses('job.transform after the stage "own" must be 2-D', { stages = { stage } })
    end)
  end)
end

describe("the weights of moonwarp register", function()
  local at = files.scratch(before_each, after_each)

  local function register(...)
    return shell.moonwarp("register", at("fixed.npy"), at("moving.npy"), "-o", at("out"), "--transform", "rigid", ...)
  end

  it("follow the rows of the files, also past a missing point", function()
    local moving = clouds.outline(40)
    mw.save(at("moving.npy"), moving)
    mw.save(at("fixed.npy"), mw.concatenate({ { { 0 / 0, 0 } }, moving + 0.1, moving - 0.1 }))
    mw.save(at("weights.npy"), mw.arange(81):gt(40):astype("float32"))
    assert.equal(0, register("--fixed-weights", at("weights.npy")).status)
    assert.close(moving - 0.1, mw.read_registration(at("out")):to_fixed(moving), 1e-6)

    mw.save(at("few.npy"), mw.ones(39))
    assert.matches("holds 39 weights, but its points have 40 rows", register("--moving-weights", at("few.npy")).err)
    assert.matches("holds 81 weights, but its points have 40", register("--moving-weights", at("weights.npy")).err)
    assert.matches("needs landmarks", register("--landmark-weights", at("few.npy")).err)
  end)

  it("count rows as its matches do", function()
    local points, missing = clouds.outline(40), mw.full({ 1, 2 }, 0 / 0, { dtype = "float64" })
    mw.save(at("fixed.npy"), mw.concatenate({ missing, missing, points }))
    mw.save(at("moving.npy"), mw.concatenate({ missing, points + 0.1 }))
    assert.equal(0, register().status)
    local want = mw.concatenate({ mw.tensor({ -1 }), mw.arange(2, 42) })
    assert.same(want:totable(), mw.load(at("out/matches.npy")):totable())
  end)

  it("leave out a wrong landmark", function()
    local moving = clouds.outline(40)
    mw.save(at("moving.npy"), moving)
    mw.save(at("fixed.npy"), moving + 1)
    mw.save(at("from.npy"), { { 0, 0 }, { 1, 0 }, { 0, 1 } })
    mw.save(at("to.npy"), { { 1, 1 }, { 9, 9 }, { 1, 2 } })
    mw.save(at("weights.npy"), { 1, 0, 1 })
    local marks = { "--fixed-landmarks", at("to.npy"), "--moving-landmarks", at("from.npy") }
    assert.equal(0, register("--landmark-weights", at("weights.npy"), unpack(marks)).status)
    assert.near(0, mw.read_registration(at("out")).report.landmark_error, 1e-6)
  end)
end)
