-- assert.same does not look inside a tensor, so specs use these.
local array = require("spec.support.array")
local assert = require("luassert")
local say = require("say")

local function shape_text(value)
  return "[" .. table.concat(array.shape(value), ",") .. "]"
end

local function difference(want, got, absolute, relative)
  if shape_text(want) ~= shape_text(got) then
    return ("shape %s, want %s"):format(shape_text(got), shape_text(want))
  elseif type(want) == "cdata" and type(got) == "cdata" and (want.dtype == "bool") ~= (got.dtype == "bool") then
    return ("dtype %s, want %s"):format(got.dtype, want.dtype)
  end
  local wanted, values = array.flatten(want), array.flatten(got)
  if #wanted ~= #values then
    return ("%d numbers, want %d"):format(#values, #wanted)
  end
  local worst, worst_excess = nil, 0
  for i, x in ipairs(wanted) do
    local y = values[i]
    if y ~= x and (x == x or y == y) then
      local excess = math.abs(y - x) - absolute - relative * math.abs(x)
      excess = excess == excess and excess or math.huge
      if excess > worst_excess then
        worst, worst_excess = i, excess
      end
    end
  end
  return worst and ("at flat index %d got %.17g, want %.17g"):format(worst - 1, values[worst], wanted[worst])
end

local function register(name, problem_of)
  say:set("assertion." .. name, "%s")
  assert:register("assertion", name, function(state, arguments)
    local problem = problem_of(unpack(arguments, 1, arguments.n))
    state.failure_message = problem or "expected a difference, but found none"
    return not problem
  end, "assertion." .. name, "assertion." .. name)
end

-- assert.close(want, got, absolute = 0, relative = 0): tensors or nested lists of one shape. NaN matches NaN.
register("close", function(want, got, absolute, relative)
  return difference(want, got, absolute or 0, relative or 0)
end)

-- assert.raises(text, fn, ...): fn(...) fails with a message that holds `text`.
register("raises", function(text, fn, ...)
  local ok, message = pcall(fn, ...)
  if ok or not tostring(message):find(text, 1, true) then
    return ("want an error with '%s', got %s"):format(text, ok and "none" or "'" .. tostring(message) .. "'")
  end
end)
