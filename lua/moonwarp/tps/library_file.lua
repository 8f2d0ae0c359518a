-- Saving and loading a library. The file holds what the user gave; the solvers are computed again on loading, so they
-- can change between releases. docs/library.md describes the entries.
local archive = require("moonwarp.io.archive")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local demonstration_files = require("moonwarp.tps.demonstration_files")
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local library = require("moonwarp.tps.library")
local library_options = require("moonwarp.tps.library_options")
local versioned = require("moonwarp.io.versioned")

local library_file = {}

local KIND, VERSION = "library", 1

---@class mw.Library
local Library = library.methods

---Writes the library, with its options, to an `.npz` file that `mw.tps.read_library` reads.
---
---    mw.tps.library():add("knot", mw.rand({ 50, 3 })):save("library.npz")
---@param path string
function Library:save(path)
  library.check("save", self)
  if files.extension(args.string("save", "path", path)) ~= "npz" then
    errors.raise("save: %s must end in .npz", errors.printable(path))
  end
  ---@type table<string, any>
  local entries = { count = #self._list }
  for key in each(library_options.KINDS) do
    entries["options/" .. key] = self._options[key]
  end
  for i, demonstration in ipairs(self._list) do
    local prefix, names = (i - 1) .. "/", demonstration.trajectory_names
    entries[prefix .. "name"], entries[prefix .. "cloud"] = demonstration.name, demonstration.cloud
    entries[prefix .. "count"] = #names
    for j, name in ipairs(names) do
      entries[prefix .. (j - 1) .. "/name"] = name
      entries[prefix .. (j - 1) .. "/steps"] = demonstration.trajectories[name].given
    end
  end
  versioned.write(path, KIND, VERSION, entries)
end

---@param stored mw.Stored
---@return mw.RecordedDemonstration[] demonstrations, table<string, any> options
local function unpack_saved(stored)
  local list, options = {}, {}
  for key, kind in each(library_options.KINDS) do
    local entry = "options/" .. key
    if kind == "name" then
      options[key] = stored:text(entry)
    elseif kind == "boolean" then
      options[key] = stored:number(entry) ~= 0
    else
      options[key] = stored:tensor(entry):totable()
    end
  end
  for i = 0, stored:number("count") - 1 do
    local trajectories = {}
    for j = 0, stored:number(i .. "/count") - 1 do
      local prefix = ("%d/%d/"):format(i, j)
      trajectories[stored:text(prefix .. "name")] = stored:tensor(prefix .. "steps")
    end
    list[i + 1] =
      { name = stored:text(i .. "/name"), cloud = stored:tensor(i .. "/cloud"), trajectories = trajectories }
  end
  return list, options
end

---@param path string
---@return mw.RecordedDemonstration[] demonstrations, table<string, any> options those saved with them
local function read_any(path)
  local extension = files.extension(path)
  if extension == "h5" or extension == "hdf5" then
    return demonstration_files.from_lfd(path, archive.load(path)), {}
  elseif extension ~= "npz" then
    errors.raise("%s must end in .npz, .h5 or .hdf5 to be read as a library", errors.printable(path))
  end
  local stored, kind = versioned.open(path)
  if not kind then
    return demonstration_files.from_arrays(path, stored.entries), {}
  end
  return unpack_saved(versioned.expect(stored, kind, KIND, VERSION))
end

---Reads a library: one that `library:save` wrote, an `.npz` with the entries `cloud_NAME`, `left_NAME` and so on, or an
---HDF5 file of lfd. The options override the saved ones, and a preset replaces them.
---
---    mw.tps.library():add("knot", mw.rand({ 50, 3 })):save("library.npz")
---    local library = mw.tps.read_library("library.npz")
---@param path string
---@param opts? mw.LibraryOptions|mw.CloudOptions
---@return mw.Library
function library_file.read(path, opts)
  local fn, known = "tps.read_library", library_options.names()
  known.downsample = args.NONE
  local options = args.options(fn, opts, known)
  local thinning = { downsample = options.downsample }
  options.downsample = nil

  local list, saved = read_any(args.string(fn, "path", path))
  for key, value in each(options.preset and {} or saved) do
    if options[key] == nil then
      options[key] = value
    end
  end
  local loaded = library.new(options)
  for _, demonstration in ipairs(list) do
    for name, trajectory in each(demonstration.trajectories) do
      demonstration.trajectories[name] = convert.tensor(fn, name, trajectory):to(loaded.device)
    end
    loaded:add(demonstration.name, demonstration.cloud:to(loaded.device), demonstration.trajectories, thinning)
  end
  return loaded
end

return library_file
