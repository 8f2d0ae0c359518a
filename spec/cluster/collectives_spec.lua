-- Holds for a job of any size: job_mpi.lua runs this file on every rank of real ones.
local mw = require("moonwarp")
local target = require("spec.support.target")
local types = require("spec.support.types")

local cluster = mw.cluster
local rank, size = cluster.rank, cluster.size

---What `owner` sends: small whole numbers, in a view that is not contiguous.
local function sample(owner, rows, dtype)
  local values = (mw.arange(3 * rows) * (owner + 1) % 5):reshape({ 3, rows }):astype(dtype)
  return values:to(target.device):transpose()
end

local function assert_same_tensor(want, got)
  assert.same({ want.dtype, want.device }, { got.dtype, got.device })
  assert.close(want, got)
end

describe("a cluster #device", function()
  it("broadcasts every type from every rank", function()
    for i, dtype in ipairs(types.all) do
      local root = i % size
      local got = cluster.broadcast(rank == root and sample(root, 4, dtype) or nil, { root = root })
      assert_same_tensor(sample(root, 4, dtype), got)
    end
    assert.equal(0.1, cluster.broadcast(0.1 + rank):item())
  end)

  it("gathers tensors of unequal lengths and types, empty ones too", function()
    for i in ipairs(types.all) do
      local function piece(owner)
        return sample(owner, (i + owner) % 3 * 7, types.all[(i + owner) % #types.all + 1])
      end
      local root = i % 2 == 0 and size - 1 or nil
      local list = cluster.gather(piece(rank), { root = root })
      assert.equal((root or rank) == rank and size or nil, list and #list)
      for place, got in ipairs(list or {}) do
        assert_same_tensor(piece(place - 1), got)
      end
    end
  end)

  it("reduces in the tensors' own type", function()
    for _, dtype in ipairs(types.all) do
      for _, reduction in ipairs(dtype:find("complex") and { "sum" } or { "sum", "prod", "min", "max" }) do
        local all = {}
        for owner = 0, size - 1 do
          all[owner + 1] = sample(owner, 4, dtype)
        end
        local want = mw[reduction](mw.stack(all), 0):astype(dtype)
        assert_same_tensor(want, cluster.all_reduce(all[rank + 1], { reduction = reduction }))
      end
    end
  end)

  it("adds in a fixed order, and gives every rank the same bits", function()
    local terms, want = { 1e8, 1, -1e8 }, { 1e8, 1e8, 0 } -- in float32, 1e8 + 1 is 1e8
    for _, length in ipairs({ 1, 20001 }) do
      local sum = cluster.all_reduce(mw.full(length, terms[rank + 1], target.options()))
      assert.same({ want[size], want[size] }, { sum:min():item(), sum:max():item() })
    end
  end)

  it("gives untracked copies", function()
    local x = target.tensor({ 1, 2 }):requires_grad()
    for _, got in ipairs({ cluster.broadcast(x), cluster.all_reduce(x), cluster.gather(x)[rank + 1] }) do
      assert.is_false(got:is_tracked())
      got[0] = 9
    end
    assert.close({ 1, 2 }, x)
  end)

  it("carries Lua values", function()
    local values = require("moonwarp.cluster.values")
    local list = values.gather({ name = "a\0" .. rank, tensor = sample(rank, 2, "int16"), { 1 / 3, false } })
    assert.same({ "a\0" .. size - 1, { 1 / 3, false } }, { list[size].name, list[size][1] })
    assert_same_tensor(sample(size - 1, 2, "int16"), values.to(list, target.device)[size].tensor)
    assert.equal(size - 1, values.broadcast(rank, size - 1))
  end)

  it("refuses bad arguments, and goes on", function()
    assert.raises("root must be a whole number from 0 to " .. size - 1, cluster.broadcast, 1, { root = size })
    assert.raises('did you mean "max"', cluster.all_reduce, 1, { reduction = "maxi" })
    assert.raises("have no minimum", cluster.all_reduce, sample(0, 1, "complex64"), { reduction = "min" })
    assert.raises("cluster.gather: x", cluster.gather, "text")
    cluster.barrier()
  end)
end)
