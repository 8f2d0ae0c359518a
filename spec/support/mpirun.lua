-- Real MPI jobs, over shared memory and loopback only. Specs that use this are named *_mpi.lua: `./run cluster`.
local shell = require("spec.support.shell")

local mpirun = {}

local LAUNCHER = table.concat({
  "HWLOC_COMPONENTS=-gl PMIX_MCA_ptl_tcp_if_include=lo", -- hwloc would look for X displays
  "timeout -k 5 400", -- a hang fails its spec, with the status 124; a busy machine must not
  "mpirun --allow-run-as-root --oversubscribe",
  "--mca plm isolated --mca oob_tcp_if_include lo --mca if_base_do_not_resolve 1",
  "--mca pml ob1 --mca btl self,vader --mca osc sm",
  "--mca btl_vader_single_copy_mechanism none", -- containers forbid reading another process's memory
  "--mca odls_base_sigkill_timeout 0 --mca mpi_yield_when_idle 1",
}, " ")

---Whether the emulator is built. In CI it must be.
mpirun.has_emulator = os.getenv("CI") ~= nil
  or io.open((shell.executable:gsub("[^/]*$", "emulator/plain/libmoonwarp_cuda.so", 1))) ~= nil

---The command line that runs `program`, itself a command line, on some ranks. `flags` are mpirun's.
function mpirun.wrap(ranks, program, flags)
  return ("env %s %s -n %d %s"):format(LAUNCHER, flags or "", ranks, program)
end

---The command line for moonwarp with these arguments.
function mpirun.command(ranks, ...)
  return mpirun.wrap(ranks, shell.command(...))
end

---Runs moonwarp, and gives { status, out, err }.
function mpirun.moonwarp(ranks, ...)
  return shell.run(mpirun.command(ranks, ...))
end

---Runs a spec file on every rank, on a target of on.sh, and gives the number of ranks that passed it.
function mpirun.specs(ranks, path, target)
  local busted = shell.run("command -v busted").out:match("[^\n]+")
  local result = shell.run(("spec/support/on.sh %s %s"):format(target or "cpu", mpirun.command(ranks, busted, path)))
  assert(result.status == 0, ("status %d\n%s%s"):format(result.status, result.out, result.err))
  return select(2, result.out:gsub("[1-9]%d* passed, 0 failed", ""))
end

return mpirun
