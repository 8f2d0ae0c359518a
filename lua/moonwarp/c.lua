-- The C library: the only place that declares or loads it.
local ffi = require("ffi")

ffi.cdef(require("moonwarp.cdef"))

---@type table<string, any>
local C = ffi.load(require("moonwarp.location").library)

return C
