-- Usage: moonwarp kernel_coverage.lua LOG SOURCES...
-- Fails unless every kernel in the CUDA sources is named in the emulator's log of the kernels that it has run.
local function read(path)
  local file = io.open(path, "rb")
  return file and file:read("*a") or ""
end

local log, file_of, problems = read(arg[1]), {}, {}
for i = 2, #arg do
  local code = read(arg[i]):gsub("//[^\n]*", ""):gsub("/%*.-%*/", ""):gsub("__launch_bounds__%b()", "")
  for name in code:gmatch("__global__[^(]-([%w_]+)%s*%(") do
    if (file_of[name] or arg[i]) ~= arg[i] then
      table.insert(problems, ("%s and %s both have a kernel %s; rename one"):format(file_of[name], arg[i], name))
    elseif not log:find("%f[%w_]" .. name .. "[<(]") then
      table.insert(problems, ("no spec launched the kernel %s of %s"):format(name, arg[i]))
    end
    file_of[name] = arg[i]
  end
end

if next(file_of) == nil then
  table.insert(problems, "the sources hold no kernel")
end
for _, problem in ipairs(problems) do
  print("FAIL " .. problem)
end
os.exit(#problems == 0 and 0 or 1)
