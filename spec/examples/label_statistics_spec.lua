local shell = require("spec.support.shell")

describe("examples/label_statistics.lua", function()
  it("recovers the phantom's lesion, and the tails of a normal distribution", function()
    local run = shell.moonwarp("examples/label_statistics.lua")
    assert.equal(0, run.status, run.err)
    local lesion = {}
    for number in run.out:match("lesion([^\n]+)"):gmatch("%S+") do
      lesion[#lesion + 1] = tonumber(number)
    end
    assert.close({ 4 / 3 * math.pi * 1.2 ^ 3, 180, 20, 40, 50, 60 }, lesion, 0, 0.05)
    assert.near(0.27, tonumber(run.out:match("([%d.]+)%% of the voxels")), 0.05)
  end)
end)
