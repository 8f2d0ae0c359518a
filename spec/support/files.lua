-- For specs that write their own files, byte by byte.
local assert = require("luassert")
local ffi = require("ffi")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

local files = {}

---Gives `at(name, bytes)`: the path in a folder that is new for each spec. With `bytes`, it writes the file too.
function files.scratch(before_each, after_each)
  local folder
  before_each(function()
    folder = shell.folder()
  end)
  after_each(function()
    shell.remove(folder)
  end)
  return function(name, bytes)
    return bytes and shell.write(folder .. "/" .. name, bytes) or folder .. "/" .. name
  end
end

---The bytes of a list of numbers as a C type.
function files.pack(ctype, values, big_endian)
  local parts = {}
  for i, value in ipairs(values) do
    local bytes = ffi.string(ffi.new(ctype .. "[1]", value), ffi.sizeof(ctype))
    parts[i] = big_endian and bytes:reverse() or bytes
  end
  return table.concat(parts)
end

---1 to n.
function files.count_to(n)
  local list = {}
  for i = 1, n do
    list[i] = i
  end
  return list
end

---`bytes` with `new` in place of those from `offset`, which counts from 0.
function files.patch(bytes, offset, new)
  return bytes:sub(1, offset) .. new .. bytes:sub(offset + #new + 1)
end

function files.flip_bit(bytes, offset)
  return files.patch(bytes, offset, string.char(bit.bxor(bytes:byte(offset + 1), 16)))
end

local function through(command, bytes)
  local path = shell.write(os.tmpname(), bytes)
  local result = shell.run(command .. " <" .. path)
  os.remove(path)
  assert.equal(0, result.status, result.err)
  return result.out
end

function files.gzip(bytes)
  return through("gzip -n", bytes)
end

function files.gunzip(bytes)
  return through("gzip -d", bytes)
end

---The warnings that `fn(...)` gives, as one text, and then its result.
function files.warnings(fn, ...)
  local lines = {}
  local before = mw.on_warning(function(line)
    lines[#lines + 1] = line
  end)
  local ok, result = pcall(fn, ...)
  mw.on_warning(before)
  if not ok then
    error(result, 0)
  end
  return table.concat(lines, "\n"), result
end

---Asserts that `read` refuses the file, by name, wherever it is cut: at about 50 places and just before its end.
function files.refuses_every_cut(path, read)
  local whole = shell.read(path)
  read(path)
  for length = #whole - 1, 0, -math.ceil(#whole / 50) do
    assert.raises(path, read, shell.write(path, whole:sub(1, length)))
  end
  shell.write(path, whole)
end

---Runs Lua code that writes `path` while no file may pass 8 kB, and asserts that the folder is as it was.
function files.survives_full_disk(path, code)
  local listing = ("cd %s && ls -A && cat -- *"):format(shell.quote(path:match("^(.*)/")))
  local before = shell.run(listing).out
  local result = shell.run("trap '' XFSZ; ulimit -f 16; " .. shell.command("-e", code:format(path)))
  assert.equal(1, result.status, result.err)
  assert.matches("cannot write " .. path:gsub("%.%a+$", ""), result.err, 1, true)
  assert.is_true(before == shell.run(listing).out)
end

return files
