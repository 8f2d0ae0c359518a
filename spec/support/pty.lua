-- Runs the executable on a pseudo-terminal of its own. Nothing here sleeps: each step waits for output.
local ffi = require("ffi")
local shell = require("spec.support.shell")

ffi.cdef([[
  struct pty_poll { int descriptor; short wanted, happened; };
  int pty_open(const char *path, int flags) __asm__("open");
  int pty_unlock(int descriptor) __asm__("unlockpt");
  const char *pty_name(int descriptor) __asm__("ptsname");
  int pty_poll(struct pty_poll *descriptors, unsigned long count, int milliseconds) __asm__("poll");
  long pty_read(int descriptor, char *bytes, size_t count) __asm__("read");
  long pty_write(int descriptor, const char *bytes, size_t count) __asm__("write");
  int pty_close(int descriptor) __asm__("close");
]])

local C, pty = ffi.C, {}

local O_RDWR, O_NOCTTY, O_CLOEXEC, POLLIN = 2, 0x100, 0x80000, 1
local PATIENCE_MS = 60000

local Terminal = {}

---Starts `moonwarp ...` with settings for `env`, such as "NO_COLOR=1".
function pty.start(settings, ...)
  local master = C.pty_open("/dev/ptmx", O_RDWR + O_NOCTTY + O_CLOEXEC)
  assert(master >= 0 and C.pty_unlock(master) == 0, "there is no pseudo-terminal")
  local name = ffi.string(C.pty_name(master))
  -- Held open, since reading the master fails while no one has the other end.
  local slave = C.pty_open(name, O_RDWR + O_NOCTTY + O_CLOEXEC)
  local command = "stty -F %s rows 40 cols 120; setsid -w -c env -u NO_COLOR TERM=xterm %s %s <%s >%s 2>&1; echo $?"
  local process = assert(io.popen(command:format(name, settings, shell.command(...), name, name)))
  local fields = { master = master, slave = slave, process = process, output = "", seen = 0 }
  return setmetatable(fields, { __index = Terminal })
end

function Terminal:type(keys)
  assert(C.pty_write(self.master, keys, #keys) == #keys)
end

---Waits for `text`, and gives all that has arrived since the last wait, up to its end.
function Terminal:expect(text)
  local bytes = ffi.new("char[4096]")
  while not self.output:find(text, self.seen + 1, true) do
    local is_ready = C.pty_poll(ffi.new("struct pty_poll", self.master, POLLIN, 0), 1, PATIENCE_MS) == 1
    local count = is_ready and C.pty_read(self.master, bytes, ffi.sizeof(bytes)) or 0
    if count <= 0 then
      error(("waited in vain for %q after %q"):format(text, self.output:sub(self.seen + 1)), 2)
    end
    self.output = self.output .. ffi.string(bytes, count)
  end
  local first = self.seen + 1
  self.seen = select(2, self.output:find(text, first, true))
  return self.output:sub(first, self.seen)
end

---Waits for the process to end, and gives its status.
function Terminal:wait()
  return self.process:read("*n")
end

---Hangs up, which ends the process if it still runs.
function Terminal:close()
  C.pty_close(self.slave)
  C.pty_close(self.master)
  self.process:close()
end

return pty
