-- Running the executable, and files for it to work on.
local shell = {}

function shell.quote(word)
  return "'" .. tostring(word):gsub("'", "'\\''") .. "'"
end

function shell.read(path)
  local file = assert(io.open(path, "rb"))
  local bytes = file:read("*a")
  file:close()
  return bytes
end

function shell.write(path, bytes)
  local file = assert(io.open(path, "wb"))
  file:write(bytes)
  file:close()
  return path
end

---Runs a command line, and gives { status, out, err }.
function shell.run(command)
  local out, err = os.tmpname(), os.tmpname()
  local pipe = assert(io.popen(("(%s) >%s 2>%s </dev/null; echo $?"):format(command, out, err)))
  local result = { status = pipe:read("*n"), out = shell.read(out), err = shell.read(err) }
  pipe:close()
  os.remove(out)
  os.remove(err)
  return result
end

---The executable that runs the specs.
shell.executable =
  shell.run(("readlink /proc/%s/exe"):format(shell.read("/proc/self/stat"):match("%d+"))).out:match("[^\n]+")

---The command line for moonwarp with these arguments.
function shell.command(...)
  local words = { shell.executable, ... }
  for i, word in ipairs(words) do
    words[i] = shell.quote(word)
  end
  return table.concat(words, " ")
end

function shell.moonwarp(...)
  return shell.run(shell.command(...))
end

---A new folder, for the caller to pass to shell.remove.
function shell.folder()
  return shell.run("mktemp -d").out:match("[^\n]+")
end

function shell.remove(folder)
  shell.run("rm -rf " .. shell.quote(folder))
end

return shell
