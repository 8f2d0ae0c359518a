local array = require("spec.support.array")
local mw = require("moonwarp")
local pooling = require("spec.support.pooling")
local target = require("spec.support.target")

local OPS, LAYOUTS = { "max_pool3d", "avg_pool3d" }, { "NDHWC", "NCDHW" }

---1, 2, 3, ...
local function counting(shape, dtype)
  local count = shape[1] * shape[2] * shape[3] * shape[4] * shape[5]
  return (mw.arange(count, target.options(dtype)) + 1):reshape(shape)
end

local function options_of(window, strides, padding)
  return { window = window, strides = strides, padding = padding }
end

---Pools an NDHWC tensor by way of `layout`.
local function pool(op, x, options, layout)
  options = { window = options.window, strides = options.strides, padding = options.padding, layout = layout }
  if layout == "NCDHW" then
    return mw[op](x:transpose({ 0, 4, 1, 2, 3 }), options):transpose({ 0, 2, 3, 4, 1 })
  end
  return mw[op](x, options)
end

local function flat(tensor)
  return tensor:reshape({ -1 })
end

---Values with and without recording, which take different kernels, and the gradient.
local function check(op, x, options, layout)
  local marked = x:detach():requires_grad()
  local out = pool(op, marked, options, layout)
  local upstream = target.uniform(out.shape, -8, 8):floor():astype(x.dtype)
  local want, shape, grad = pooling.reference(op, flat(x):totable(), x.shape, options, flat(upstream):totable())
  local tolerance = op == "max_pool3d" and 0 or x.dtype == "float32" and 2e-5 or 1e-13
  assert.same(shape, out.shape)
  assert.equal(x.dtype, out.dtype)
  assert.close(want, flat(out), tolerance)
  assert.close(want, flat(pool(op, x, options, layout)), tolerance)
  assert.close(grad, flat(mw.grad(out, { marked }, upstream)[1]), tolerance)
end

---Few distinct values, so that most windows have ties.
local function with_ties(shape, dtype)
  return target.uniform(shape, -6, 6):floor():astype(dtype)
end

local function describe_case(shape, window, strides, padding)
  local words = { table.concat(shape, "x"), table.concat(window, ","), table.concat(strides, ","), padding }
  return ("%s by window %s, strides %s, %s"):format(unpack(words))
end

describe("pooling #device", function()
  local twos, threes, ones = { 2, 2, 2 }, { 3, 3, 3 }, { 1, 1, 1 }
  local corners = { 1, 3, 7, 9, 19, 21, 25, 27 }
  -- stylua: ignore
  local known = {
    { "avg_pool3d", { 1, 3, 3, 3, 3 }, twos, twos, "VALID", { 20.5, 21.5, 22.5 } },
    { "avg_pool3d", { 1, 2, 2, 4, 3 }, twos, twos, "SAME", { 20.5, 21.5, 22.5, 26.5, 27.5, 28.5 } },
    { "avg_pool3d", { 1, 5, 8, 1, 1 }, { 1, 2, 3 }, { 2, 3, 1 }, "SAME",
      { 1.5, 4.5, 7.5, 17.5, 20.5, 23.5, 33.5, 36.5, 39.5 } },
    { "max_pool3d", { 1, 3, 3, 3, 3 }, twos, twos, "VALID", { 40, 41, 42 } },
    { "max_pool3d", { 1, 2, 2, 3, 3 }, twos, twos, "SAME", { 31, 32, 33, 34, 35, 36 } },
    { "max_pool3d", { 1, 5, 8, 1, 1 }, { 1, 2, 3 }, { 2, 3, 1 }, "SAME", { 2, 5, 8, 18, 21, 24, 34, 37, 40 } },
    { "max_pool3d", { 1, 3, 3, 3, 1 }, ones, twos, "SAME", corners },
    { "avg_pool3d", { 1, 3, 3, 3, 1 }, ones, twos, "SAME", corners },
    { "max_pool3d", { 1, 7, 7, 7, 1 }, twos, threes, "VALID", { 58, 61, 79, 82, 205, 208, 226, 229 } },
    { "avg_pool3d", { 1, 7, 7, 7, 1 }, twos, threes, "VALID", { 29.5, 32.5, 50.5, 53.5, 176.5, 179.5, 197.5, 200.5 } },
    { "max_pool3d", { 1, 1, 1, 6, 1 }, ones, threes, "SAME", { 1, 4 } },
  }
  for _, case in ipairs(known) do
    local op, shape, window, strides, padding, want = unpack(case)
    it(("gives the known %s of %s"):format(op, describe_case(shape, window, strides, padding)), function()
      for _, layout in ipairs(LAYOUTS) do
        assert.close(want, flat(pool(op, counting(shape), options_of(window, strides, padding), layout)), 1e-6, 1e-6)
      end
    end)
  end

  it("takes the last cell of each window of a rising volume with 64 channels #heavy", function()
    local want = array.build({ 1, 5, 14, 14, 64 }, function(index)
      local _, d, h, w, c = unpack(index)
      return ((d * 27 + math.min(2 * h + 1, 26)) * 27 + math.min(2 * w + 1, 26)) * 64 + c + 1
    end)
    for _, layout in ipairs(LAYOUTS) do
      local options = options_of({ 1, 2, 2 }, { 1, 2, 2 }, "SAME")
      assert.close(want, pool("max_pool3d", counting({ 1, 5, 27, 27, 64 }), options, layout))
    end
  end)

  -- stylua: ignore
  local jacobians = {
    { 1, 1, "VALID", max_pool3d = { { 1, 3, 3, 3, 1 } }, avg_pool3d = { { 1, 3, 3, 3, 1 } } },
    { 2, 1, "VALID", max_pool3d = { { 1, 2, 3, 4, 2 }, { 1, 1, 2, 3, 2 } },
      avg_pool3d = { { 1, 3, 3, 3, 2 }, { 1, 2, 2, 2, 2 } } },
    { 2, 1, "VALID", max_pool3d = { { 1, 3, 2, 7, 1 }, { 1, 2, 1, 6, 1 } } },
    { 2, 2, "VALID", max_pool3d = { { 2, 2, 2, 2, 1 }, { 2, 1, 1, 1, 1 } },
      avg_pool3d = { { 2, 2, 2, 2, 2 }, { 2, 1, 1, 1, 2 } } },
    { 1, 1, "SAME", max_pool3d = { { 1, 3, 2, 4, 1 } }, avg_pool3d = { { 1, 3, 2, 4, 2 } } },
    { 2, 1, "SAME", max_pool3d = { { 1, 3, 2, 4, 1 } }, avg_pool3d = { { 1, 2, 2, 2, 1 } } },
    { 2, 2, "SAME", max_pool3d = { { 1, 5, 2, 4, 2 }, { 1, 3, 1, 2, 2 } },
      avg_pool3d = { { 1, 5, 2, 4, 1 }, { 1, 3, 1, 2, 1 } } },
    { 3, 1, "SAME", max_pool3d = { { 1, 3, 4, 2, 1 } }, avg_pool3d = { { 1, 3, 6, 2, 1 } } },
  }

  ---Every entry of the Jacobian against a central difference.
  local function check_jacobian(fn, x, out_shape)
    local out = fn(x:requires_grad())
    assert.same(out_shape, out.shape)
    local inputs, outputs = #flat(x), #flat(out)
    local differences, grads = {}, {}
    for i = 1, inputs do
      local step = mw.arange(inputs, target.options()):eq(i - 1):astype("float32"):reshape(x.shape) * 1e-2
      differences[i] = flat((fn(x:detach() + step) - fn(x:detach() - step)) / 2e-2):totable()
    end
    for j = 1, outputs do
      local upstream = mw.arange(outputs, target.options()):eq(j - 1):astype("float32"):reshape(out_shape)
      grads[j] = flat(mw.grad(out, { x }, upstream)[1]):totable()
    end
    assert.close(differences, mw.tensor(grads):transpose(), 1e-3)
  end

  for _, case in ipairs(jacobians) do
    for _, op in ipairs(OPS) do
      local shapes, options = case[op], options_of(unpack(case))
      if shapes then
        it(("has the Jacobian of %s by window %d, stride %d, %s #heavy"):format(op, unpack(case)), function()
          for _, layout in ipairs(LAYOUTS) do
            local x = op == "max_pool3d" and counting(shapes[1]) or target.uniform(shapes[1], 0, 1, "float32")
            check_jacobian(function(moved)
              return pool(op, moved, options, layout)
            end, x, shapes[2] or shapes[1])
          end
        end)
      end
    end
  end

  it("matches the reference on random shapes and windows", function()
    math.randomseed(4)
    for draw = 1, target.small_only and 16 or 150 do
      local shape = { math.random(2), math.random(7), math.random(9), math.random(40), math.random(3) ^ (draw % 4) }
      local options = options_of({}, {}, draw % 3 == 0 and "VALID" or "SAME")
      for axis = 1, 3 do
        options.window[axis] = math.random(options.padding == "SAME" and 6 or math.min(6, shape[axis + 1]))
        options.strides[axis] = math.random(math.random(5))
      end
      local x = with_ties(shape, draw % 5 < 2 and "float64" or "float32")
      for _, op in ipairs(OPS) do
        check(op, x, options, draw % 7 == 0 and "NCDHW" or "NDHWC")
      end
    end
  end)

  local special = {
    { { 1, 8, 7, 9, 2 }, { 7, 7, 7 }, { 2, 3, 1 }, "SAME" }, -- more places than a byte can number
    { { 1, 4, 8, 9, 1 }, { 4, 8, 8 }, { 1, 1, 1 }, "VALID" }, -- just as many
    { { 2, 9, 8, 11, 3 }, { 9, 8, 11 }, { 9, 8, 11 }, "VALID" },
    { { 1, 3, 4, 5, 2 }, { 1e15, 9, 1e6 }, { 1, 1e15, 2 }, "SAME" },
    { { 1, 70, 40, 45, 1 }, threes, ones, "SAME", large = true },
    { { 1, 71, 37, 50, 1 }, twos, twos, "VALID", large = true },
    { { 1, 3, 70, 40, 33 }, threes, { 1, 1, 2 }, "SAME", large = true },
    { { 1, 2, 3, 9001, 1 }, { 2, 2, 5 }, ones, "SAME", large = true },
    { { 1, 2, 3, 9001, 1 }, { 2, 3, 3 }, { 1, 2, 2 }, "SAME", large = true },
    { { 1, 4, 5, 3001, 3 }, { 1, 2, 2 }, { 3, 3, 5 }, "VALID", large = true },
    { { 1, 2, 2, 9, 5000 }, { 1, 2, 2 }, { 1, 1, 4 }, "VALID", large = true },
    { { 1, 3, 700, 10, 32 }, { 2, 3, 2 }, { 1, 1, 1 }, "SAME", large = true },
    { { 1, 3, 5, 9001, 1 }, twos, twos, "VALID", large = true },
    { { 700, 3, 3, 3, 2 }, twos, ones, "SAME", large = true },
  }
  for _, case in ipairs(special) do
    if not (case.large and target.small_only) then
      it("matches the reference on " .. describe_case(unpack(case)), function()
        for _, op in ipairs(OPS) do
          check(op, with_ties(case[1], "float32"), options_of(unpack(case, 2)))
        end
      end)
    end
  end

  it("lets a NaN win from every place of a window, and gives it the gradient", function()
    for place = 0, 26 do
      local x = counting({ 1, 3, 3, 3, 1 })
      flat(x)[place] = 0 / 0
      check("max_pool3d", x, options_of(threes, ones, "SAME"))
      check("max_pool3d", x, options_of(threes, twos, "VALID"))
    end
  end)

  it("never lets padding win, even against -inf", function()
    check("max_pool3d", counting({ 1, 3, 4, 5, 2 }) * -math.huge, options_of(threes, { 1, 2, 1 }, "SAME"))
    check("max_pool3d", counting({ 1, 3, 4, 5, 1 }) * -math.huge, options_of(threes, twos, "SAME"))
  end)

  it("keeps an infinite value or upstream within its own windows", function()
    local x = mw.zeros({ 1, 1, 1, 5, 1 }, target.options())
    flat(x)[4] = math.huge
    local out = mw.avg_pool3d(x:requires_grad(), options_of({ 1, 1, 3 }, ones, "SAME"))
    assert.close({ 0, 0, 0, math.huge, math.huge }, flat(out))
    assert.close({ 0, 0, 0, math.huge, math.huge }, flat(mw.grad(out, { x }, x:detach())[1]))
  end)

  it("gives empty results for empty input", function()
    for _, op in ipairs(OPS) do
      for _, case in ipairs({ { { 0, 4, 4, 4, 2 }, { 0, 2, 2, 2, 2 } }, { { 1, 0, 4, 4, 0 }, { 1, 0, 2, 2, 0 } } }) do
        local x = mw.zeros(case[1], target.options()):requires_grad()
        local out = mw[op](x, { window = 2, padding = "SAME" })
        assert.same(case[2], out.shape)
        assert.same(case[1], mw.grad(out, { x })[1].shape)
      end
    end
  end)

  it("refuses wrong arguments", function()
    local x = counting({ 1, 3, 3, 3, 1 })
    for _, op in ipairs(OPS) do
      assert.raises("a window of 4 does not fit axis 2 of x [1,3,3,3,1]", mw[op], x, { window = { 1, 4, 1 } })
      assert.raises("each entry of window must be a whole number of at least 1", mw[op], x, { window = 0 })
      assert.raises("each entry of strides must be", mw[op], x, { window = 1, strides = { 1, 0, 1 } })
      assert.raises("window must be a list of 3", mw[op], x, {})
      assert.raises("unknown padding", mw[op], x, { window = 1, padding = "FULL" })
      assert.raises("unknown layout", mw[op], x, { window = 1, layout = "NHWC" })
      assert.raises("x must be [N, D, H, W, C], got [3,3,3,1]", mw[op], x[0], { window = 1 })
      assert.raises("x must be float32 or float64", mw[op], x:astype("int32"), { window = 1 })
    end
  end)
end)

describe("pooling a volume large enough to be streamed #device", function()
  if target.device ~= "cpu" then
    return
  end

  it("gives what its items give alone, on any number of threads", function()
    local threads = mw.threads()
    for _, op in ipairs(OPS) do
      for _, case in ipairs({ { 1, 67, 7 }, { 2, 67, 7 }, { 1, 30, 16 } }) do
        local strides, x = case[1], with_ties({ 8, 21, 31, case[2], case[3] }, "float32") / 7
        local function value_and_grad(volume)
          local out = mw[op](volume:requires_grad(), { window = 3, strides = strides, padding = "SAME" })
          return out, mw.grad(out, { volume }, out)[1]
        end
        mw.set_threads(5)
        local out, grad = value_and_grad(x:detach())
        mw.set_threads(1)
        for item = 0, 7 do
          local item_out, item_grad = value_and_grad(x:detach():slice(0, item, item + 1))
          assert.is_true(item_out[0]:eq(out[item]):all():item() and item_grad[0]:eq(grad[item]):all():item())
        end
        mw.set_threads(threads)
      end
    end
  end)
end)
