-- What an input holds, in a few digits. They follow the bytes alone, so a study can be copied, moved or touched.
local bit = require("bit")
local ffi = require("ffi")
local files = require("moonwarp.io.files")
local system = require("moonwarp.io.system")

local digests = {}

local MOST_DEPTH = 5 -- as deep as DICOM slices are looked for
local MOST_HEADER_BYTES, MOST_NUMBERED_FILES = 2 ^ 24, 2 ^ 16

local FNV_START, FNV_PRIME = ffi.new("uint64_t", 0xcbf29ce4) * 2 ^ 32 + 0x84222325, 2 ^ 40 + 0x1b3

-- File times are coarse: a file this new might change again, and keep its stamp.
local SETTLING_SECONDS = 2

---FNV-1a, in 16 hexadecimal digits.
---@param text string
---@return string
function digests.of_text(text)
  ---@type any
  local sum = FNV_START
  for at = 1, #text do
    sum = bit.bxor(sum, text:byte(at)) * FNV_PRIME
  end
  return bit.tohex(sum)
end

---@param path string
---@param paths string[]
---@param depth integer
local function add_folder(path, paths, depth)
  for _, name in ipairs(depth <= MOST_DEPTH and system.list(path) or {}) do
    local facts = not name:find("^%.") and system.stat(path .. "/" .. name)
    if facts and facts.kind == "folder" then
      add_folder(path .. "/" .. name, paths, depth + 1)
    elseif facts then
      paths[#paths + 1] = path .. "/" .. name
    end
  end
end

---The files that a detached header of MetaImage or NRRD names: one, a list, or a numbered series.
---@param path string
---@return string[]
local function data_files(path)
  local file, names = io.open(path, "rb"), {}
  local header = file and file:read(MOST_HEADER_BYTES) or ""
  if file then
    file:close()
  end
  local _, key_end = header:lower():find("data ?file%s*[:=][ \t]*")
  local value, below = header:sub((key_end or #header) + 1):match("^([^\r\n]-)[ \t]*%f[\r\n%z](.*)$")
  local before, conversion, after, first, last = (value or ""):match("^(.-)(%%%d?%d?)[diu](%S*)%s+(%-?%d+)%s+(%-?%d+)")
  if before then
    local from, to = math.min(first + 0, last + 0), math.max(first + 0, last + 0)
    for number = from, math.min(to, from + MOST_NUMBERED_FILES) do
      names[#names + 1] = before .. (conversion .. "d"):format(number) .. after
    end
  elseif value and value:match("^%S*") == "LIST" then
    for line in below:gmatch("[^\r\n]+") do
      names[#names + 1] = line:match("^%s*(.-)%s*$")
    end
  else
    names[1] = value
  end
  for i, name in ipairs(names) do
    names[i] = name:find("^/") and name or (path:match("^.*/") or "") .. name
  end
  return names
end

---The files that may be read for one input.
---@param path string
---@return string[]
local function files_of(path)
  local paths, ending = {}, files.extension(path)
  local pair, half = path:gsub("%.[gG][zZ]$", ""):match("^(.*%.)(%a%a%a)$")
  if files.is_folder(path) then
    add_folder(path, paths, 0)
    return paths
  elseif ending == "mhd" or ending == "nhdr" then
    paths = data_files(path)
  elseif pair and (half:lower() == "hdr" or half:lower() == "img") then
    local other = pair .. (({ hdr = "img", HDR = "IMG", IMG = "HDR" })[half] or "hdr")
    paths = { other, other .. ".gz" }
  end
  table.insert(paths, 1, path)
  return paths
end

---Remembers digests by their files' stamps, so that nothing is read twice. Its file has a line for each, and may be lost
---or torn without harm.
---@class mw.Digests
---@field path string
---@field known table<string, string>
local Digests = {}

---@param path string
---@return mw.Digests
function digests.open(path)
  local known, file = {}, io.open(path, "rb")
  if file then
    for key, digest in (file:read("*a") or ""):gmatch("v1 (%x+) (%d+:%x+)\n") do
      known[key] = digest
    end
    file:close()
  end
  return setmetatable({ path = path, known = known }, { __index = Digests })
end

---@param key string
---@param digest string
function Digests:remember(key, digest)
  self.known[key] = digest
  local file = io.open(self.path, "ab")
  if file then
    file:write(("v1 %s %s\n"):format(key, digest))
    file:close()
  end
end

---@param path string of a file, or of a folder
---@return string # "BYTES:CHECKSUM"
function Digests:of(path)
  local paths, stamps, size, changed = {}, { path:match("[^/]*$") }, 0, 0
  for _, candidate in ipairs(files_of(path)) do
    local facts = system.stat(candidate)
    if facts and facts.kind == "file" then
      paths[#paths + 1], stamps[#stamps + 1] = candidate, facts.stamp
      size, changed = size + facts.size, math.max(changed, facts.changed)
    end
  end
  local key = digests.of_text(table.concat(stamps, " "))
  if self.known[key] then
    return self.known[key]
  end

  local has_settled, sums = changed + SETTLING_SECONDS < os.time(), {}
  for i, file in ipairs(paths) do
    sums[i] = files.checksum(file)
  end
  local digest = ("%d:%s"):format(size, #sums == 1 and sums[1] or digests.of_text(table.concat(sums)))
  if has_settled then
    self:remember(key, digest)
  end
  return digest
end

return digests
