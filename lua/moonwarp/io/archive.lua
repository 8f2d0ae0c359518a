-- Tensors in files: NumPy's .npy and .npz.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local errors = require("moonwarp.errors")
local ffi = require("ffi")
local files = require("moonwarp.io.files")
local handle = require("moonwarp.handle")

local archive = {}

---@param path string
---@return table<string, mw.Tensor> tensors, string[] names in the file's order
function archive.read_npz(path)
  local opened, count, name = ffi.new("mw_npz *[1]"), ffi.new("int64_t[1]"), ffi.new("const char *[1]")
  handle.run(C.mw_npz_open, path, opened, count)
  local file, tensors, names = ffi.gc(opened[0], C.mw_npz_close), {}, {}
  for i = 1, tonumber(count[0]) do
    local tensor = handle.call(C.mw_npz_read, file, i - 1, name)
    names[i] = ffi.string(name[0])
    tensors[names[i]] = tensor
  end
  C.mw_npz_close(ffi.gc(file, nil))
  return tensors, names
end

---@param path string
---@param tensors table<string, mw.TensorLike>
function archive.write_npz(path, tensors)
  local names, list = {}, {}
  for name in pairs(tensors) do
    names[#names + 1] = args.string("save", "each name", name)
  end
  table.sort(names)
  for i, name in ipairs(names) do
    list[i] = convert.tensor("save", errors.describe(name), tensors[name], "float64")
  end
  local name_array = { pointers = ffi.new("const char *[?]", #names, names), owners = names }
  handle.run(C.mw_npz_write, path, name_array, handle.array(list), #list)
end

---Reads an `.npy` file as a tensor, or an `.npz` file as a table of tensors by name.
---@param path string
---@return any
function archive.load(path)
  local extension = files.extension(args.string("load", "path", path))
  if extension == "npy" then
    return handle.call(C.mw_npy_read, path)
  elseif extension ~= "npz" then
    errors.raise("load: %s must end in .npy or .npz", errors.printable(path))
  end
  return (archive.read_npz(path))
end

---Writes a tensor to an `.npy` file, or a table of tensors by name to an `.npz` file. Numbers and lists become float64.
---@param path string
---@param contents mw.TensorLike|table<string, mw.TensorLike>
function archive.save(path, contents)
  local extension = files.extension(args.string("save", "path", path))
  if extension == "npy" then
    handle.run(C.mw_npy_write, path, convert.tensor("save", "what goes into an .npy file", contents, "float64"))
  elseif extension ~= "npz" then
    errors.raise("save: %s must end in .npy or .npz", errors.printable(path))
  elseif type(contents) ~= "table" then
    args.refuse("save", "what goes into an .npz file", "a table of tensors by name", contents)
  else
    archive.write_npz(path, contents)
  end
end

return archive
