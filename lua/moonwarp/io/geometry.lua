-- Files of points and meshes, as lists of named parts. binding/geometry.h says which there are.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local ffi = require("ffi")
local files = require("moonwarp.io.files")
local handle = require("moonwarp.handle")

local geometry = {}

---@class mw.Part
---@field element string "" for the parts that moonwarp itself knows
---@field name string
---@field values mw.Tensor
---@field sizes? mw.Tensor the rows' lengths, if `values` is flat

---@alias mw.PointFormat "ply"|"pcd"|"obj"|"stl"|"npy"|"fcsv"|"markups"|"elastix"|"csv"|"tsv"|"txt"|"xyz"

-- The extensions of each format.
local FORMATS = {
  ply = { "ply" },
  pcd = { "pcd" },
  obj = { "obj" },
  stl = { "stl" },
  npy = { "npy" },
  fcsv = { "fcsv" },
  markups = { "json" },
  elastix = {},
  csv = { "csv" },
  tsv = { "tsv", "tab" },
  txt = { "txt", "dat" },
  xyz = { "xyz", "xyzn", "xyzrgb", "pts", "asc" },
}

local by_extension = {}
for format, extensions in each(FORMATS) do
  for _, extension in ipairs(extensions) do
    by_extension[extension] = format
  end
end

---The format that a file's extension stands for, if any.
---@param path string
---@return mw.PointFormat?
function geometry.format_of(path)
  return by_extension[files.extension(path)]
end

---Whether a format holds more than positions, so that only a mesh keeps it all.
---@param format mw.PointFormat
---@return boolean
function geometry.holds_meshes(format)
  return format == "ply" or format == "obj" or format == "stl" or format == "pcd"
end

---@param fn string
---@param path any
---@param format any what the user chose, if anything
---@return mw.PointFormat
function geometry.choose_format(fn, path, format)
  args.string(fn, "path", path)
  if format ~= nil then
    args.choice(fn, "format", format, FORMATS)
    return format
  end
  format = geometry.format_of(path)
  if not format then
    local known = ".ply, .pcd, .obj, .stl, .npy, .fcsv, .mrk.json, .csv, .tsv, .txt or .xyz"
    errors.raise("%s: %s must end in %s, unless the option format is given", fn, errors.printable(path), known)
  end
  return format --[[@as mw.PointFormat]]
end

---Calls a C function whose last argument receives a geometry.
---@param fn function
---@param ... any
---@return ffi.cdata*
local function open(fn, ...)
  local opened, arguments = ffi.new("mw_geometry *[1]"), { ... }
  arguments[#arguments + 1] = opened
  handle.run(fn, unpack(arguments))
  return ffi.gc(opened[0], C.mw_geometry_free)
end

---Lets go of its tensors now.
---@param pointer ffi.cdata*
local function close(pointer)
  C.mw_geometry_free(ffi.gc(pointer, nil))
end

---@param path string the file that was just read or written
local function pass_on_warnings(path)
  for remark in ffi.string(C.mw_last_warnings()):gmatch("[^\n]+") do
    errors.warn("%s: %s", errors.printable(path), errors.printable(remark))
  end
end

---@param parts mw.Part[]
---@return ffi.cdata*
local function pack(parts)
  local pointer = open(C.mw_geometry_new)
  for _, part in ipairs(parts) do
    handle.run(C.mw_geometry_add, pointer, part.element, part.name, part.values, part.sizes)
  end
  return pointer
end

---@param pointer ffi.cdata*
---@return mw.Part[]
local function parts_of(pointer)
  local parts, element, name = {}, ffi.new("const char *[1]"), ffi.new("const char *[1]")
  for i = 1, tonumber(C.mw_geometry_part_count(pointer)) do
    local values, sizes = unpack(handle.call_list(2, C.mw_geometry_part, pointer, i - 1, element, name))
    parts[i] = { element = ffi.string(element[0]), name = ffi.string(name[0]), values = values, sizes = sizes or nil }
  end
  return parts
end

---@param path string
---@param format mw.PointFormat
---@param opts { points_only?: boolean, labels?: boolean, columns?: string[] }
---@return mw.Part[]
function geometry.read(path, format, opts)
  local options = ffi.new("mw_geometry_opts", {
    size = ffi.sizeof("mw_geometry_opts"),
    points_only = opts.points_only,
    labels = opts.labels,
  }) --[[@as any]]
  for i, column in ipairs(opts.columns or {}) do
    options.columns[i - 1] = column
  end
  local pointer = open(C.mw_geometry_read, path, format, { pointers = options, owners = opts })
  local parts = parts_of(pointer)
  close(pointer)
  pass_on_warnings(path)
  return parts
end

---@param path string
---@param format mw.PointFormat
---@param parts mw.Part[]
function geometry.write(path, format, parts)
  local pointer = pack(parts)
  handle.run(C.mw_geometry_write, path, format, pointer)
  close(pointer)
  pass_on_warnings(path)
end

---Raises an error unless the parts fit together.
---@param parts mw.Part[]
function geometry.check(parts)
  local pointer = pack(parts)
  handle.run(C.mw_geometry_check, pointer)
  close(pointer)
end

---@param parts mw.Part[]
---@return mw.Tensor # [t, 3]
function geometry.triangles(parts)
  local pointer = pack(parts)
  local triangles = handle.call(C.mw_geometry_triangles, pointer)
  close(pointer)
  return triangles
end

---The same parts, on the host, with their normals computed from the faces.
---@param parts mw.Part[]
---@return mw.Part[]
function geometry.renew_normals(parts)
  local pointer = pack(parts)
  handle.run(C.mw_geometry_renew_normals, pointer)
  local renewed = parts_of(pointer)
  close(pointer)
  return renewed
end

---@param parts mw.Part[]
---@param name string
---@return mw.Tensor?
function geometry.find(parts, name)
  for _, part in ipairs(parts) do
    if part.element == "" and part.name == name then
      return part.values
    end
  end
end

return geometry
