-- A registration as a folder of files. docs/registration.md lists them.
local archive = require("moonwarp.io.archive")
local args = require("moonwarp.args")
local chain = require("moonwarp.transform.chain")
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local field = require("moonwarp.transform.field")
local files = require("moonwarp.io.files")
local images = require("moonwarp.io.images")
local json = require("moonwarp.io.json")
local ops = require("moonwarp.ops")
local result = require("moonwarp.register.result")
local system = require("moonwarp.io.system")
local transform_files = require("moonwarp.transform.files")

local folder = {}

local KIND, VERSION = "registration", 1

-- The report is moved into place last, so it marks a folder as whole.
local REPORT = "report.json"

-- Where the files wait until all are written.
local STAGING = ".unfinished"

folder.REPORT, folder.STAGING = REPORT, STAGING

-- What `folder.write` may write by itself.
local OWN_FILES = "report.json field.nii.gz inverse_field.nii.gz jacobian.nii.gz affine.mat"
  .. " to_fixed.npz to_moving.npz matches.npy"

---Each writes one file, whose path it is given.
---@alias mw.Writers table<string, fun(path: string)>

---The files of the result that a folder holds. A new result must not be mixed with them; all else there is the user's.
---@param path string
---@return string[]
local function earlier_files(path)
  local report, names = errors.try(json.read, path .. "/" .. REPORT), {}
  for _, name in ipairs(report and report.moonwarp and type(report.files) == "table" and report.files or {}) do
    names[#names + 1] = type(name) == "string" and name:match("^%w[%w_.]*$") or nil
  end
  return names
end

---Refuses a folder that cannot take a result, or in which one would replace an input.
---@param path string
---@param extras string[] the names of the files that are to be written besides the registration's own
---@param inputs string[] paths
function folder.check_output(path, extras, inputs)
  if files.exists(path) and not files.is_folder(path) then
    errors.raise("%s is a file, but the results need a folder", errors.printable(path))
  end
  for name in table.concat({ OWN_FILES, table.concat(extras, " "), unpack(earlier_files(path)) }, " "):gmatch("%S+") do
    for _, input in ipairs(inputs) do
      if files.are_same(input, path .. "/" .. name) then
        errors.raise("the results would replace the input %s; choose another folder", errors.printable(input))
      end
    end
  end
end

---@param writers mw.Writers
---@return string[] # sorted, but with the report last
local function names_of(writers)
  local names = {}
  for name in each(writers) do
    names[#names + 1] = name ~= REPORT and name or nil
  end
  table.sort(names)
  names[#names + 1] = REPORT
  return names
end

---Removes what a writer that was killed has left in a result's folder.
---@param path string
function folder.remove_leftovers(path)
  system.remove_flat(path .. "/" .. STAGING)
end

---Writes every file into a hidden folder first, so that a failure or Ctrl-C leaves `path` as it was.
---@param path string
---@param writers mw.Writers
---@param is_durable boolean whether the report must vouch for the other files even after a power cut
local function write_together(path, writers, is_durable)
  local staging, names = ("%s/%s/"):format(path, STAGING), names_of(writers)
  local sync = is_durable and system.sync or function(_) end
  local existed, outdated, is_written = files.exists(path), earlier_files(path), false

  -- It can be called again, to go on where Ctrl-C stopped it.
  local function move_into_place()
    if files.exists(staging .. REPORT) and os.remove(path .. "/" .. REPORT) then
      sync(path)
    end
    for _, name in ipairs(outdated) do
      if not writers[name] then
        os.remove(path .. "/" .. name)
      end
    end
    for _, name in ipairs(names) do
      if name == REPORT then
        sync(path)
      end
      if files.exists(staging .. name) then
        files.move(staging .. name, path .. "/" .. name)
      end
    end
    sync(path)
    sync(path .. "/..")
  end

  local ok, problem = pcall(function()
    folder.remove_leftovers(path)
    files.make_folder(staging)
    for _, name in ipairs(names) do
      ops.scope(writers[name], staging .. name)
      sync(staging .. name)
    end
    is_written = true
    move_into_place()
  end)
  if is_written and errors.is_interrupt(problem) then
    move_into_place()
  end
  folder.remove_leftovers(path)
  if not ok then
    if not existed then
      os.remove(path)
    end
    error(problem, 0)
  end
end

folder.write_together = write_together

---The determinant of the Jacobian of `t` at the voxels of `grid`.
---@param t mw.Transform
---@param grid mw.Image
---@return mw.Image
local function jacobian_image(t, grid)
  local shape = field.shape_of("save", t, grid)
  shape[#shape + 1] = 1
  local determinants = ops.zeros(shape, { device = t.device })
  field.each_piece(t, grid, false, function(first, world)
    determinants:reshape(-1):slice(0, first, first + #world):assign(ops.det(t:jacobian(world)))
  end)
  return grid:with_data(determinants, { intent = 0 })
end

---@param outcome mw.Outcome
---@param grids { fixed: mw.Image, moving: mw.Image }
---@param with_jacobian boolean
---@return mw.Writers
local function image_writers(outcome, grids, with_jacobian)
  local writers = {}
  writers["field.nii.gz"] = function(path)
    outcome.to_moving:to_field(grids.fixed):save(path)
  end
  writers["inverse_field.nii.gz"] = function(path)
    outcome.to_fixed:to_field(grids.moving):save(path)
  end
  writers["affine.mat"] = function(path)
    outcome.linear:save(path, { space = grids.fixed.space })
  end
  writers["jacobian.nii.gz"] = with_jacobian
      and function(path)
        images.write(path, jacobian_image(outcome.to_moving, grids.fixed))
      end
    or nil
  return writers
end

---@param registration mw.Registration
---@param path string
---@param with_jacobian boolean
---@param extras mw.Writers more files, to appear together with the registration's own
---@param job? table a batch's record. It goes into the report with the files' sizes, and all is forced to the disk
function folder.write(registration, path, with_jacobian, extras, job)
  local outcome, grids = registration._outcome, registration._grids
  local writers = grids.fixed and image_writers(outcome, grids --[[@as table]], with_jacobian) or {}
  for _, name in ipairs(grids.fixed and {} or { "to_fixed", "to_moving" }) do
    writers[name .. ".npz"] = function(file)
      outcome[name]:save(file)
    end
  end
  for name, writer in each(extras) do
    writers[name] = writer
  end
  local matches = registration.report.matches
  writers["matches.npy"] = matches and function(file)
    archive.save(file, matches:to("cpu"))
  end
  writers[REPORT] = function(file)
    local report = { moonwarp = ("%s %d"):format(KIND, VERSION), of = grids.fixed and "images" or "points" }
    report.files = names_of(writers)
    for key, value in each(registration.report) do
      report[key] = report[key] or value
    end
    report.matches, report.job = nil, job
    if job then
      job.sizes = {}
      for _, name in ipairs(report.files) do
        job.sizes[name] = name ~= REPORT and system.stat(("%s/%s/%s"):format(path, STAGING, name)).size or nil
      end
    end
    json.write(file, report)
  end
  write_together(path, writers, job ~= nil)
end

---@class mw.Registration
local Registration = result.methods

---Writes the transforms and the report into a folder, which `mw.read_registration` and `moonwarp apply` read.
---
---    local cloud = mw.rand({ 100, 3 }) * { 3, 2, 1 }
---    local r = mw.register(cloud, cloud + 0.1, { transform = "rigid" })
---    r:save("out")
---@param path string
---@param opts? { jacobian?: boolean } for images, write the Jacobian's determinant too
function Registration:save(path, opts)
  local with_jacobian = args.boolean("save", "jacobian", args.options("save", opts, { jacobian = false }).jacobian)
  folder.write(result.check("save", self), args.string("save", "path", path), with_jacobian, {})
end

---@param path string
---@param report mw.Report
---@param device string
---@return mw.Registration
local function read_of_images(path, report, device)
  local forward = transform_files.read(path .. "/field.nii.gz"):to(device) --[[@as mw.Field]]
  local back = transform_files.read(path .. "/inverse_field.nii.gz"):to(device) --[[@as mw.Field]]
  local linear = transform_files.read(path .. "/affine.mat", { space = forward.space }):to(device)
  local outcome = { to_moving = linear, to_fixed = linear:inverse(), linear = linear, report = report }
  if report.transform == "deformable" then
    outcome.to_moving = chain.extended(forward, outcome.to_moving)
    outcome.to_fixed = chain.extended(back, outcome.to_fixed)
  end
  return result.new(outcome, { fixed = forward.displacements, moving = back.displacements })
end

---Reads the folder that `r:save` or `moonwarp register` wrote.
---
---    local cloud = mw.rand({ 100, 3 }) * { 3, 2, 1 }
---    mw.register(cloud, cloud + 0.1, { transform = "rigid" }):save("out")
---    print(mw.read_registration("out").report.status)
---@param path string
---@param opts? { device?: string }
---@return mw.Registration
function folder.read(path, opts)
  local fn = "read_registration"
  local device = args.options(fn, opts, { device = "cpu" }).device
  local report_path = args.string(fn, "path", path) .. "/" .. REPORT
  if not files.exists(report_path) then
    errors.raise("%s holds no finished registration: it has no %s", errors.printable(path), REPORT)
  end
  local report = json.read(report_path)
  local version = tonumber(tostring(report.moonwarp):match("^" .. KIND .. " (%d+)$"))
  if not version or type(report.notes) ~= "table" then
    errors.raise("%s is not the report of a moonwarp registration", errors.printable(report_path))
  elseif version > VERSION then
    local problem =
      "%s is in version %d of the registration format, and this moonwarp reads up to version %d; upgrade it"
    errors.raise(problem, errors.printable(path), version, VERSION)
  end
  if report.of == "images" then
    return read_of_images(path, report, device)
  end
  report.matches = report.inlier_share and archive.load(path .. "/matches.npy"):to(device)
  local to_moving = transform_files.read(path .. "/to_moving.npz"):to(device)
  return result.new(
    { to_moving = to_moving, to_fixed = transform_files.read(path .. "/to_fixed.npz"):to(device), report = report },
    {}
  )
end

return folder
