-- moonwarp apply
local chain = require("moonwarp.transform.chain")
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local images = require("moonwarp.io.images")
local listing = require("moonwarp.io.folder.listing")
local mw = require("moonwarp")
local reports = require("moonwarp.register.report")
local result = require("moonwarp.register.result")
local sources = require("moonwarp.io.sources")
local things = require("moonwarp.request.things")

---@param parser any
local function declare(parser)
  parser:argument("registration", "The folder that `register` wrote, or a transform file of ITK or ANTs.")
  parser:argument("input", "An image, a label map, a series, points or a mesh.")
  parser:option("-o --output", "The file to write."):count(1):argname("FILE")
  parser:option("--to", "The space to go to."):choices({ "fixed", "moving" }):count(1)
  parser:flag("--labels", "Keep the image's type and exact values.")
  parser:option("--interpolation", "For images; linear by default."):choices({ "linear", "cubic", "nearest" })
  parser
    :option("--grid", "An image whose grid the result is to have. A picture also tells that points are in pixels.")
    :argname("FILE")
  parser:option("--then", "A further transform file, as in ANTs' list: Warp --then Affine."):count("*"):argname("FILE")
end

---Transform files, each taking points towards the moving space. A field's own grid serves as the fixed one.
---@param paths string[]
---@param space string
---@param device string
---@return mw.Registration
local function from_transform_files(paths, space, device)
  local steps = {}
  for i, path in ipairs(paths) do
    steps[i] = mw.transform.read(path, { space = space }):to(device)
    space = steps[i].kind == "field" and steps[i].space or space
  end
  local to_moving = mw.transform.chain(steps)
  local report = reports.new("images", { transform = "deformable" }, {})
  local outcome = { to_moving = to_moving, to_fixed = to_moving:inverse(), report = report }
  return result.new(outcome, { fixed = chain.steps(to_moving)[1].displacements })
end

---@param flags table
---@param space string
---@return mw.Registration
local function read_registration(flags, space)
  if not files.exists(flags.registration) then
    errors.raise("there is no folder or file %s", errors.printable(flags.registration))
  elseif not files.is_folder(flags.registration) then
    return from_transform_files({ flags.registration, unpack(flags["then"]) }, space, flags.device)
  elseif #flags["then"] > 0 then
    errors.raise("--then goes with a transform file, not with a registration's folder")
  end
  return mw.read_registration(flags.registration, { device = flags.device })
end

---@param flags table
---@param thing mw.Image
---@param grid? mw.Image
---@return mw.Image
local function carry(flags, thing, grid)
  local registration = read_registration(flags, thing.space)
  if not grid and not files.is_folder(flags.registration) and not registration._grids[flags.to] then
    errors.raise(
      "a transform file does not say what grid the result is to have; give --grid with the %s image",
      flags.to
    )
  end
  local options = { labels = flags.labels, interpolation = flags.interpolation, grid = grid }
  return registration["to_" .. flags.to](registration, thing, options)
end

-- The formats that hold only whole numbers, and the greatest value of the types they take.
local WHOLE_FORMATS, GREATEST = { PNG = true, JPEG = true }, { uint8 = 255, uint16 = 65535 }

---@param flags table
local function run(flags)
  local inputs = { flags.input, flags.grid or flags.input, unpack(flags["then"]) }
  local from = flags.registration
  for _, path in ipairs(files.is_folder(from) and listing.files(from, from .. "/") or { from }) do
    inputs[#inputs + 1] = path
  end
  sources.spare(sources.of(inputs), flags.output, "name")
  local grid = flags.grid and mw.image.read(flags.grid)
  if things.kind(flags.input) ~= "image" then
    if flags.labels or flags.interpolation then
      errors.raise("--%s is for images only", flags.labels and "labels" or "interpolation")
    end
    return things.carry(flags.input, flags.output, read_registration(flags, grid and grid.space or "ras"), flags.to)
  elseif things.kind(flags.output) ~= "image" then
    errors.raise("%s does not name a format for images", errors.printable(flags.output))
  end
  local thing = mw.image.read(flags.input):to(flags.device)
  local carried, dtype = carry(flags, thing, grid), thing.data.dtype
  if GREATEST[dtype] and carried.data.dtype ~= dtype and WHOLE_FORMATS[images.format(flags.output)] then
    carried = carried:with_data(carried.data:round():clip(0, GREATEST[dtype]):astype(dtype))
  end
  mw.image.write(flags.output, carried)
end

---@type mw.Command
return {
  summary = "Carry an image, labels, points or a mesh through a registration.",
  example = "moonwarp apply out atlas_labels.nii.gz -o labels.nii.gz --to moving --labels",
  is_job = true,
  declare = declare,
  run = run,
}
