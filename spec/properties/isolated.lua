-- Calls that might crash, hang or exhaust the memory are made in a process of their own, in a scratch folder. It names
-- each before making it, so the spec can say which one it died in, and start another process from the next.
local ffi = require("ffi")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

local isolated = {}

-- A hang is told by processor time, which a busy machine does not stretch. The clock catches a call that only waits.
local CPU_SECONDS_A_CALL, SECONDS_A_CALL = 20, 300
local BYTES_A_CALL, ADDRESS_SPACE = 2 ^ 28, 2 ^ 30
local MOST_DEATHS = 40
local RLIMIT_AS, ITIMER_PROF = 9, 2
local TIMED_OUT = { [128 + 14] = true, [128 + 27] = true } -- SIGALRM and SIGPROF

ffi.cdef([[
  unsigned alarm(unsigned seconds);
  int setitimer(int which, const long interval_and_value[4], void *before);
  int setrlimit(int resource, const uint64_t limits[2]);
  int chdir(const char *path);
]])

---In the spec: runs `script`, and gives the faults that it found and how many calls it made.
function isolated.faults(script)
  local faults, first = {}, 1
  for _ = 1, MOST_DEATHS do
    local folder = shell.folder()
    local result = shell.moonwarp("-e", 'package.path = "./?.lua;" .. package.path', script, folder, first)
    shell.remove(folder)
    local last, description = nil, nil
    for kind, text in result.err:gmatch("%f[@]@(%a+) ([^\n]*)") do
      if kind == "fault" then
        faults[#faults + 1] = description .. "\n    " .. text
      else
        last, description = text:match("^(%d+) (.*)")
      end
    end
    if result.status == 0 then
      return faults, tonumber(last)
    end
    local cause = TIMED_OUT[result.status] and "hangs" or ("dies with status %d"):format(result.status)
    faults[#faults + 1] = ("%s\n    %s %s"):format(
      description,
      cause,
      result.err:gsub("@%a+ [^\n]*\n", ""):sub(1, 2000)
    )
    if not last then
      break
    end
    first = last + 1
  end
  return faults, first
end

---In the script, once its modules are loaded: gives `try(description, fn)`, where `fn` returns a fault or nothing.
function isolated.begin(folder, first)
  mw.zeros({ 2 ^ 20 }):sum() -- starts the threads, whose stacks must not count
  local limit = tonumber(shell.read("/proc/self/statm"):match("%d+")) * 4096 + ADDRESS_SPACE
  assert(ffi.C.chdir(folder) == 0 and ffi.C.setrlimit(RLIMIT_AS, ffi.new("uint64_t[2]", limit, limit)) == 0)
  mw.on_warning(function() end)
  local count = 0
  return function(description, fn)
    count = count + 1
    if count < tonumber(first) then
      return
    end
    io.stderr:write(("@call %d %s\n"):format(count, description))
    local peak = mw.memory().peak
    ffi.C.alarm(SECONDS_A_CALL)
    ffi.C.setitimer(ITIMER_PROF, ffi.new("long[4]", 0, 0, CPU_SECONDS_A_CALL, 0), nil)
    local fault = fn()
    if mw.memory().peak > peak + BYTES_A_CALL then
      fault = ("takes %.0f MB"):format(mw.memory().peak / 1e6)
    end
    if fault then
      io.stderr:write(("@fault %s\n"):format(fault:gsub("\n", " ")))
    end
  end
end

return isolated
