local mw = require("moonwarp")

describe("a user's metric", function()
  it("may keep what it makes and what it is given", function()
    local data, kept = mw.gaussian_filter(mw.rand({ 70, 70, 1 }), 2), nil
    local function metric(fixed, warped, weight)
      kept = kept or { scale = mw.tensor(2), fixed = fixed, warped = warped, weight = weight }
      return (kept.scale * weight * (fixed - warped):square()):mean()
    end
    for _, name in ipairs({ "rigid", "deformable" }) do
      kept = nil
      local stages = { mw.image.stages[name]({ metric = metric }) }
      mw.register(mw.image.new(data), mw.image.new(mw.gaussian_filter(data, 1)), { stages = stages })
      assert.equal(2, kept.scale:item())
      assert.is_true((kept.fixed * kept.warped * kept.weight):sum():item() > 0)
    end
  end)
end)
