-- A result as a folder of files that appear together. Its report.json gives the format's version and lists them.
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local json = require("moonwarp.io.json")
local ops = require("moonwarp.ops")
local system = require("moonwarp.io.system")
local versioned = require("moonwarp.io.versioned")

local folder = {}

-- The report is moved into place last, so it marks a folder as whole.
local REPORT = "report.json"

-- Where the files wait until all are written.
local STAGING = ".unfinished"

folder.REPORT, folder.STAGING = REPORT, STAGING

---Each writes one file, whose path it is given.
---@alias mw.Writers table<string, fun(path: string)>

---The files of the result that a folder holds. A new result must not be mixed with them; all else there is the user's.
---@param path string
---@return string[]
local function earlier_files(path)
  local report, names = errors.try(json.read, path .. "/" .. REPORT), {}
  for _, name in ipairs(report and report.moonwarp and type(report.files) == "table" and report.files or {}) do
    names[#names + 1] = type(name) == "string" and name:match("^%w[%w_.]*$") or nil
  end
  return names
end

---Refuses a path that cannot be a folder with these files, or in which one would replace an input.
---@param path string
---@param names string[]
---@param inputs string[] paths
function folder.check_files(path, names, inputs)
  if path == "" then
    errors.raise("the name of the folder for the results is empty")
  elseif files.exists(path) and not files.is_folder(path) then
    errors.raise("%s is a file, but the results need a folder", errors.printable(path))
  end
  for _, name in ipairs(names) do
    if files.is_folder(path .. "/" .. name) then
      errors.raise("%s/%s is a folder, but the results need a file there", errors.printable(path), name)
    end
    for _, input in ipairs(inputs) do
      if files.are_same(input, path .. "/" .. name) then
        errors.raise("the results would replace the input %s; choose another folder", errors.printable(input))
      end
    end
  end
end

---Only a result of the same kind, in a version that we know, may be replaced. A report that cannot be read is taken for
---such a one if it lies beside one of `names`.
---@param path string
---@param format mw.Format
---@param names string[]
local function check_replaceable(path, format, names)
  local report_path = path .. "/" .. REPORT
  if not files.exists(report_path) then
    return
  end
  local report = errors.try(json.read, report_path)
  local found = report and versioned.parse(report.moonwarp)
  if found then
    return versioned.check(report_path, found, format)
  end
  for _, name in ipairs(report and {} or names) do
    if name ~= REPORT and files.exists(path .. "/" .. name) then
      return
    end
  end
  errors.raise("the results would replace %s, which is not ours; choose another folder", errors.printable(report_path))
end

---Refuses a folder that cannot take a result, or in which one would replace an input or something of another kind.
---@param path string
---@param format mw.Format
---@param names string[] of the files that are to be written besides the report
---@param inputs string[] paths
function folder.check_output(path, format, names, inputs)
  folder.check_files(path, { REPORT, unpack(names) }, inputs)
  check_replaceable(path, format, names)
  folder.check_files(path, earlier_files(path), inputs)
end

---@param writers mw.Writers
---@return string[] # sorted, but with the report last
local function names_of(writers)
  local names = {}
  for name in each(writers) do
    names[#names + 1] = name ~= REPORT and name or nil
  end
  table.sort(names)
  names[#names + 1] = writers[REPORT] and REPORT or nil
  return names
end

---Removes what a writer that was killed has left in a result's folder.
---@param path string
function folder.remove_leftovers(path)
  system.remove_flat(path .. "/" .. STAGING)
end

---Writes every file into a hidden folder first, so that a failure or Ctrl-C leaves `path` as it was.
---@param path string
---@param writers mw.Writers
---@param is_durable boolean whether the report must vouch for the other files even after a power cut
local function write_together(path, writers, is_durable)
  local staging, names = ("%s/%s/"):format(path, STAGING), names_of(writers)
  local sync = is_durable and system.sync or function(_) end
  local existed, outdated, is_written = files.exists(path), writers[REPORT] and earlier_files(path) or {}, false

  -- It can be called again, to go on where Ctrl-C stopped it.
  local function move_into_place()
    if files.exists(staging .. REPORT) and os.remove(path .. "/" .. REPORT) then
      sync(path)
    end
    for _, name in ipairs(outdated) do
      if not writers[name] then
        os.remove(path .. "/" .. name)
      end
    end
    for _, name in ipairs(names) do
      if name == REPORT then
        sync(path)
      end
      if files.exists(staging .. name) then
        files.move(staging .. name, path .. "/" .. name)
      end
    end
    sync(path)
    sync(path .. "/..")
  end

  local ok, problem = pcall(function()
    folder.remove_leftovers(path)
    files.make_folder(staging)
    for _, name in ipairs(names) do
      ops.scope(writers[name], staging .. name)
      sync(staging .. name)
    end
    is_written = true
    move_into_place()
  end)
  if is_written and errors.is_interrupt(problem) then
    move_into_place()
  end
  folder.remove_leftovers(path)
  if not ok then
    if not existed then
      os.remove(path)
    end
    error(problem, 0)
  end
end

---Writes files that need no report.
---@param path string
---@param writers mw.Writers
function folder.write_files(path, writers)
  folder.check_files(path, names_of(writers), {})
  write_together(path, writers, false)
end

---@param path string
---@param format mw.Format
---@param writers mw.Writers which gain that of the report
---@param report table
---@param job? table a batch's record. It goes into the report with the files' sizes, and all is forced to the disk
function folder.write(path, format, writers, report, job)
  folder.check_output(path, format, names_of(writers), {})
  writers[REPORT] = function(file)
    local stored = {}
    for key, value in each(report) do
      stored[key] = value
    end
    stored.moonwarp, stored.files, stored.job = versioned.label(format), names_of(writers), job
    if job then
      job.sizes = {}
      for _, name in ipairs(stored.files) do
        job.sizes[name] = name ~= REPORT and system.stat(("%s/%s/%s"):format(path, STAGING, name)).size or nil
      end
    end
    json.write(file, stored)
  end
  write_together(path, writers, job ~= nil)
end

---Removes the result that a folder holds, if any. Its report goes first.
---@param path string
function folder.remove(path)
  local names = earlier_files(path)
  os.remove(path .. "/" .. REPORT)
  for _, name in ipairs(names) do
    os.remove(path .. "/" .. name)
  end
end

---Moves a finished result to another folder of the same disk, in place of the one that may be there.
---@param from string
---@param to string
function folder.move(from, to)
  folder.remove(to)
  files.make_folder(to)
  for _, name in ipairs(earlier_files(from)) do
    files.move(from .. "/" .. name, to .. "/" .. name)
  end
  os.remove(from)
end

---Why a result that is named after the user's data cannot go to `path`. A link could lead anywhere.
---@param path string
---@return string? problem
function folder.own_folder_problem(path)
  local existing = system.stat(path, true)
  if existing and existing.kind ~= "folder" then
    local problem = "%s is a %s, but the results need a folder of their own"
    return problem:format(errors.printable(path), existing.kind == "link" and "link" or "file")
  end
end

---The report that `folder.write` was given.
---@param path string
---@param format mw.Format
---@return table
function folder.read_report(path, format)
  local report_path = path .. "/" .. REPORT
  if not (files.is_folder(path) and files.exists(report_path)) then
    errors.raise("%s holds no finished %s: it has no %s", errors.printable(path), format.kind, REPORT)
  end
  local report = json.read(report_path)
  local found = versioned.parse(report.moonwarp)
  if found then
    versioned.check(path, found, format) -- first, as a newer version may have other entries
  end
  if not found or type(report.notes) ~= "table" then
    errors.raise("%s is not the report of a moonwarp %s", errors.printable(report_path), format.kind)
  end
  report.moonwarp, report.files, report.job = nil, nil, nil
  return report
end

return folder
