-- moonwarp apply
local chain = require("moonwarp.transform.chain")
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local folder = require("moonwarp.register.folder")
local image = require("moonwarp.image")
local images = require("moonwarp.io.images")
local mw = require("moonwarp")
local reports = require("moonwarp.register.report")
local result = require("moonwarp.register.result")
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
---@param thing any
---@return any
local function carry(flags, thing)
  local is_image, grid = image.is_image(thing), flags.grid and mw.image.read(flags.grid)
  local registration
  if not files.exists(flags.registration) then
    errors.raise("there is no folder or file %s", errors.printable(flags.registration))
  elseif not files.is_folder(flags.registration) then
    local space = is_image and thing.space or grid and grid.space or "ras"
    registration = from_transform_files({ flags.registration, unpack(flags["then"]) }, space, flags.device)
    if is_image and not grid and not registration._grids[flags.to] then
      errors.raise(
        "a transform file does not say what grid the result is to have; give --grid with the %s image",
        flags.to
      )
    end
  elseif #flags["then"] > 0 then
    errors.raise("--then goes with a transform file, not with a registration's folder")
  else
    registration = mw.read_registration(flags.registration, { device = flags.device })
  end
  local options = { labels = flags.labels, interpolation = flags.interpolation, grid = is_image and grid or nil }
  return registration["to_" .. flags.to](registration, thing, options)
end

-- The formats that hold only whole numbers, and the greatest value of the types they take.
local WHOLE_FORMATS, GREATEST = { PNG = true, JPEG = true }, { uint8 = 255, uint16 = 65535 }

---@param flags table
local function run(flags)
  local inputs = { flags.input, flags.registration, flags.grid or flags.input, unpack(flags["then"]) }
  for _, name in ipairs(folder.OWN_FILES) do
    inputs[#inputs + 1] = flags.registration .. "/" .. name
  end
  for _, input in ipairs(inputs) do
    if files.are_same(input, flags.output) then
      errors.raise("the result would replace the input %s; choose another name", errors.printable(input))
    end
  end
  local thing, labels = things.read(flags.input)
  if image.is_image(thing) or mw.is_tensor(thing) then
    thing = thing:to(flags.device)
  else
    flags.device = "cpu" -- a mesh is carried where it was read
  end
  local carried, dtype = carry(flags, thing), image.is_image(thing) and thing.data.dtype
  if GREATEST[dtype] and carried.data.dtype ~= dtype and WHOLE_FORMATS[images.format(flags.output)] then
    carried = carried:with_data(carried.data:round():clip(0, GREATEST[dtype]):astype(dtype))
  end
  things.write(flags.output, carried, labels)
end

---@type mw.Command
return {
  summary = "Carry an image, labels, points or a mesh through a registration.",
  example = "moonwarp apply out atlas_labels.nii.gz -o labels.nii.gz --to moving --labels",
  is_job = true,
  declare = declare,
  run = run,
}
