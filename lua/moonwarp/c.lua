-- The C library: the only place that declares or loads it.
local ffi = require("ffi")

ffi.cdef(require("moonwarp.cdef"))

---@return string
local function library_path()
  local installed = package.searchpath("moonwarp.libmoonwarp", package.cpath)
  local cdef = assert(package.searchpath("moonwarp.cdef", package.path))
  local beside = package.searchpath("libmoonwarp", (cdef:gsub("cdef%.lua$", "?.so")))
  return assert(beside or installed, "moonwarp: libmoonwarp.so is neither beside the Lua modules nor on package.cpath")
end

---@type table<string, any>
local C = ffi.load(library_path())

return C
