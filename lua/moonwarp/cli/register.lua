-- moonwarp register
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local folder = require("moonwarp.register.folder")
local mw = require("moonwarp")
local overview = require("moonwarp.draw.overview")
local progress = require("moonwarp.progress")
local things = require("moonwarp.cli.things")

---@param parser any
local function declare(parser)
  parser:argument("fixed", "The image, cloud or mesh that stays.")
  parser:argument("moving", "The one that is brought to it.")
  parser:option("-o --output", "The folder for the results."):count(1):argname("DIR")
  parser
    :option("--transform", "The kind of transform.", "deformable")
    :choices({ "rigid", "similarity", "affine", "deformable" })
  parser
    :option("--initial", "Where to start: an earlier result's folder, or a transform from fixed points to moving ones.")
    :argname("FILE")
  parser:option("--fixed-landmarks", "A point file, paired row by row with --moving-landmarks."):argname("FILE")
  parser:option("--moving-landmarks", "The same points in the moving space."):argname("FILE")
  parser
    :option("--metric", 'For images: how they are compared; "none" fits the landmarks alone.')
    :choices({ "auto", "lncc", "mi", "mind", "ssd", "none" })
  parser:option("--fixed-mask", "For images: only its non-zero voxels count."):argname("FILE")
  parser:option("--moving-mask", "Likewise for the moving image."):argname("FILE")
  parser:flag("--jacobian", "For images: write the Jacobian's determinant too.")
  parser:option("--method", "For clouds: the deformable method."):argname("NAME")
end

---Pairs two landmark files by row. A pair is left out if either file lacks its point.
---@param fixed_path string
---@param moving_path string
---@return mw.Tensor fixed, mw.Tensor moving
local function read_landmarks(fixed_path, moving_path)
  local fixed, fixed_rows = mw.points.read(fixed_path)
  local moving, moving_rows = mw.points.read(moving_path)
  local same = fixed_rows:unsqueeze(1):eq(moving_rows)
  local paired = same:sum():item()
  if paired < math.max(#fixed, #moving) then
    errors.warn("the landmark files hold %d and %d points; only %d pairs are used", #fixed, #moving, paired)
  end
  return fixed[same:any(1)], moving[same:any(0)]
end

---@param flags table
---@param space string
---@return table # the options of mw.register
local function read_options(flags, space)
  local device = flags.device
  local options = { transform = flags.transform, metric = flags.metric, method = flags.method }
  if flags.initial and files.is_folder(flags.initial) then
    options.initial = mw.read_registration(flags.initial, { device = device }):transform("moving")
  elseif flags.initial then
    options.initial = mw.transform.read(flags.initial, { space = space }):to(device)
  end
  options.fixed_mask = flags.fixed_mask and mw.image.read(flags.fixed_mask):to(device)
  options.moving_mask = flags.moving_mask and mw.image.read(flags.moving_mask):to(device)
  if flags.fixed_landmarks and flags.moving_landmarks then
    local fixed, moving = read_landmarks(flags.fixed_landmarks, flags.moving_landmarks)
    options.fixed_landmarks, options.moving_landmarks = fixed:to(device), moving:to(device)
  elseif flags.fixed_landmarks or flags.moving_landmarks then
    errors.raise("--fixed-landmarks and --moving-landmarks go together")
  end
  return options
end

---@param flags table
---@param extras string[]
local function check_output(flags, extras)
  local inputs = {}
  for name in ("fixed moving initial fixed_mask moving_mask fixed_landmarks moving_landmarks"):gmatch("%S+") do
    inputs[#inputs + 1] = flags[name]
  end
  folder.check_output(flags.output, extras, inputs)
end

---@param flags table
---@return mw.Registration, mw.Writers
local function register_images(flags)
  local warped_name, picture_name = "warped.nii.gz", "overview.png"
  check_output(flags, { warped_name, picture_name })
  local fixed, moving = mw.image.read(flags.fixed):to(flags.device), mw.image.read(flags.moving):to(flags.device)
  local registration = mw.register(fixed, moving, read_options(flags, fixed.space))
  local grids = registration._grids --[[@as table]]
  return registration,
    {
      [warped_name] = function(path)
        mw.image.write(path, registration:to_fixed(moving))
      end,
      [picture_name] = function(path)
        mw.image.write(path, overview.of_images(grids.fixed, grids.moving, registration._outcome))
      end,
    }
end

---@param flags table
---@return mw.Registration, mw.Writers
local function register_points(flags)
  local warped_name, picture_name = "warped" .. things.ending(flags.moving), "overview.svg"
  check_output(flags, { warped_name, picture_name })
  local fixed, moving = mw.points.read(flags.fixed):to(flags.device), mw.points.read(flags.moving):to(flags.device)
  local registration = mw.register(fixed, moving, read_options(flags, "ras"))
  return registration,
    {
      [warped_name] = function(path)
        local thing, labels = things.read(flags.moving)
        things.write(path, registration:to("cpu"):to_fixed(thing), labels)
      end,
      [picture_name] = function(path)
        files.write(path, overview.of_clouds(fixed, moving, registration:to_fixed(moving)))
      end,
    }
end

---@param flags table
---@return integer
local function run(flags)
  local of_images = things.kind(flags.fixed) == "image"
  if of_images ~= (things.kind(flags.moving) == "image") then
    local cloud, other = flags.fixed, flags.moving
    if of_images then
      cloud, other = other, cloud
    end
    errors.raise(
      "%s holds points and %s does not; give two images or two clouds",
      errors.printable(cloud),
      errors.printable(other)
    )
  elseif flags.jacobian and not of_images then
    errors.raise("--jacobian is for images only")
  end
  local start = mw.clock()
  local registration, extras = (of_images and register_images or register_points)(flags)
  progress.update("writing", 0.9)
  folder.write(registration, flags.output, flags.jacobian or false, extras)
  progress.stop()

  local report = registration.report
  for _, note in ipairs(report.notes) do
    errors.warn("%s", note)
  end
  local summary = "%s: %s registration in %.1f s; the results are in %s"
  print(summary:format(report.status, report.transform, mw.clock() - start, errors.printable(flags.output)))
  return report.status == "failed" and 1 or 0
end

---@type mw.Command
return {
  summary = "Register two images, or two clouds or meshes.",
  example = "moonwarp register template.nii.gz scan.nii.gz -o out --transform affine",
  is_job = true,
  declare = declare,
  run = run,
}
