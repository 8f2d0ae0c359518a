-- Batches that are cut short, and what must hold afterwards.
local assert = require("luassert")
local shell = require("spec.support.shell")

local mishaps = {}

---Builds faults.c in the study's folder.
function mishaps.prepare(study)
  local built = shell.run(
    ("cc -D_GNU_SOURCE -shared -fPIC spec/support/faults.c -o %s -ldl"):format(shell.quote(study:path("faults.so")))
  )
  assert.equal(0, built.status, built.err)
end

---What goes before a command to make its `at`th change of the disk go wrong.
function mishaps.fault(name, at)
  local line = [[ulimit -c 0; FAULT=%s FAULT_AT=%d sh -c 'FAULT_MAIN=$$ LD_PRELOAD=./faults.so exec "$@"' sh]]
  return line:format(name, at)
end

---Holds that every row with a report is as in `whole`, the contents of an undisturbed batch, and that those of
---`finished`, an earlier answer of this function, are untouched.
function mishaps.check(study, whole, finished)
  local stamps, contents = study:stamps(), study:contents("out")
  for name, stamp in pairs(finished) do
    assert.equal(stamp, stamps[name], name .. " was lost or redone")
  end
  for path, expected in pairs(whole) do
    if stamps[path:match("^(.-)/")] then
      assert.same(expected, contents[path], path)
    end
  end
  return stamps
end

---Runs the batch to its end, and holds that it is as `whole`, with nothing left over.
function mishaps.finish(study, whole, finished)
  local done = study:batch()
  assert.equal(0, done.status, done.err)
  mishaps.check(study, whole, finished)
  assert.same(whole, study:contents("out"))
  assert.equal(
    "",
    study:shell("find out -type l -o -name .unfinished -o -name '*-lock' -o -name '*.part' -o -path '*/errors/*'").out
  )
end

return mishaps
