-- What Lua lacks of the file system: sizes and times, listings, syncing and locks. For 64-bit Linux.
local errors = require("moonwarp.errors")
local ffi = require("ffi")

-- Under names of our own, so that they cannot clash with a user's declarations.
ffi.cdef([[
struct mw_libc_time { int64_t seconds; uint32_t nanoseconds, spare; };
struct mw_libc_statx {
  uint32_t unused[7];
  uint16_t mode;
  uint64_t inode, size, blocks, attributes;
  struct mw_libc_time accessed, born, changed, modified;
  uint64_t spare[16];
};
struct mw_libc_dirent { uint64_t inode; int64_t offset; uint16_t length; uint8_t type; char name[256]; };
struct mw_libc_flock { int16_t type, whence; int64_t start, length; int32_t process; };
int mw_libc_statx(int folder, const char *path, int flags, unsigned mask, struct mw_libc_statx *out) __asm__("statx");
void *mw_libc_opendir(const char *path) __asm__("opendir");
struct mw_libc_dirent *mw_libc_readdir(void *folder) __asm__("readdir");
int mw_libc_closedir(void *folder) __asm__("closedir");
int mw_libc_open(const char *path, int flags, ...) __asm__("open");
int mw_libc_close(int descriptor) __asm__("close");
int mw_libc_fsync(int descriptor) __asm__("fsync");
int mw_libc_fcntl(int descriptor, int command, ...) __asm__("fcntl");
const char *mw_libc_strerror(int code) __asm__("strerror");
]])

local system = {}

---@type table<string, any>
local libc = ffi.C

local AT_FDCWD, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS = -100, 0x100, 0x7ff
local O_RDWR, O_CREAT, O_CLOEXEC, READ_AND_WRITE_FOR_ALL = 2, 0x40, 0x80000, 438
local F_SETLK, F_WRLCK, F_UNLCK = 6, 1, 2
local EAGAIN, EACCES, EINVAL, ENOTSUP = 11, 13, 22, 95

local KINDS = { [4] = "folder", [8] = "file", [10] = "link" }

---@param code? integer that of the last call by default
---@return string
function system.reason(code)
  return ffi.string(libc.mw_libc_strerror(code or ffi.errno()))
end

---@class mw.FileFacts
---@field kind "file"|"folder"|"link"|"other"
---@field size integer
---@field changed integer the second of the last change of any kind, which no program can set
---@field stamp string differs after any change

---@type any
local found = ffi.new("struct mw_libc_statx")

---@param path string
---@param of_link? boolean describe a link itself, not what it leads to
---@return mw.FileFacts?, string? reason
function system.stat(path, of_link)
  if libc.mw_libc_statx(AT_FDCWD, path, of_link and AT_SYMLINK_NOFOLLOW or 0, STATX_BASIC_STATS, found) ~= 0 then
    return nil, system.reason()
  end
  local changed, modified = found.changed, found.modified
  return {
    kind = KINDS[math.floor(found.mode / 4096)] or "other",
    size = tonumber(found.size),
    changed = tonumber(changed.seconds),
    stamp = ("%x:%x:%x.%x:%x.%x"):format(
      found.inode,
      found.size,
      changed.seconds,
      changed.nanoseconds,
      modified.seconds,
      modified.nanoseconds
    ),
  }
end

---@param path string
---@return string[] # the names in a folder, sorted; none if it cannot be read
function system.list(path)
  local names, folder = {}, libc.mw_libc_opendir(path)
  while folder ~= nil do
    local entry = libc.mw_libc_readdir(folder)
    if entry == nil then
      libc.mw_libc_closedir(folder)
      break
    end
    local name = ffi.string(entry.name)
    names[#names + 1] = name ~= "." and name ~= ".." and name or nil
  end
  table.sort(names)
  return names
end

---Removes a folder that holds only files, if it is there. A link is removed, never followed.
---@param path string
function system.remove_flat(path)
  local facts = system.stat(path, true)
  for _, name in ipairs(facts and facts.kind == "folder" and system.list(path) or {}) do
    os.remove(path .. "/" .. name)
  end
  os.remove(path)
end

---Waits until a file, or the names in a folder, are on the disk. What cannot be synced is passed over.
---@param path string
function system.sync(path)
  local descriptor = libc.mw_libc_open(path, O_CLOEXEC)
  local code = (descriptor < 0 or libc.mw_libc_fsync(descriptor) ~= 0) and ffi.errno() or 0
  libc.mw_libc_close(descriptor)
  if code ~= 0 and code ~= EINVAL and code ~= ENOTSUP and code ~= EACCES then
    errors.raise("cannot write %s: %s", errors.printable(path), system.reason(code))
  end
end

---Numbered locks in one empty file. They end with their process, however it ends.
---@class mw.Locks
---@field path string
---@field descriptor integer
---@field is_useless? boolean the file system has no locks, so every one is granted
local Locks = {}

---@param path string
---@return mw.Locks
function system.locks(path)
  local descriptor = libc.mw_libc_open(path, O_RDWR + O_CREAT + O_CLOEXEC, ffi.new("int", READ_AND_WRITE_FOR_ALL))
  if descriptor < 0 then
    local reason = system.reason()
    errors.raise("cannot write %s: %s", errors.printable(path), reason)
  end
  return setmetatable({ path = path, descriptor = descriptor }, { __index = Locks })
end

---@param locks mw.Locks
---@param number integer
---@param kind integer
---@return integer # an error's code, or 0
local function set_lock(locks, number, kind)
  local range = ffi.new("struct mw_libc_flock", { type = kind, start = number, length = 1 })
  return libc.mw_libc_fcntl(locks.descriptor, F_SETLK, range) ~= 0 and ffi.errno() or 0
end

---@param number integer
---@return boolean # false if another process has it
function Locks:take(number)
  local code = set_lock(self, number, F_WRLCK)
  if code == EAGAIN or code == EACCES then
    return false
  elseif code ~= 0 and not self.is_useless then
    self.is_useless = true
    local warning = "cannot lock %s: %s; see to it that no other run works on the same rows"
    errors.warn(warning, errors.printable(self.path), system.reason(code))
  end
  return true
end

---@param number integer
function Locks:release(number)
  set_lock(self, number, F_UNLCK)
end

return system
