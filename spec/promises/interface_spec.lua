-- A program that follows a release's user docs keeps working. interface.txt lists what those show.
local shell = require("spec.support.shell")

local function missing_from(lines, others)
  local known, missing = {}, {}
  for _, line in ipairs(lines) do
    known[line] = true
  end
  for _, line in ipairs(others) do
    missing[#missing + 1] = not known[line] and line or nil
  end
  return table.concat(missing, "\n")
end

describe("the documented interface", function()
  local current, promised = nil, {}

  lazy_setup(function()
    current = require("spec.promises.interface")
    for line in shell.read("spec/promises/interface.txt"):gmatch("[^\n]+") do
      promised[#promised + 1] = line
    end
  end)

  it("has all that was promised", function()
    local lost = missing_from(current, promised)
    assert(lost == "", "keep these, or give their upgrade step in CHANGELOG.md and take them off the list:\n" .. lost)
  end)

  it("has nothing that is not on the list", function()
    local new = missing_from(promised, current)
    assert(new == "", "the docs show these, so add them to spec/promises/interface.txt:\n" .. new)
  end)
end)
