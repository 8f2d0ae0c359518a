-- A library of demonstrations, against which scenes are registered.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local ffi = require("ffi")
local handle = require("moonwarp.handle")
local inputs = require("moonwarp.inputs")
local library_options = require("moonwarp.tps.library_options")
local match = require("moonwarp.tps.match")
local ops = require("moonwarp.ops")
local points = require("moonwarp.points")
local strict = require("moonwarp.strict")

local library = {}

---@class mw.Trajectory
---@field given mw.Tensor [T, d] positions or [T, d + 1, d + 1] poses
---@field is_poses boolean
---@field first integer its first row among the steps of the whole library
---@field count integer

---@class mw.Demonstration
---@field name string
---@field index integer in the order added, from 0
---@field cloud mw.Tensor
---@field first integer its first row among the points of the whole library
---@field count integer
---@field steps_end integer the row after its last step
---@field trajectories table<string, mw.Trajectory>
---@field trajectory_names string[] sorted

---Demonstrations, each a cloud with trajectories, prepared for matching against scenes.
---@class mw.Library
---@field device string
---@field _options table<string, any>
---@field _native ffi.cdata*
---@field _list mw.Demonstration[]
---@field _by_name table<string, mw.Demonstration>
local Library = strict.methods()

local metatable = { __name = "a library", __index = Library }

library.methods = Library

-- Beyond this, a cloud's solver takes seconds.
local MANY_POINTS = 3000

---An empty library. docs/library.md explains the options.
---
---    local library = mw.tps.library()
---    library:add("knot", mw.rand({ 50, 3 }), { left = mw.rand({ 20, 3 }) })
---    print(library:register(mw.rand({ 60, 3 })):trajectory("knot", "left"))
---@param opts? mw.LibraryOptions
---@return mw.Library
function library.new(opts)
  local options, c_options = library_options.resolve("tps.library", opts)
  local native = ffi.new("mw_library *[1]")
  handle.run(C.mw_library_new, convert.device("tps.library", options.device), c_options, native)
  return setmetatable({
    _native = ffi.gc(native[0], C.mw_library_release), -- first, as the next line can fail
    device = ops.zeros(0, { device = options.device }).device,
    _options = options,
    _list = {},
    _by_name = {},
  }, metatable)
end

---Every method starts here. An error or Ctrl-C can end `add` at any line, so it lists its demonstration first, and this
---takes back one that C never got.
---@param fn string
---@param value any
---@return mw.Library
function library.check(fn, value)
  local list = args.object(fn, value, metatable)._list
  if #list > C.mw_library_count(value._native) then
    value._by_name[list[#list].name] = nil
    list[#list] = nil
  end
  return value
end

---Calls C, and puts `context` in front of what it has to say.
---@param context string
---@param fn function
---@param ... any
local function run(context, fn, ...)
  local ok, message = pcall(handle.run, fn, ...)
  if not ok and errors.is_interrupt(message) then
    error(message, 0)
  elseif not ok then
    errors.raise("%s: %s", context, ffi.string(C.mw_last_error()))
  end
end

---@class mw.CloudOptions
---@field downsample? number a voxel size, to thin the cloud with first

---@param context string
---@param name string
---@param value any
---@param device string
---@param opts? mw.CloudOptions
---@return mw.Tensor
local function take_cloud(context, name, value, device, opts)
  local voxel = args.options(context, opts, { downsample = false }).downsample
  local cloud = convert.tensor(context, name, value, "float64", device):detach()
  if voxel then -- like the solvers, this is done on the host
    cloud = points.downsample(cloud:to("cpu"), args.positive(context, "downsample", voxel)):to(cloud.device)
  end
  local count = cloud.rank == 2 and #cloud or 0
  if count > C.MW_LIBRARY_MOST_POINTS then
    errors.raise(
      "%s: %s has %d points and at most %d can be matched; downsample it",
      context,
      name,
      count,
      C.MW_LIBRARY_MOST_POINTS
    )
  elseif count > MANY_POINTS then
    errors.warn("%s: %s has %d points, and its solver takes cubic time; consider downsampling it", context, name, count)
  end
  return cloud
end

---@param context string
---@param name string
---@param path mw.Tensor
---@param cloud mw.Tensor
---@return mw.Tensor # [T, d]
local function positions_of(context, name, path, cloud)
  local shape, d = path.shape, cloud:size(1)
  local is_poses = #shape == 3 and shape[2] == d + 1 and shape[3] == d + 1
  local what = ("%s: trajectory %s"):format(context, errors.describe(name))
  if not is_poses and (#shape ~= 2 or shape[2] ~= d) then
    local wanted = ("[T, %d] positions or [T, %d, %d] poses, as its cloud is %d-D"):format(d, d + 1, d + 1, d)
    errors.raise("%s must be %s, got [%s]", what, wanted, table.concat(shape, ","))
  elseif shape[1] == 0 then
    errors.raise("%s is empty", what)
  elseif path.device ~= cloud.device then
    errors.raise("%s is on %s and its cloud on %s; move it with :to()", what, path.device, cloud.device)
  elseif path.dtype == "bool" or path.dtype:find("^complex") then
    errors.raise("%s must hold real numbers, got %s", what, path.dtype)
  end
  local finite = path:isfinite():reshape({ shape[1], -1 }):all(1)
  if not finite:all():item() then
    errors.raise("%s has a NaN or infinite value at step %d", what, finite:argmin():item())
  elseif is_poses then
    inputs.check_last_rows(what, path)
  end
  return (is_poses and path:slice(1, 0, d):select(2, d) or path):astype("float64")
end

---@param context string
---@param given any
---@param cloud mw.Tensor
---@param first integer
---@return table<string, mw.Trajectory> trajectories, string[] names, mw.Tensor? steps their positions, in that order
local function take_trajectories(context, given, cloud, first)
  if type(given) ~= "table" then
    args.refuse(context, "the trajectories", "a table by name, such as { left = path }", given)
  end
  local names, trajectories, positions = {}, {}, {}
  for name in each(given) do
    names[#names + 1] = args.string(context, "each trajectory's name", name)
  end
  table.sort(names)
  for i, name in ipairs(cloud.rank == 2 and names or {}) do
    local path =
      convert.tensor(context, "trajectory " .. errors.describe(name), given[name], "float64", cloud.device):detach()
    positions[i] = positions_of(context, name, path, cloud)
    trajectories[name] = { given = handle.keep(path:clone()), is_poses = path.rank == 3, first = first, count = #path }
    first = first + #path
  end
  return trajectories, names, positions[1] and ops.concatenate(positions, 0)
end

---Adds a demonstration, and precomputes its solver. The cloud and the trajectories are copied.
---
---    local library = mw.tps.library()
---    library:add("knot", mw.rand({ 500, 3 }), { left = mw.rand({ 20, 3 }) }, { downsample = 0.25 })
---@param name string
---@param cloud mw.TensorLike [n, d], with d 2 or 3
---@param trajectories? table<string, mw.TensorLike> each [T, d] positions, or [T, 4, 4] poses ([T, 3, 3] in 2-D)
---@param opts? mw.CloudOptions
---@return mw.Library self
function Library:add(name, cloud, trajectories, opts)
  library.check("add", self)
  local context = "add " .. errors.describe(args.string("add", "name", name))
  if self._by_name[name] then
    errors.raise("%s: the library already has a demonstration of that name", context)
  end
  local kept = handle.keep(take_cloud(context, "the cloud", cloud, self.device, opts):clone())
  local last = self._list[#self._list] or { first = 0, count = 0, steps_end = 0 }
  local paths, names, steps = take_trajectories(context, trajectories or {}, kept, last.steps_end)
  local demonstration = {
    name = name,
    index = #self._list,
    cloud = kept,
    first = last.first + last.count,
    count = kept.shape[1],
    steps_end = last.steps_end + (steps and #steps or 0),
    trajectories = paths,
    trajectory_names = names,
  }
  self._list[#self._list + 1] = demonstration
  self._by_name[name] = demonstration
  run(context, C.mw_library_add, self._native, kept, steps)
  return self
end

---The names of the demonstrations, in the order added.
---@return string[]
function Library:names()
  local names = {}
  for i, demonstration in ipairs(library.check("names", self)._list) do
    names[i] = demonstration.name
  end
  return names
end

---Copies of a demonstration's cloud and trajectories, as the library holds them.
---@param name string
---@return mw.Tensor cloud, table<string, mw.Tensor> trajectories
function Library:get(name)
  local demonstration = args.choice("get", "demonstration", name, library.check("get", self)._by_name)
  local trajectories = {}
  for key, trajectory in each(demonstration.trajectories) do
    trajectories[key] = trajectory.given:clone()
  end
  return demonstration.cloud:clone(), trajectories
end

---A scene as `register` matches it.
---@param self mw.Library
---@param scene any
---@param opts? mw.CloudOptions
---@return mw.Tensor
function library.take_scene(self, scene, opts)
  return take_cloud("register", "the scene", scene, library.check("register", self).device, opts)
end

---Registers every demonstration with `scene`, ranks them, and warps their clouds and trajectories into it.
---
---    local library = mw.tps.library():add("knot", mw.rand({ 50, 3 }), { left = mw.rand({ 20, 3 }) })
---    print(library:register(mw.rand({ 60, 3 })).ranking[1])
---@param scene mw.TensorLike [m, d]
---@param opts? mw.CloudOptions
---@return mw.Match
function Library:register(scene, opts)
  local cloud = library.take_scene(self, scene, opts)
  local native = ffi.new("mw_match *[1]")
  run("register", C.mw_library_register, self._native, cloud, native)
  return match.new(ffi.gc(native[0], C.mw_match_release), self._list, self._by_name, cloud)
end

---@param self mw.Library
---@return string
function metatable.__tostring(self)
  local count = #self:names()
  return ("library of %d demonstration%s on %s"):format(count, count == 1 and "" or "s", self.device)
end

return library
