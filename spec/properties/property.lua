-- Seeded properties. Each round draws from a seed of its own, so it can be repeated alone.
--   PROPERTY_SEED=7      other cases
--   PROPERTY_ROUNDS=100  more of them
local mw = require("moonwarp")

local property = {}

local SEED = tonumber(os.getenv("PROPERTY_SEED") or "1")
local ROUNDS = tonumber(os.getenv("PROPERTY_ROUNDS") or "")

property.seed, property.is_quick = SEED, not ROUNDS

local function seed_of(name, round)
  local hash = 0
  for _, byte in ipairs({ ("%d %s %d"):format(SEED, name, round):byte(1, -1) }) do
    hash = (hash * 257 + byte) % (2 ^ 31 - 1)
  end
  return hash
end

local function command(name, round, file)
  local target = os.getenv("SPEC_TARGET") or "cpu"
  local text = "PROPERTY_SEED=%d PROPERTY_ROUNDS=%d ./run spec --on %s %s --filter ' %s$'"
  return text:format(SEED, round, target, file:gsub("^%./", ""), (name:gsub("%p", ".")))
end

---Gives `property(name, rounds, check)`, which makes a spec that calls `check(note)` that many times. `math.random` and
---`mw.rand` are seeded, and what `check` passes to `note` is shown if it fails.
function property.maker(it)
  local file = debug.getinfo(2, "S").short_src
  return function(name, rounds, check)
    it(name, function()
      for round = 1, ROUNDS or rounds do
        local notes = {}
        math.randomseed(seed_of(name, round))
        mw.seed(seed_of(name, round))
        local ok, problem = pcall(check, function(format, ...)
          notes[#notes + 1] = format:format(...)
        end)
        if not ok then
          notes[#notes + 1] = "To repeat it: " .. command(name, round, file)
          error(("%s\n  %s"):format(tostring(problem), table.concat(notes, "\n  ")), 0)
        end
      end
    end)
  end
end

return property
