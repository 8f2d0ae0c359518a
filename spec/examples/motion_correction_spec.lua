local cohorts = require("spec.support.cohorts")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

describe("examples/motion_correction.lua", function()
  it("recovers known motion, and takes it out of the series", function()
    local folder = shell.folder()
    finally(function()
      shell.remove(folder)
    end)
    local motion = {
      { 1, -2, 0.5, 0.04, 0, -0.02 },
      { -0.5, 0.25, 3, -0.01, 0.06, 0.03 },
      { 0, 0, 0, 0, 0, 0 },
      { 0.1, 0.2, -0.1, 0.005, -0.004, 0.002 },
    }
    local series = cohorts.series(motion)
    mw.image.write(folder .. "/bold.nii", series)
    local run = shell.moonwarp("examples/motion_correction.lua", folder .. "/bold.nii", folder .. "/out")
    assert.same({ 0, "" }, { run.status, run.err })

    local header, body = shell.read(folder .. "/out/motion.tsv"):match("^([^\n]*)(.*)")
    assert.equal("trans_x\ttrans_y\ttrans_z\trot_x\trot_y\trot_z\tframewise_displacement", header)
    local numbers = {}
    for number in body:gmatch("%S+") do
      numbers[#numbers + 1] = tonumber(number)
    end
    local found, want = mw.tensor(numbers):reshape({ 4, 7 }), mw.tensor(motion)
    assert.close(want:slice(1, 0, 3), found:slice(1, 0, 3), 0.06) -- a fiftieth of a voxel
    assert.close(want:slice(1, 3, 6), found:slice(1, 3, 6), 0.003)
    assert.close({ 0, 6.25 + 50 * 0.16, 3.75 + 50 * 0.1, 0.4 + 50 * 0.011 }, found:select(1, 6), 0.25)

    local corrected = mw.image.read(folder .. "/out/corrected.nii.gz")
    assert.equal(2, corrected.time_step)
    assert.is_true(corrected.data:var(0):mean():item() < series.data:var(0):mean():item() / 10)
  end)
end)
