local each = require("moonwarp.each")

describe("each", function()
  it("visits every key of nested loops, however they are compiled", function()
    local function leave_the_trace(...)
      for _ = 1, 100 do
      end
      return ...
    end
    local inner = { 10, 20, 30, 40 }
    local outer, visits = { north = inner, east = inner, south = inner, west = inner }, 0
    for _ = 1, 50000 do
      leave_the_trace()
      for _, list in each(outer) do
        for _ in each(list) do
          visits = visits + 1
        end
      end
    end
    assert.equal(16 * 50000, visits)
  end)
end)
