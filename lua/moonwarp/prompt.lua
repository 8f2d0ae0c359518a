-- The interactive prompt.
local C = require("moonwarp.c")
local mw = require("moonwarp")

local prompt = {}

---Compiles what was typed, as an expression if it is one.
---@param text string
---@return function? chunk, string? problem
local function compile(text)
  local chunk = load("return " .. text, "=input", "t")
  if chunk then
    return chunk
  end
  return load(text, "=input", "t")
end

---Reads lines until they make a whole statement. Gives nothing at the end of the input.
---@return function? chunk, string? problem
local function read_statement()
  local text
  while true do
    io.stdout:write(text and ">> " or "> ")
    io.stdout:flush()
    local line = io.stdin:read("*l")
    if C.mw_interrupted() then
      C.mw_interrupt_clear()
      return nil, ""
    elseif not line then
      return nil
    end
    text = text and text .. "\n" .. line or line
    local chunk, problem = compile(text)
    if chunk or not (problem or ""):find("'<eof>'$") then
      return chunk, problem
    end
  end
end

---@param ... any
local function show(...)
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    print(value)
    if mw.is_tensor(value) and value._pointer ~= nil then
      print(("%s [%s] on %s"):format(value.dtype, table.concat(value.shape, ","), value.device))
    end
  end
end

---@return boolean more
local function step()
  local chunk, problem = read_statement()
  if chunk then
    jit.off(chunk, true) -- a compiled loop would not notice Ctrl-C
    show(chunk())
  elseif problem then
    error(problem, 0)
  end
  return chunk ~= nil
end

function prompt.run()
  print(("moonwarp %s. `mw` is loaded; Ctrl-D leaves."):format(mw.version))
  repeat
    local ok, result = pcall(step)
    if not ok then
      io.stdout:flush()
      io.stderr:write(tostring(result), "\n")
    end
  until ok and not result
  print()
end

return prompt
