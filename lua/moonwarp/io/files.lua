-- Plain files and folders.
local C = require("moonwarp.c")
local handle = require("moonwarp.handle")

local files = {}

---The last extension, in lower case and without its dot; "" if there is none.
---@param path string
---@return string
function files.extension(path)
  return (path:match("%.([^./]*)$") or ""):lower()
end

---Replaces a file in one step, so that a failure leaves the old one whole.
---@param path string
---@param bytes string
function files.write(path, bytes)
  handle.run(C.mw_file_write, path, bytes, #bytes)
end

---Creates a folder and its missing parents.
---@param path string
function files.make_folder(path)
  handle.run(C.mw_folder_create, path)
end

return files
