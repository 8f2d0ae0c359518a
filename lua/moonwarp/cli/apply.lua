-- moonwarp apply
local chain = require("moonwarp.transform.chain")
local errors = require("moonwarp.errors")
local image = require("moonwarp.image")
local mw = require("moonwarp")
local result = require("moonwarp.register.result")
local things = require("moonwarp.cli.things")

---@param parser any
local function declare(parser)
  parser:argument("registration", "The folder that `register` wrote, or a transform file of ITK or ANTs.")
  parser:argument("input", "An image, a label map, a series, points or a mesh.")
  parser:option("-o --output", "The file to write."):count(1):argname("FILE")
  parser:option("--to", "The space to go to."):choices({ "fixed", "moving" }):count(1)
  parser:flag("--labels", "Keep the image's type and exact values.")
  parser:option("--interpolation", "For images; linear by default."):choices({ "linear", "cubic", "nearest" })
  parser:option("--grid", "An image whose grid the result is to have."):argname("FILE")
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
  end
  local to_moving = mw.transform.chain(steps)
  local report = { status = "ok", notes = {}, transform = "deformable", options = {}, timings = {} }
  local outcome = { to_moving = to_moving, to_fixed = to_moving:inverse(), report = report }
  return result.new(outcome, { fixed = chain.steps(to_moving)[1].displacements })
end

---@param flags table
---@param thing any
---@return any
local function carry(flags, thing)
  local is_image = image.is_image(thing)
  local registration
  local inside = io.open(flags.registration .. "/.")
  if not inside then
    local space = is_image and thing.space or "ras"
    registration = from_transform_files({ flags.registration, unpack(flags["then"]) }, space, flags.device)
    if is_image and not flags.grid and not registration._grids[flags.to] then
      errors.raise(
        "a transform file does not say what grid the result is to have; give --grid with the %s image",
        flags.to
      )
    end
  elseif inside:close() and #flags["then"] > 0 then
    errors.raise("--then goes with a transform file, not with a registration's folder")
  else
    registration = mw.read_registration(flags.registration, { device = flags.device })
  end
  local options =
    { labels = flags.labels, interpolation = flags.interpolation, grid = flags.grid and mw.image.read(flags.grid) }
  return registration["to_" .. flags.to](registration, thing, options)
end

---@param flags table
local function run(flags)
  local thing, labels = things.read(flags.input)
  if image.is_image(thing) or mw.is_tensor(thing) then
    thing = thing:to(flags.device)
  else
    flags.device = "cpu" -- a mesh is carried where it was read
  end
  things.write(flags.output, carry(flags, thing), labels)
end

---@type mw.Command
return {
  summary = "Carry an image, labels, points or a mesh through a registration.",
  example = "moonwarp apply out atlas_labels.nii.gz -o labels.nii.gz --to moving --labels",
  is_job = true,
  declare = declare,
  run = run,
}
