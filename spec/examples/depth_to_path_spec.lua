local shell = require("spec.support.shell")

describe("examples/depth_to_path.lua", function()
  it("brings the gripper to the rope, within its width", function()
    local result = shell.moonwarp("examples/depth_to_path.lua")
    assert.same({ 0, "" }, { result.status, result.err })
    assert.is_true(tonumber(result.out:match("within ([%d.]+) mm")) < 20, result.out)
  end)
end)
