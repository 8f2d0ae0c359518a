local shell = require("spec.support.shell")

local REPORT = [[
local maps = io.open("/proc/self/maps"):read("*a")
print(mw.cluster.rank, mw.cluster.size, maps:find("libmpi") ~= nil)]]

describe("the launcher", function()
  local function under(variables)
    return shell.run(variables .. " " .. shell.command("-e", REPORT))
  end

  it("is absent for one task, in a batch script, and when switched off", function()
    local cases = { "", "SLURM_STEP_NUM_TASKS=1", "SLURM_NTASKS=8", "OMPI_COMM_WORLD_SIZE=4 MOONWARP_CLUSTER=off" }
    for _, variables in ipairs(cases) do
      assert.same({ status = 0, out = "0\t1\tfalse\n", err = "" }, under(variables))
    end
  end)

  it("must offer MPI to several tasks", function()
    local result = under("SLURM_STEP_NUM_TASKS=4")
    assert.same({ 1, "" }, { result.status, result.out })
    assert.matches("srun started 4 tasks without MPI", result.err, 1, true)
    assert.matches("must be off or unset", under("MOONWARP_CLUSTER=no").err, 1, true)
  end)

  it("needs the plug-in for several ranks", function()
    local folder, build = shell.folder(), shell.quote(shell.executable:match("^(.*)/"))
    finally(function()
      shell.remove(folder)
    end)
    shell.run(("cp -a %s/moonwarp %s/lua %s && cd %s && rm -f lua/*/*_mpi.so"):format(build, build, folder, folder))
    for _, variables in ipairs({ "OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=2", "PMIX_RANK=1 SLURM_STEP_NUM_TASKS=2" }) do
      local result = shell.run(("%s %s/moonwarp -e 'print(1)'"):format(variables, folder))
      assert.same({ 1, "" }, { result.status, result.out })
      assert.matches("a job of several ranks needs moonwarp's mpi module", result.err, 1, true)
    end
  end)
end)
