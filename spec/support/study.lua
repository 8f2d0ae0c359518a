-- A small made-up study in a folder of its own, and batches run on it.
local clouds = require("spec.support.clouds")
local dkjson = require("dkjson")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

local Study = {}

local function picture(shift)
  local y, x = mw.arange(40):reshape({ 40, 1, 1 }) - 20, mw.arange(48):reshape({ 1, 48, 1 }) - 24 + shift
  return mw.image.new(mw.exp(-(x * x / 200 + y * y / 90)) * (2 + mw.sin(x / 2 + y * y / 40) * mw.cos(y / 3)))
end

---Holds the clouds f.npy and m1.npy to m6.npy, of which each is the first turned by 10 degrees more, and the images
---f.nii and m.nii.
local function new()
  local study = setmetatable({ folder = shell.folder() }, { __index = Study })
  mw.points.write(study:path("f.npy"), clouds.outline(80))
  for i = 1, 6 do
    mw.points.write(study:path(("m%d.npy"):format(i)), clouds.turned(clouds.outline(80), 10 * i, { 0.1 * i, 0 }))
  end
  mw.image.write(study:path("f.nii"), picture(0))
  mw.image.write(study:path("m.nii"), picture(2))
  return study
end

function Study:path(name)
  return self.folder .. "/" .. name
end

function Study:remove()
  shell.remove(self.folder)
end

function Study:read(name)
  return shell.read(self:path(name))
end

function Study:write(name, bytes)
  shell.write(self:path(name), bytes)
end

---Writes jobs.csv, with rows r1, r2, ... of clouds.
function Study:list(count, transform)
  local lines = { "name,fixed,moving,transform" }
  for i = 1, count do
    lines[i + 1] = ("r%d,f.npy,m%d.npy,%s"):format(i, (i - 1) % 6 + 1, transform or "rigid")
  end
  self:write("jobs.csv", table.concat(lines, "\n") .. "\n")
end

---Runs a command line in the folder. In it, `moonwarp` is the executable.
function Study:shell(line)
  local bin = shell.quote(shell.executable:match("^(.*)/"))
  return shell.run(("cd %s && PATH=%s:$PATH && { %s\n}; exit"):format(shell.quote(self.folder), bin, line))
end

---Runs jobs.csv into out/. The result also has `ran`, the names of the rows that ran, sorted.
function Study:batch(flags, before)
  local done, names = self:shell(("%s moonwarp batch jobs.csv -o out %s"):format(before or "", flags or "")), {}
  for name in done.err:gmatch("%[%d+/%d+%] ([^\n]*): %a+ in ") do
    names[#names + 1] = name
  end
  table.sort(names)
  done.ran = table.concat(names, " ")
  return done
end

---The lines of summary.csv, as tables by column.
function Study:summary(output)
  local lines = {}
  for line in self:read((output or "out") .. "/summary.csv"):gmatch("[^\n]+") do
    local cells = {}
    line = line:gsub('%b""', function(quoted)
      return (quoted:gsub(",", "\1"))
    end)
    for cell in (line .. ","):gmatch("([^,]*),") do
      cells[#cells + 1] = cell:gsub('^"(.*)"$', "%1"):gsub('""', '"'):gsub("\1", ",")
      if lines[0] then
        cells[lines[0][#cells]] = cells[#cells]
      end
    end
    lines[lines[0] and #lines + 1 or 0] = cells
  end
  return lines
end

function Study:statuses()
  local words = {}
  for i, line in ipairs(self:summary()) do
    words[i] = line.status
  end
  return table.concat(words, " ")
end

---Every file of a folder of results by its path: its checksum, or for a report its entries without the times.
function Study:contents(output)
  local found = {}
  local listing = self:shell(("cd %s && find -L . -name '.?*' -prune -o -type f -exec cksum {} +"):format(output))
  for sum, path in listing.out:gmatch("(%d+ %d+) %./([^\n]+)") do
    found[path] = path:find("report%.json$") and dkjson.decode(self:read(output .. "/" .. path)) or sum
    if type(found[path]) == "table" then
      found[path].timings = nil
    end
  end
  return found
end

---The inode and time of each report in out/, by its row's name.
function Study:stamps()
  local stamps = {}
  local listed = self:shell("stat -L -c '%n %i %y' out/*/report.json").out
  for name, stamp in listed:gmatch("out/(.-)/report.json ([^\n]+)") do
    stamps[name] = stamp
  end
  return stamps
end

return new
