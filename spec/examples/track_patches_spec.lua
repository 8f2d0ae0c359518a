local shell = require("spec.support.shell")

describe("examples/track_patches.lua", function()
  it("follows every patch exactly while the camera moves", function()
    local run = shell.moonwarp("examples/track_patches.lua")
    assert.equal(0, run.status, run.err)
    local frames, travelled = 0, 0
    for rows, columns, worst in run.out:gmatch("moved by %((.-),(.-)%), worst error (%S+)") do
      assert.equal(0, tonumber(worst))
      frames, travelled = frames + 1, travelled + math.abs(tonumber(rows)) + math.abs(tonumber(columns))
    end
    assert.equal(9, frames)
    assert.is_true(travelled > 9)
  end)
end)
