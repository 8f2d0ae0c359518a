-- Whatever a caller passes, the answer is a result or a clear error: never a crash, a hang or a huge allocation.
-- With PROPERTY_ROUNDS set, no value is left out. PROPERTY_ONLY=pattern keeps to the functions whose names match.
local isolated = require("spec.properties.isolated")

local function check(script, least_calls)
  local faults, calls = isolated.faults(script)
  if #faults > 0 then
    local shown = table.concat(faults, "\n  ", 1, math.min(#faults, 30))
    local command = "PROPERTY_ROUNDS=1 PROPERTY_ONLY=FUNCTION ./run spec spec/properties/arguments_spec.lua"
    error(("%d faults, such as:\n  %s\n  To repeat one: %s"):format(#faults, shown, command), 0)
  end
  assert.is_true(calls > (os.getenv("PROPERTY_ONLY") and 0 or least_calls))
end

describe("a bad value in any argument or option #unsanitized", function()
  it("of any Lua function or method gives a result, or an error that names it at the user's line", function()
    check("spec/properties/bad_calls.lua", 5000)
  end)

  it("of any C function gives a result, or a status and a message", function()
    check("spec/properties/bad_c_calls.lua", 2000)
  end)
end)
