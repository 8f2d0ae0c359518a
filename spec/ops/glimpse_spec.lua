local array = require("spec.support.array")
local mw = require("moonwarp")
local reference = require("spec.support.glimpse_reference")
local target = require("spec.support.target")

local CORNER = { centered = false, normalized = false, noise = "zero" }

local function check(images, size, offsets, options)
  local out = mw.extract_glimpse(images:requires_grad(), size, offsets, options)
  local upstream = target.uniform(out.shape, -1, 1, images.dtype)
  local want, grad = reference(images, size, offsets, options, upstream)
  assert.equal(images.dtype, out.dtype)
  assert.close(want, out)
  assert.close(grad, mw.grad(out, { images }, upstream)[1])
end

---The least and greatest of a list, its mean and its standard deviation.
local function statistics(values)
  local least, greatest, sum, squares = math.huge, -math.huge, 0, 0
  for _, value in ipairs(values) do
    least, greatest = math.min(least, value), math.max(greatest, value)
    sum, squares = sum + value, squares + value ^ 2
  end
  return { least, greatest, sum / #values, math.sqrt(squares / #values - (sum / #values) ^ 2) }
end

describe("extract_glimpse #device", function()
  local numbers = mw.arange(25, target.options()):reshape({ 1, 5, 5, 1 })

  it("cuts from a corner", function()
    local options = { centered = false, normalized = false }
    local first = mw.extract_glimpse(numbers, { 3, 3 }, { { 0, 0 } }, options)
    assert.close({ { 0, 1, 2 }, { 5, 6, 7 }, { 10, 11, 12 } }, first:reshape({ 3, 3 }))
    local lower = mw.extract_glimpse(numbers, { 3, 3 }, { { 1, 0 } }, options)
    assert.close({ { 5, 6, 7 }, { 10, 11, 12 }, { 15, 16, 17 } }, lower:reshape({ 3, 3 }))
  end)

  local placed = {
    { { 0, 0 }, { 20, 21, 22 }, { 29, 30, 31, 32, 33 } },
    { { -1, -1 }, { false, 1, 2 }, { false, false, 1, 2, 3 } },
    { { 0.3, -0.7 }, { 26, 27, 28 }, { 7, 8, 9, 10, 11 } },
    { { 1, 1 }, { 40, 41, false }, { 59, 60, 61, false, false } },
  }
  for _, case in ipairs(placed) do
    local offset, rows, columns = unpack(case)
    it(("centres a glimpse on (%g, %g)"):format(unpack(offset)), function()
      local images = target.tensor(array.build({ 2, 41, 61, 1 }, function(index)
        return index[index[1] + 2] + 1
      end))
      local out = mw.extract_glimpse(images, { 3, 5 }, { offset, offset }):reshape({ 2, 3, 5 }):totable()
      for i, row in ipairs(rows) do
        for j, column in ipairs(columns) do
          if row and column then
            assert.same({ row, column }, { out[1][i][j], out[2][i][j] })
          else
            assert.is_true(out[1][i][j] >= 1 and out[1][i][j] <= 41 and out[2][i][j] >= 1 and out[2][i][j] <= 61)
          end
        end
      end
    end)
  end

  it("rounds each step to float32, and then toward zero", function()
    local ten = mw.arange(10, target.options("float64")):reshape({ 1, 1, 10, 1 }) + 1
    local offsets = target.tensor({ { 0, mw.tensor(0.7):item() } }, "float64")
    assert.equal(8, mw.extract_glimpse(ten, { 1, 1 }, offsets, { centered = false }):item())
    assert.equal(1, mw.extract_glimpse(ten, { 1, 1 }, { { -0.9, -0.9 } }, CORNER):item())
  end)

  it("matches the reference, with its gradient, under all four conventions", function()
    for convention = 0, 3 do
      local options = { centered = convention % 2 == 1, normalized = convention >= 2, noise = "zero" }
      local reach = options.normalized and 1.5 or 14
      for dtype, size in pairs({ float32 = { 4, 7 }, float64 = { 12, 15 } }) do
        check(
          target.uniform({ 9, 9, 11, 3 }, 1, 2, dtype),
          size,
          target.uniform({ 9, 2 }, -reach, reach, "float32"),
          options
        )
      end
    end
  end)

  it("matches the reference where chunks split an image", function()
    local side = target.small_only and 30 or 170
    local options = { centered = true, normalized = true, noise = "zero" }
    check(
      target.uniform({ 3, side, side, 3 }, 1, 2),
      { side - 9, side + 2 },
      target.uniform({ 3, 2 }, -1, 1, "float32"),
      options
    )
  end)

  it("reads a broadcast, a reversed and a transposed batch", function()
    local images, offsets = target.uniform({ 3, 6, 6, 2 }, 1, 2), target.uniform({ 3, 2 }, -2, 5, "float32")
    for _, view in ipairs({ images[1]:broadcast_to(images.shape), images:flip(0), images:transpose({ 0, 2, 1, 3 }) }) do
      check(view, { 3, 4 }, offsets, CORNER)
    end
  end)

  it("takes huge and infinite offsets as outside", function()
    for _, far in ipairs({ 2 ^ 31, -2 ^ 63, 1e38, math.huge, -math.huge }) do
      check(numbers + 1, { 2, 2 }, target.tensor({ { far, 0 } }), CORNER)
      check(
        numbers + 1,
        { 2, 2 },
        target.tensor({ { 0, far } }),
        { centered = true, normalized = true, noise = "zero" }
      )
    end
  end)

  it("draws uniform noise between the extremes of each image", function()
    local images = target.uniform({ 2, 9, 9, 2 }, 0, 1, "float32") * target.tensor({ 1, 50 }):reshape({ 2, 1, 1, 1 })
    images = images + target.tensor({ 3, 4 })
    local noise = mw.extract_glimpse(images, { 40, 40 }, { { 9, 9 }, { -9, 0 } })
    for item = 0, 1 do
      local least, greatest = unpack(statistics(array.flatten(images[item])))
      local drawn, range = statistics(array.flatten(noise[item]:select(2, 0))), greatest - least
      assert.is_true(drawn[1] >= least and drawn[2] <= greatest)
      assert.close({ least, greatest, least + range / 2, range / math.sqrt(12) }, drawn, 0.04 * range)
    end
  end)

  it("draws Gaussian noise like each channel, clipped to it", function()
    local bell = mw.randn({ 1, 30, 31, 1 }, target.options("float64"))
    local flat = target.uniform({ 1, 30, 31, 1 }, 0, 1)
    local images = mw.concatenate({ bell * 3 + 1000, bell * 0 - 2, flat }, 3)
    local noise = mw.extract_glimpse(images, { 50, 50 }, { { 9, 9 } }, { noise = "gaussian" })
    local function both(channel)
      return statistics(array.flatten(images:select(3, channel))), statistics(array.flatten(noise:select(3, channel)))
    end
    local want, drawn = both(0)
    assert.close({ want[3], want[4] }, { drawn[3], drawn[4] }, 0.3)
    assert.same({ -2, -2, -2, 0 }, (select(2, both(1))))
    want, drawn = both(2)
    assert.same({ want[1], want[2] }, { drawn[1], drawn[2] })
  end)

  it("puts noise only outside, the same for one seed on every device, and leaves NaN out of its range", function()
    local images = numbers:clone()
    images[0][4][4] = 0 / 0
    for _, noise in ipairs({ "uniform", "gaussian" }) do
      local function seeded(from)
        mw.seed(7)
        return mw.extract_glimpse(
          from,
          { 3, 3 },
          { { -1, -1 } },
          { centered = false, normalized = false, noise = noise }
        )
      end
      local out = seeded(images)
      assert.close({ { 0, 1 }, { 5, 6 } }, out:reshape({ 3, 3 }):slice(0, 1, 3):slice(1, 1, 3))
      assert.close(seeded(images:to("cpu")), out, 1e-5)
      assert.is_true(out:min():item() >= 0 and out:max():item() <= 23 and out[0][0]:max():item() > 0)
    end
  end)

  it("takes empty images and sizes", function()
    local none = mw.zeros({ 0, 4, 3, 0 }, target.options())
    assert.same({ 0, 1, 1, 0 }, mw.extract_glimpse(none, { 1, 1 }, mw.zeros({ 0, 2 }, target.options())).shape)
    assert.close(
      { { { { 0 } } } },
      mw.extract_glimpse(mw.zeros({ 1, 0, 3, 1 }, target.options()), { 1, 1 }, { { 0, 0 } })
    )
    local marked = numbers:clone():requires_grad()
    local out = mw.extract_glimpse(marked, { 0, 2 }, { { 0, 0 } })
    assert.same({ 1, 0, 2, 1 }, out.shape)
    assert.close(numbers * 0, mw.grad(out, { marked })[1])
  end)

  it("refuses wrong arguments", function()
    local function refused(text, ...)
      assert.raises(text, mw.extract_glimpse, ...)
    end
    refused("offsets[0,1] is NaN", numbers, { 1, 1 }, { { 0, 0 / 0 } })
    refused("size must be a whole number of at least 0", numbers, { 1, -1 }, { { 0, 0 } })
    refused("size must be a list of 2", numbers, 3, { { 0, 0 } })
    refused("offsets must be [1,2] to match images [1,5,5,1], got [2]", numbers, { 1, 1 }, { 0, 0 })
    refused("images must be [B, H, W, C]", numbers[0], { 1, 1 }, { { 0, 0 } })
    refused("images must be float32 or float64", numbers:astype("uint8"), { 1, 1 }, { { 0, 0 } })
    refused("unknown noise", numbers, { 1, 1 }, { { 0, 0 } }, { noise = "pink" })
    refused("centered must be true or false", numbers, { 1, 1 }, { { 0, 0 } }, { centered = 1 })
  end)
end)

describe("extract_glimpse", function()
  it("does not depend on the number of threads", function()
    local images, offsets = mw.rand({ 12, 70, 70, 3 }), mw.rand({ 12, 2 }) * 2 - 1
    target.same_on_any_threads(function()
      mw.seed(1)
      return mw.extract_glimpse(images, { 50, 50 }, offsets, { noise = "gaussian" })
    end)
  end)

  it("streams a large result", function()
    local images = mw.rand({ 3, 500, 501, 3 })
    local out = mw.extract_glimpse(images, { 499, 503 }, { { 2, -1 }, { 2, -1 }, { 2, -1 } }, CORNER)
    local inside = out:slice(1, 0, 498):slice(2, 1, 502)
    assert.is_true(inside:eq(images:slice(1, 2, 500)):all():item())
    inside:assign(0)
    assert.is_true(out:eq(0):all():item())
  end)
end)
