-- moonwarp template
local canvas = require("moonwarp.draw.canvas")
local errors = require("moonwarp.errors")
local figure = require("moonwarp.draw.figure")
local files = require("moonwarp.io.files")
local folder = require("moonwarp.register.folder")
local folders = require("moonwarp.io.folder")
local mw = require("moonwarp")
local numbers = require("moonwarp.cli.numbers")
local pictures = require("moonwarp.draw.images")
local progress = require("moonwarp.progress")
local register_options = require("moonwarp.register.options")
local request = require("moonwarp.request")
local slices = require("moonwarp.draw.slices")
local system = require("moonwarp.io.system")
local template_folder = require("moonwarp.template.folder")
local values = require("moonwarp.cluster.values")

-- All results wait in this folder of DIR until the last is written. The template's has a name that no subject's can have.
local WAITING, WAITING_TEMPLATE = ".unfinished-template", ".template"

---@param parser any
local function declare(parser)
  parser:argument("images", "The cohort: two or more images."):args("2+")
  parser:option("-o --output", "The folder for the template, and for a result of each subject."):count(1):argname("DIR")
  parser:option("--transform", "The kind of transform.", "deformable"):choices(register_options.TRANSFORMS)
  parser:option("--metric", "How images are compared."):choices(register_options.METRICS)
  parser
    :option("--iterations", "Of deformable registration and averaging; 3.")
    :convert(numbers.count("--iterations"))
    :argname("N")
  parser
    :option("--spacing", "The side of the template's voxels.")
    :convert(numbers.positive("--spacing"))
    :argname("SIZE")
end

---The last `depth` parts of a path, without its ending, as the name of a folder.
---@param path string
---@param depth integer
---@return string name, boolean is_whole
local function name_of(path, depth)
  local parts = {}
  for part in path:gsub("%.[gG][zZ]$", ""):gsub("([^/])%.%w+$", "%1"):gmatch("[^/]+") do
    parts[#parts + 1] = part:find("[^.]") and part or nil
  end
  local name = table.concat(parts, "_", math.max(#parts - depth + 1, 1)):gsub("%c", "_"):gsub("^%.", "_")
  return name ~= "" and name or "image", depth >= #parts
end

---The files' own names, with as many of their folders in front as it takes to tell them all apart.
---@param paths string[]
---@return string[]
local function subject_names(paths)
  for depth = 1, math.huge do
    local names, first_with, clash, are_whole = {}, {}, nil, true
    for i, path in ipairs(paths) do
      local name, is_whole = name_of(path, depth)
      clash = clash or first_with[name] and { first_with[name], path }
      names[i], first_with[name], are_whole = name, path, are_whole and is_whole
    end
    if not clash then
      return names
    elseif are_whole then
      local problem = "%s and %s would share one folder of results; give each image once, under a name of its own"
      errors.raise(problem, errors.printable(clash[1]), errors.printable(clash[2]))
    end
  end
  error("unreachable")
end

---@param flags table
---@param name string
---@return string
local function subject_folder(flags, name)
  return ("%s/subjects/%s"):format(flags.output, name)
end

---@param flags table
---@param name string
---@return string
local function waiting_folder(flags, name)
  return ("%s/%s/%s"):format(flags.output, WAITING, name)
end

---Removes the folder where results wait, with all that a stopped run has left in it.
---@param flags table
local function remove_waiting(flags)
  local path = flags.output .. "/" .. WAITING
  local facts = system.stat(path, true)
  for _, name in ipairs(facts and facts.kind == "folder" and system.list(path) or {}) do
    folders.remove_leftovers(path .. "/" .. name)
    system.remove_flat(path .. "/" .. name)
  end
  os.remove(path)
end

---Refuses, before the long work, a folder that cannot be written or in which an input would be replaced.
---@param flags table
---@param names string[]
local function prepare_output(flags, names)
  template_folder.check_output(flags.output, flags.images)
  local among_results = {}
  for _, path in ipairs(flags.images) do
    among_results[#among_results + 1] = files.are_same(path:gsub("[^/]*$", "..", 1), flags.output .. "/subjects")
        and path
      or nil
  end
  for _, name in ipairs(names) do
    local path = subject_folder(flags, name)
    local problem = folders.own_folder_problem(flags.output .. "/subjects") or folders.own_folder_problem(path)
    if problem then
      errors.raise("%s", problem)
    end
    folder.check_output(path, request.IMAGE_FILES, among_results)
  end
  remove_waiting(flags)
  for _, name in ipairs(names) do
    files.make_folder(waiting_folder(flags, name))
  end
end

---@param flags table
---@param built mw.Template
local function write(flags, built)
  template_folder.write(built, waiting_folder(flags, WAITING_TEMPLATE), function(path)
    local pair = { slices.prepared(built.linear_average), slices.prepared(built.image) }
    local drawing = pictures.gallery(pair, { "Linear average", "Template" }, { bodies = {} })
    drawing.title = ("Template of %d images: %s"):format(#flags.images, built.report.status)
    files.write(path, figure.render(drawing, canvas.new({})))
  end)
end

---An earlier template goes first and the new one comes last, so that none ever lies beside another's subjects.
---@param flags table
---@param names string[]
local function publish(flags, names)
  local is_new, others = {}, {}
  folders.remove(flags.output)
  for _, name in ipairs(names) do
    folders.move(waiting_folder(flags, name), subject_folder(flags, name))
    is_new[name] = true
  end
  folders.move(waiting_folder(flags, WAITING_TEMPLATE), flags.output)
  remove_waiting(flags)

  for _, name in ipairs(system.list(flags.output .. "/subjects")) do
    local is_other = not is_new[name] and files.exists(subject_folder(flags, name) .. "/" .. folders.REPORT)
    others[#others + 1] = is_other and errors.printable(name) or nil
  end
  if #others > 0 then
    errors.warn("these results in subjects/ do not go with the new template: %s", table.concat(others, ", "))
  end
end

---@param flags table
---@return integer
local function run(flags)
  local start, names = mw.clock(), subject_names(flags.images)
  values.ask(0, "the output folder", prepare_output, flags, names)
  local built = mw.template(flags.images, {
    transform = flags.transform,
    metric = flags.metric,
    iterations = flags.iterations,
    spacing = flags.spacing,
    device = flags.device,
    on_subject = function(index, registration, scan)
      folder.write(registration, waiting_folder(flags, names[index]), false, request.image_writers(registration, scan))
    end,
  })
  progress.stop()

  local report = built.report
  if mw.cluster.rank == 0 then
    for index, subject in ipairs(report.subjects) do
      subject.name, subject.path = names[index], flags.images[index]
    end
    write(flags, built)
    publish(flags, names)
    for _, note in ipairs(report.notes) do
      errors.warn("%s", note)
    end
    local summary = "%s: %s template of %d images in %.1f s; the results are in %s"
    print(summary:format(report.status, report.transform, #names, mw.clock() - start, errors.printable(flags.output)))
  end
  return report.status == "failed" and 1 or 0
end

---@type mw.Command
return {
  summary = "Build the unbiased average image of a cohort.",
  example = "moonwarp template scans/*.nii.gz -o average",
  is_job = true,
  is_collective = true,
  declare = declare,
  run = run,
}
