local clouds = require("spec.support.clouds")
local mw = require("moonwarp")

describe("tps.rpm", function()
  local x = 0.2 * clouds.outline(50)
  local y = 0.2 * clouds.bent(clouds.outline(50), 0.1) + 1

  it("finds the splines both ways, and matches that sum to about 1", function()
    local f, matches, g = mw.tps.rpm(x, y:flip(0), { both = true })
    assert.close(y, f:apply(x), 0.005)
    assert.close(x, g:apply(y), 0.005)
    assert.close(mw.arange(50):flip(0), matches:argmax(1))
    assert.close(mw.ones(50), matches:sum(1), 0.05)
  end)

  it("takes flat clouds", function()
    local widths = { { 0, 0 }, { 0, 1 } }
    local f, _, g = mw.tps.rpm(mw.pad(x, widths), mw.pad(y, widths) + { 0, 0, 2 })
    assert.close(mw.pad(y, widths) + { 0, 0, 2 }, f:apply(mw.pad(x, widths)), 0.005)
    assert.is_nil(g)
  end)

  it("takes one number for a whole schedule, as a library does", function()
    local want = mw.tps.rpm(x, x ^ 2, { bend = { 0.1, 0.1 }, temperature = { 0.02, 0.02 } })
    assert.close(want.weights, mw.tps.rpm(x, x ^ 2, { bend = 0.1, temperature = 0.02 }).weights, 0)
    assert.raises("tps.rpm: rot must be", mw.tps.rpm, x, x, { rot = { 1 } })
  end)

  it("names what is wrong", function()
    assert.raises("got [50,2] and [1,3]", mw.tps.rpm, x, { { 1, 2, 3 } })
    assert.raises("1 to 5000 points", mw.tps.rpm, x, mw.zeros({ 5001, 2 }))
    assert.raises("each entry of temperature", mw.tps.rpm, x, y, { temperature = { 1, 0 } })
  end)
end)
