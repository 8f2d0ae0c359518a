local mpirun = require("spec.support.mpirun")
local shell = require("spec.support.shell")

local function succeeds(result)
  assert(result.status == 0, ("status %d\n%s%s"):format(result.status, result.out, result.err))
  return result.out
end

local function sorted_lines(text)
  local lines = {}
  for line in text:gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  table.sort(lines)
  return lines
end

describe("a job under mpirun", function()
  it("passes the specs of the collectives on 1, 2 and 3 ranks", function()
    for ranks = 1, 3 do
      assert.equal(ranks, mpirun.specs(ranks, "spec/cluster/collectives_spec.lua"))
    end
  end)

  if mpirun.has_emulator then
    it("passes them with CUDA tensors, each rank on its own card", function()
      assert.equal(3, mpirun.specs(3, "spec/cluster/collectives_spec.lua", "emulator"))
      local code =
        [[print(mw.cluster.rank, mw.zeros(1, { device = "cuda:0" }).device, mw.zeros(1):to("cuda:1").device)]]
      local out = succeeds(shell.run("spec/support/on.sh emulator " .. mpirun.command(3, "-e", code)))
      assert.same({ "0\tcuda\tcuda:1", "1\tcuda:0\tcuda", "2\tcuda\tcuda:1" }, sorted_lines(out))
    end)
  end

  -- A row has 64 KB, and a piece 16 MB. The longest takes 4 GB of memory: ./run cluster --tags=heavy
  for _, case in ipairs({ { "a message of several pieces", 600 }, { "more than 2^31 bytes #heavy", 32800 } }) do
    it("moves " .. case[1], function()
      local code = [[
        local row, rows = mw.arange(8191, { dtype = "int64" }), %d
        local function check(got)
          assert(#got == rows and got:min(0):eq(row):all():item() and got:max(0):eq(row):all():item())
          got:free()
        end
        local x = row:broadcast_to({ mw.cluster.rank * rows, #row })
        check(mw.cluster.broadcast(x, { root = 1 }))
        local list = mw.cluster.gather(x:flip(1), { root = 0 })
        row = row:flip(0)
        return list and check(list[2])]]
      local large_fragments = "--mca btl_vader_max_send_size 4194304 --mca btl_vader_segment_size 134217728"
      succeeds(shell.run(mpirun.wrap(2, shell.command("-e", code:format(case[2])), large_fragments)))
    end)
  end

  it("gives each rank its own cores, however the launcher binds", function()
    local cores = tonumber(shell.run("nproc").out)
    local code = [[print(mw.threads(), io.open("/proc/self/status"):read("*a"):match("Cpus_allowed_list:%s*(%S+)"))]]
    for _, flags in ipairs({ "", "--bind-to none", "--map-by socket --bind-to socket" }) do
      local out = succeeds(shell.run("env -u MOONWARP_THREADS " .. mpirun.wrap(2, shell.command("-e", code), flags)))
      local threads_a, cores_a, threads_b, cores_b = out:match("^(%d+)\t(%S+)\n(%d+)\t(%S+)\n$")
      assert.is_true(threads_a + threads_b <= math.max(cores, 2), out)
      assert.is_true(cores_a ~= cores_b or cores == 1, out)
    end
    local chosen = shell.run("MOONWARP_THREADS=3 " .. mpirun.command(3, "-e", "print(mw.threads())"))
    assert.equal("3\n3\n3\n", succeeds(chosen))
  end)

  it("runs a rank's child processes apart from the job", function()
    local code = ("os.execute(%q)"):format(shell.command("-e", "print(mw.cluster.size)"))
    assert.equal("1\n1\n", succeeds(mpirun.moonwarp(2, "-e", code)))
  end)

  it("refuses calls that do not match, on every rank, and goes on", function()
    local code = [[
      local cluster = mw.cluster
      local is_odd = cluster.rank == 2
      local function refused(text, fn, ...)
        local ok, message = pcall(fn, ...)
        assert(not ok and message:find(text, 1, true), message)
      end
      refused("all ranks must make the same calls", is_odd and cluster.gather or cluster.all_reduce, 1)
      refused("rank 0 has float32 [2] and rank 2 has float32 [3]", cluster.all_reduce, mw.ones(is_odd and 3 or 2))
      refused("rank 2 has int8 [2]", cluster.all_reduce, mw.ones(2):astype(is_odd and "int8" or "float32"))
      refused("different roots", cluster.broadcast, 1, { root = is_odd and 1 or 0 })
      refused("different reductions", cluster.all_reduce, 1, { reduction = is_odd and "min" or "max" })
      print(cluster.all_reduce(cluster.rank):item())]]
    assert.equal("3\n3\n3\n", succeeds(mpirun.moonwarp(3, "-e", code)))
  end)

  local WAIT, WORK = "mw.cluster.barrier()", "while true do os.execute('sleep 0.1') end"
  local SIGNAL = "sender = io.popen('sleep 0.1; kill -%s $PPID') mw.cluster.barrier()" -- os.execute ignores Ctrl-C
  for _, case in ipairs({
    { "an error while the others wait", "error('no scan')", WAIT, 1, "rank 1: (command line):1: no scan" },
    { "an error while the others work", "error('no scan')", WORK, 1, "rank 1: (command line):1: no scan" },
    { "an early return", "return", WAIT, 1, "rank 1 ended before it came to this call" },
    { "an early exit", "os.exit(3)", WORK, 3, "Exit code:    3" },
    { "Ctrl-C in a wait", SIGNAL:format("INT"), WORK, 130, "rank 1: interrupted" },
    { "a killed rank", SIGNAL:format("KILL"), WORK, 137, "rank 1" },
  }) do
    local name, trouble, others, status, message = unpack(case)
    it("ends with a message after " .. name, function()
      local result = mpirun.moonwarp(3, "-e", ("if mw.cluster.rank == 1 then %s else %s end"):format(trouble, others))
      assert.equal(status, result.status, result.err)
      assert.matches(message, result.err .. result.out, 1, true)
    end)
  end
end)
