local emulated = require("spec.support.emulated")
local mw = require("moonwarp")
local shell = require("spec.support.shell")
local target = require("spec.support.target")

local MB = 2 ^ 20

local ASK_FOR_CUDA = [[
  local mw = require("moonwarp")
  print(pcall(mw.zeros, { 2 }, { device = "cuda" }))
  print(mw.ones({ 2 }):sum():item())
]]

---With `environment` set, `info` and the device's error both give `reason`, and the CPU works on.
local function assert_unavailable(environment, reason)
  local info = shell.run(environment .. " " .. shell.command("info"))
  assert.equal(0, info.status)
  assert.matches("cuda +not available: " .. reason, info.out)
  local script = shell.run(environment .. " " .. shell.command("-e", ASK_FOR_CUDA))
  assert.matches("^false\t.*cuda is not available: " .. reason .. ".*\n2\n$", script.out)
end

describe("without CUDA, moonwarp names", function()
  it("a missing plug-in", function()
    assert_unavailable("MOONWARP_CUDA_PLUGIN=/nowhere/plugin.so", "no plug%-in at /nowhere/plugin.so")
  end)

  it("a plug-in that does not load", function()
    assert_unavailable("MOONWARP_CUDA_PLUGIN=./LICENSE", "the plug%-in does not load")
  end)

  it("a missing driver, or a driver that sees no card", function()
    local hidden = "MOONWARP_CUDA_PLUGIN= CUDA_VISIBLE_DEVICES=-1"
    if shell.run(hidden .. " " .. shell.command("info")).out:find("available: %a+ plug%-in") then
      return pending("nvcc has not built the plug-in for this build")
    end
    assert_unavailable(hidden, "%a+ NVIDIA driver")
  end)
end)

if target.device == "cpu" then
  return
end

describe("a CUDA device #device", function()
  it("counts its live bytes, and keeps freed ones until they are trimmed", function()
    collectgarbage()
    local before = mw.memory(target.device).live
    local block = mw.zeros({ MB }, target.options("float32"))
    assert.equal(before + 4 * MB, mw.memory(target.device).live)
    block:free()
    mw.synchronize(target.device)
    local after = mw.memory(target.device)
    assert.equal(before, after.live)
    assert.is_true(after.cached >= 4 * MB)
    mw.trim_memory()
    assert.is_true(mw.memory(target.device).cached <= after.cached)
  end)

  it("works on after running out of memory", function()
    assert.raises("out of memory on cuda", mw.zeros, { 2 ^ 42 }, target.options())
    assert.equal(6, mw.ones({ 6 }, target.options()):sum():item())
  end)

  it("refuses to mix with the CPU, and to be a card that is not there", function()
    assert.raises("cpu", mw.add, target.tensor({ 1 }), mw.tensor({ 1 }))
    assert.raises("there is no device cuda:63", mw.zeros, { 1 }, { device = "cuda:63" })
  end)
end)

if not emulated then
  return
end

describe("on emulated hardware #emulator", function()
  local function with_memory(spare_bytes, fn)
    collectgarbage()
    mw.trim_memory()
    emulated.set_memory(mw.memory("cuda").live + spare_bytes)
    local ok, problem = pcall(fn)
    emulated.set_memory(4096 * MB)
    assert(ok, problem)
  end

  it("a driver with no card is named", function()
    assert_unavailable("MOONWARP_EMULATOR_DEVICES=0", "the NVIDIA driver sees no card")
  end)

  it("garbage is collected before memory is said to have run out", function()
    with_memory(MB, function()
      local x = mw.zeros({ 2 ^ 16 }, target.options("float32")) -- a quarter of the memory
      for _ = 1, 12 do
        x = x + 1
      end
      assert.equal(12, x[7]:item())
    end)
  end)

  it("trimming empties the pool", function()
    mw.zeros({ MB }, target.options()):free()
    mw.trim_memory()
    assert.equal(0, mw.memory("cuda").cached)
  end)

  it("a kernel whose scratch memory does not fit fails cleanly", function()
    local x = mw.ones({ 40000 }, target.options("float32"))
    local live
    with_memory(8, function()
      live = mw.memory("cuda").live
      assert.raises("out of memory on cuda", mw.sum, x)
    end)
    assert.equal(live, mw.memory("cuda").live)
    assert.equal(40000, x:sum():item())
  end)

  it("ops are queued, and only reading a value waits", function()
    local x, y = target.uniform({ 8, 8 }, 0, 1), nil
    local queued = emulated.count(function()
      y = mw.matmul(x * 2, x:transpose()):exp():max(0):sum()
    end)
    assert.is_true(queued.launches >= 4)
    assert.equal(0, queued.waits)
    local reading = emulated.count(function()
      y:item()
    end)
    assert.same({ launches = 0, waits = 1 }, reading)
  end)

  it("each card has its own memory, stream and cuBLAS handle", function()
    local first = mw.tensor({ { 1, 2 }, { 3, 4 } }, { device = "cuda:0" })
    local second = first:to("cuda:1") + 1
    local a, b = mw.matmul(first, first), mw.matmul(second, second)
    assert.equal("cuda:1", b.device)
    assert.close({ { 7, 10 }, { 15, 22 } }, a)
    assert.close({ { 16, 21 }, { 28, 37 } }, b)
    assert.raises("cuda:1", mw.add, first, second)
  end)

  it("a fault makes every later call say that the process must restart", function()
    local result = shell.moonwarp(
      "-e",
      [[
      local mw = require("moonwarp")
      local x = mw.tensor({ 1, 2 }, { device = "cuda" })
      dofile("spec/support/emulated.lua").fail_next_kernel(700)
      print(pcall(x.totable, x + x))
      print(pcall(mw.zeros, { 2 }, { device = "cuda" }))
      print(mw.ones({ 2 }):sum():item())
    ]]
    )
    local fault = "false\t[^\n]*cuda has faulted %(illegal memory access%)[^\n]*until the process restarts\n"
    assert.matches("^" .. fault .. fault .. "2\n$", result.out)
    assert.equal(0, result.status)
  end)
end)
