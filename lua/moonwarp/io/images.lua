-- Images in files. The formats are in C, behind one table.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local errors = require("moonwarp.errors")
local ffi = require("ffi")
local handle = require("moonwarp.handle")
local image = require("moonwarp.image")

local images = {}

local SPACES = { ras = C.MW_SPACE_RAS, pixels = C.MW_SPACE_PIXELS }

local function pass_on_warnings()
  for line in ffi.string(C.mw_last_warnings()):gmatch("[^\n]+") do
    errors.warn("%s", errors.printable(line))
  end
end

---The image format that a path would be read as, such as "NIfTI"; nil if there is none.
---@param path string
---@return string?
function images.format(path)
  local name = C.mw_image_format(path)
  return name ~= nil and ffi.string(name) or nil
end

---Reads NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF, or a folder of DICOM slices.
---
---    mw.image.write("scan.nii.gz", mw.image.new(mw.rand({ 4, 5, 6, 1 })))
---    local scan = mw.image.read("scan.nii.gz")
---@param path string
---@param opts? { form?: "sform"|"qform" } which to take from a NIfTI file that has both; the sform by default
---@return mw.Image
function images.read(path, opts)
  local fn = "image.read"
  local form = args.options(fn, opts, { form = "sform" }).form
  local prefer_qform = args.choice(fn, "form", form, { sform = false, qform = true })
  local options = ffi.new("mw_image_options", ffi.sizeof("mw_image_options"), prefer_qform)
  local found = ffi.new("mw_image", { size = ffi.sizeof("mw_image") }) --[[@as any]]
  handle.run(C.mw_image_read, args.string(fn, "path", path), options, found)
  local result = image.new(handle.wrap(found.data), {
    affine = handle.call(C.mw_from_host, found.affine, convert.shape(fn, { 4, 4 }), C.MW_FLOAT64, C.MW_CPU),
    space = found.space == SPACES.ras and "ras" or "pixels",
    intent = found.intent,
    time_step = found.time_step > 0 and found.time_step or nil,
  })
  pass_on_warnings()
  return result
end

---Writes an image in the format that the name's ending says. A failure leaves the old file whole.
---
---    mw.image.write("scan.nrrd", mw.image.new(mw.rand({ 4, 5, 6, 1 }), { spacing = 2 }))
---@param path string
---@param picture mw.Image
function images.write(path, picture)
  local fn = "image.write"
  args.string(fn, "path", path)
  local data = convert.tensor(fn, "image.data", image.check(fn, "image", picture).data)
  local described = ffi.new("mw_image", {
    size = ffi.sizeof("mw_image"),
    data = handle.pointer(data),
    affine = image.check_affine(fn, picture.affine):totable(),
    space = args.choice(fn, "space", picture.space, SPACES),
    intent = args.integer(fn, "intent", picture.intent, 0, 32767),
    time_step = args.number(fn, "time_step", picture.time_step or 0, 0),
  })
  handle.run(C.mw_image_write, path, { pointers = described, owners = data })
  pass_on_warnings()
end

return images
