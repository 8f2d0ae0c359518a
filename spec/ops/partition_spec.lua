local array = require("spec.support.array")
local mw = require("moonwarp")
local target = require("spec.support.target")

local function ids_of(values, dtype)
  return target.tensor(values, dtype or "int32")
end

local function random_ids(shape, n, dtype)
  return target.uniform(shape, 0, n):astype(dtype or "int32")
end

local function counting(shape, dtype)
  local zeros = mw.zeros(shape, target.options(dtype))
  return mw.arange(zeros:reshape({ -1 }):size(0), target.options(dtype)):reshape(shape)
end

---The leaves of nested lists at depth `rank`, in row-major order.
local function slices_of(nested, rank, into)
  into = into or {}
  if rank == 0 then
    into[#into + 1] = nested
  end
  for _, item in ipairs(rank > 0 and nested or {}) do
    slices_of(item, rank - 1, into)
  end
  return into
end

local function reference_partition(data, ids, n)
  local parts = array.build({ n }, function()
    return {}
  end)
  local flat_ids = array.flatten(ids)
  for i, slice in ipairs(slices_of(data:totable(), ids.rank)) do
    table.insert(parts[flat_ids[i] + 1], slice)
  end
  return parts
end

local function assert_parts(want, got)
  assert.equal(#want, #got)
  for k, part in ipairs(want) do
    if #part == 0 then
      assert.equal(0, got[k]:size(0))
    else
      assert.close(part, got[k])
    end
  end
end

local function shapes_of(parts)
  local shapes = {}
  for k, part in ipairs(parts) do
    shapes[k] = part.shape
  end
  return shapes
end

---Checks the parts, and that an upstream of 7 times each part gives 7 times the data.
local function check_partition(data, ids, n)
  local parts, upstream = mw.dynamic_partition(data:requires_grad(), ids, n), {}
  assert_parts(reference_partition(data, ids, n), parts)
  for k, part in ipairs(parts) do
    upstream[k] = 7 * part
  end
  local grads = mw.grad(parts, { data, ids }, upstream)
  assert.close(7 * data, grads[1])
  assert.is_false(grads[2])
end

describe("dynamic_partition #device", function()
  it("deals numbers", function()
    local parts = mw.dynamic_partition(target.tensor({ 0, 13, 2, 39, 4, 17 }), ids_of({ 0, 0, 2, 3, 2, 1 }), 4)
    assert_parts({ { 0, 13 }, { 17 }, { 2, 4 }, { 39 } }, parts)
  end)

  it("deals rows", function()
    assert_parts({
      { { 0, 1, 2 }, { 3, 4, 5 } },
      { { 15, 16, 17 } },
      { { 6, 7, 8 }, { 12, 13, 14 } },
      { { 9, 10, 11 } },
    }, mw.dynamic_partition(counting({ 6, 3 }), { 0, 0, 2, 3, 2, 1 }, 4))
  end)

  it("parts the even numbers from the odd #heavy", function()
    local parts = mw.dynamic_partition(counting({ 100000 }), counting({ 100000 }, "int32") % 2, 2)
    for k = 0, 1 do
      local want = array.build({ 50000 }, function(index)
        return 2 * index[1] + k
      end)
      assert.close(want, parts[k + 1])
    end
  end)

  it("deals 100000 rows into 97 parts #heavy", function()
    local width = target.small_only and 2 or 100
    local rows, numbers = counting({ 100000, 1 }), counting({ 100000 }, "int64")
    local ids = numbers * numbers % 97
    local parts = mw.dynamic_partition(rows:broadcast_to({ 100000, width }), ids, 97)
    local empty = 0
    for k, want in ipairs(reference_partition(rows:reshape({ -1 }), ids, 97)) do
      assert.same({ #want, width }, parts[k].shape)
      if #want == 0 then
        empty = empty + 1
      else
        assert.close(want, parts[k]:to("cpu"):min(1))
        assert.close(want, parts[k]:to("cpu"):max(1))
      end
    end
    assert.same({ 48, 1031, 2061, 2062 }, { empty, #parts[1], #parts[2], #parts[3] })
  end)

  it("deals complex numbers", function()
    local z = { { re = 1, im = 2 }, { re = 3, im = 4 }, { re = 5, im = 6 }, { re = 7, im = 8 } }
    for _, dtype in ipairs({ "complex64", "complex128" }) do
      local parts = mw.dynamic_partition(target.tensor(z, dtype), { 1, 0, 1, 0 }, 2)
      assert.equal(dtype, parts[1].dtype)
      assert_parts({ { z[2], z[4] }, { z[1], z[3] } }, parts)
    end
  end)

  it("leaves unnamed parts empty", function()
    assert_parts({ {}, { 1, 3 }, {}, { 2, 4 } }, mw.dynamic_partition(target.tensor({ 1, 2, 3, 4 }), { 1, 3, 1, 3 }, 4))
  end)

  it("takes empty data", function()
    local parts = mw.dynamic_partition(mw.zeros({ 2, 0 }, target.options()), { 0, 1 }, 3)
    assert.same({ { 1, 0 }, { 1, 0 }, { 0, 0 } }, shapes_of(parts))
    assert.same({ { 0 }, { 0 } }, shapes_of(mw.dynamic_partition(mw.zeros({ 0 }, target.options()), {}, 2)))
  end)

  it("makes all of the data one slice for a scalar id", function()
    local parts = mw.dynamic_partition(counting({ 5, 2 }), 1, 3)
    assert.same({ { 0, 5, 2 }, { 1, 5, 2 }, { 0, 5, 2 } }, shapes_of(parts))
    assert.close(counting({ 1, 5, 2 }), parts[2])
  end)

  it("matches the reference, with its gradient, for ids and tails of several ranks", function()
    for n = 2, 3 do
      for _, leading in ipairs({ { 4 }, { 4, 5 }, { 4, 5, 2 } }) do
        for _, tail in ipairs({ {}, { 6 }, { 6, 7 } }) do
          check_partition(target.uniform(array.flatten({ leading, tail }), -1, 1), random_ids(leading, n), n)
        end
      end
    end
  end)

  it("keeps the order across runs, for few and many parts", function()
    for _, case in ipairs({ { 1, 2 }, { 1, 5 }, { 2, 2 }, { 3, 9 }, { 1, 700 }, { 37, 3 }, { 300, 4 }, { 3000, 2 } }) do
      local width, n = case[1], case[2]
      local count = math.floor((target.small_only and 9001 or 300001) / (width + 1))
      check_partition(target.uniform({ count, width }, -1, 1, "float32"), random_ids({ count }, n), n)
    end
  end)

  it("takes ids that are nearly all the same", function()
    local ids = target.uniform({ 5000 }, 0, 1.002):astype("int32")
    check_partition(target.uniform({ 5000 }, -1, 1, "float32"), ids, 3)
  end)

  it("copies every type, by ids of every integer type", function()
    for _, dtype in ipairs({ "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64" }) do
      for _, width in ipairs({ 1, 3, 7 }) do
        local data, ids = random_ids({ 600, width }, 100, dtype), random_ids({ 600 }, 2, dtype)
        assert_parts(reference_partition(data, ids, 2), mw.dynamic_partition(data, ids, 2))
      end
    end
    local flags = target.tensor({ true, false, true }, "bool")
    assert_parts({ { false }, { true, true } }, mw.dynamic_partition(flags, { 1, 0, 1 }, 2))
  end)

  it("reads views, and gives zeros for the parts that a gradient does not use", function()
    check_partition(target.uniform({ 5, 4 }, -1, 1):transpose(), random_ids({ 5, 4 }, 3):transpose(), 3)
    local data = counting({ 3 }):requires_grad()
    assert.close({ 1, 0, 1 }, mw.grad(mw.dynamic_partition(data, { 1, 0, 1 }, 2)[2]:sum(), { data })[1])
  end)

  it("names the first id that is out of range", function()
    local function refused(text, shape, dtype, ids, n)
      assert.raises(text, mw.dynamic_partition, mw.zeros(shape, target.options(dtype)), ids, n)
    end
    refused("partitions[2] = 99 is not in [0, 4)", { 5, 3 }, "int32", ids_of({ 0, 2, 99, 2, 2 }), 4)
    refused("partitions = 17 is not in [0, 7)", { 5 }, "float64", ids_of(17), 7)
    refused("partitions[1] = -1 is not in [0, 2)", { 3, 0 }, "float32", ids_of({ 0, -1, 5 }, "int8"), 2)
    refused("partitions[0] = 4294967296 is not in [0, 2)", { 1 }, "float32", { 2 ^ 32 }, 2)
    refused("partitions[0] = 9223372036854775808 is not", { 1 }, "float32", ids_of({ 2 ^ 63 }, "uint64"), 2)
    for place = 0, 5 do
      local ids = ids_of({ { 0, 0, 0 }, { 0, 0, 0 } })
      local i, j = math.floor(place / 3), place % 3
      ids[i][j] = 17
      refused(("partitions[%d,%d] = 17 is not in [0, 7)"):format(i, j), { 2, 3, 5 }, "float64", ids, 7)
    end
    local count = target.small_only and 9000 or 300000
    local many = mw.zeros({ count }, target.options("int32"))
    many[count - 1], many[count / 2], many[count / 2 + 1] = 5, 3, 4
    refused(("partitions[%d] = 3 is not"):format(count / 2), { count }, "float32", many, 2)
  end)

  it("refuses wrong arguments", function()
    local data = mw.zeros({ 3, 1 }, target.options("int32"))
    local text = "data.shape must start with partitions.shape, got data.shape = [3,1], partitions.shape = [2,1]"
    assert.raises(text, mw.dynamic_partition, data, ids_of({ { 0 }, { 0 } }), 4)
    assert.raises("ids must be of an integer type", mw.dynamic_partition, data, target.tensor({ 0, 0, 0 }), 1)
    assert.raises("n must be a whole number", mw.dynamic_partition, data, { 0, 0, 0 }, 0)
  end)
end)

describe("dynamic_stitch #device", function()
  it("lets the last slice win a row, and clears the rows that none names", function()
    local first, second = target.tensor({ 1, 2, 3 }):requires_grad(), target.tensor({ { 4 }, { 5 } }):requires_grad()
    local merged = mw.dynamic_stitch({ { 4, 0, 4 }, { { 0 }, { 2 } } }, { first, second })
    assert.close({ 4, 0, 5, 0, 3 }, merged)
    local grads = mw.grad(merged, { first, second }, { 10, 20, 30, 40, 50 })
    assert.close({ 0, 0, 50 }, grads[1])
    assert.close({ { 10 }, { 30 } }, grads[2])
  end)

  it("lets a slice without a gradient take the row of one that has", function()
    local data = target.tensor({ 1, 2 }):requires_grad()
    assert.close({ 1, 0 }, mw.grad(mw.dynamic_stitch({ { 0, 1 }, 1 }, { data, 9 }), { data })[1])
  end)

  it("matches the reference, with its gradient, across bands and blocks", function()
    for _, width in ipairs({ 1, 3, 50 }) do
      local rows = math.floor((target.small_only and 3000 or 70000) / width)
      local indices = { random_ids({ rows }, rows), random_ids({ 7, 3 }, rows, "uint32"), ids_of({ rows }, "int64") }
      local data, upstream = {}, target.uniform({ rows + 1, width }, -1, 1)
      local zeros = mw.zeros({ width }):totable()
      local want, want_grads, winners, up = mw.zeros(upstream.shape):totable(), {}, {}, upstream:totable()
      for m, index in ipairs(indices) do
        data[m], want_grads[m] = target.uniform(array.flatten({ index.shape, width }), -1, 1):requires_grad(), {}
        local slices = slices_of(data[m]:totable(), index.rank)
        for i, row in ipairs(array.flatten(index)) do
          want[row + 1], winners[row + 1], want_grads[m][i] = slices[i], { m, i }, zeros
        end
      end
      for row, winner in pairs(winners) do
        want_grads[winner[1]][winner[2]] = up[row]
      end

      local merged = mw.dynamic_stitch(indices, data)
      assert.close(want, merged)
      for m, grad in ipairs(mw.grad(merged, data, upstream)) do
        assert.close(want_grads[m], grad:reshape({ -1, width }))
      end
    end
  end)

  it("undoes a partition of any type", function()
    for _, dtype in ipairs({ "bool", "uint8", "int16", "int64", "float32", "complex128" }) do
      local data, ids = random_ids({ 50, 3 }, 4):astype(dtype), random_ids({ 50 }, 4)
      local places = mw.dynamic_partition(counting({ 50 }, "int32"), ids, 5)
      assert.close(data, mw.dynamic_stitch(places, mw.dynamic_partition(data, ids, 5)))
    end
  end)

  it("takes empty pairs", function()
    local none = mw.zeros({ 0, 4 }, target.options()):requires_grad()
    local merged = mw.dynamic_stitch({ {} }, { none })
    assert.same({ 0, 4 }, merged.shape)
    assert.same({ 0, 4 }, mw.grad(merged, { none })[1].shape)
    assert.same({ 6, 0 }, mw.dynamic_stitch({ { 5 } }, { mw.zeros({ 1, 0 }, target.options()) }).shape)
  end)

  it("refuses wrong arguments", function()
    local pair = target.tensor({ 1, 2 })
    assert.raises("index[1] = -3 in pair 2 is negative", mw.dynamic_stitch, { { 0, 1 }, { 0, -3 } }, { pair, pair })
    assert.raises("is too large", mw.dynamic_stitch, { ids_of({ 0, 2 ^ 63 }, "uint64") }, { pair })
    assert.raises("lists of one length, got 2 and 1", mw.dynamic_stitch, { 0, 1 }, { pair })
    assert.raises("at least 1 pair", mw.dynamic_stitch, {}, {})
    assert.raises("data.shape = [2], index.shape = [3] in pair 1", mw.dynamic_stitch, { { 0, 1, 2 } }, { pair })
    assert.raises("all slices must have one shape", mw.dynamic_stitch, { { 0, 1 }, 2 }, { pair, pair })
    assert.raises("float32 in pair 1 and int8 in pair 2", mw.dynamic_stitch, { 0, 1 }, { pair, pair:astype("int8") })
  end)
end)

describe("dynamic_partition of enough data to be streamed #device", function()
  for _, case in ipairs(target.device == "cpu" and { { 1, 2 }, { 2, 2 }, { 17, 5 }, { 101, 97 } } or {}) do
    local width, n = unpack(case)
    it(("deals slices of %d into %d parts"):format(width, n), function()
      local count = math.ceil(2.2e6 / width)
      local data, ids = counting({ count, width }), random_ids({ count }, n)
      for k, part in ipairs(mw.dynamic_partition(data, ids, n)) do
        assert.is_true(part:eq(data[ids:eq(k - 1)]):all():item())
      end
    end)
  end
end)

describe("dynamic_partition and dynamic_stitch", function()
  it("do not depend on the number of threads", function()
    local data, ids = mw.rand({ 200000 }), (mw.rand({ 200000 }) * 3):astype("int32")
    local rows = (mw.rand({ 200000 }) * 100000):astype("int32")
    target.same_on_any_threads(function()
      return mw.dynamic_stitch(mw.dynamic_partition(rows, ids, 3), mw.dynamic_partition(data, ids, 3))
    end)
  end)
end)
