local shell = require("spec.support.shell")

describe("examples/fit_affine.lua", function()
  it("recovers the map to a tenth of a pixel", function()
    local result = shell.moonwarp("examples/fit_affine.lua")
    assert.same({ 0, "" }, { result.status, result.err })
    local found = {}
    for number in result.out:match("found map(.-%]%])"):gmatch("[-%d][-%d.e]*") do
      found[#found + 1] = tonumber(number)
    end
    assert.close({ 1.05, 0.3, 0.1, -0.25, 0.9, -0.12 }, found, 0.1 / 128 / 3)
  end)
end)
