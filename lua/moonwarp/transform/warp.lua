-- Resampling an image through a transform.
local args = require("moonwarp.args")
local base = require("moonwarp.transform.base")
local convert = require("moonwarp.convert")
local errors = require("moonwarp.errors")
local field = require("moonwarp.transform.field")
local image = require("moonwarp.image")
local ops = require("moonwarp.ops")

---@class mw.WarpOptions
---@field labels? boolean take the nearest voxel's exact value, in its own type; the default for bool and for NIfTI's label intent
---@field interpolation? "linear"|"cubic"|"nearest" "linear" by default; "nearest" is the same as `labels`
---@field outside? number the value beyond the image; 0

---A function from world points [n, d] to the values of the voxels that hold them, [(t,) n, c]. The values are copied, so
---no type loses a digit.
---@param source mw.Image
---@param outside mw.Tensor
---@return fun(points: mw.Tensor): mw.Tensor
local function nearest_sampler(source, outside)
  local data, size = source.data, source.size
  local voxels = data:reshape(data.rank == 5 and { #data, -1, data:size(-1) } or { -1, data:size(-1) })
  local strides = { 1, size[1], size[3] and size[1] * size[2] }
  return function(points)
    local cells = (source:to_index(points) + 0.5):floor()
    local inside = cells:ge(0):logical_and(cells:lt(size)):all(1)
    local places = ops.where(inside, ops.matmul(cells, strides), 0):astype("int64")
    return ops.where(inside:unsqueeze(1), voxels:gather(places, -2), outside)
  end
end

---@class mw.Transform
local Transform = base.methods

---The image `source` as seen on `grid`, where the transform takes the grid's points to those of `source`. However long a
---chain is, the image is interpolated once. Every channel, and every volume of a series, moves alike. Integers become
---floats unless they are labels.
---
---    local picture = mw.image.new(mw.rand({ 20, 30, 1 }))
---    mw.transform.linear({ { 1, 0, 5 }, { 0, 1, 0 } }):resample(picture, picture)
---@param source mw.Image
---@param grid mw.Image only its size and its place in the world count
---@param opts? mw.WarpOptions
---@return mw.Image
function Transform:resample(source, grid, opts)
  local fn = "resample"
  local d, kind = base.check(fn, args.SELF, self).dimensions, base.kinds[self.kind]
  local options = args.options(fn, opts, { labels = args.NONE, interpolation = args.NONE, outside = 0 })
  source, grid = image.check(fn, "the image", source), image.check(fn, "grid", grid)
  if d == 2 then
    source, grid = image.flattened(source), image.flattened(grid)
  end
  local data = source.data:detach()
  if source.dimensions ~= d then
    errors.raise("%s: the image is %d-D, but the transform is %d-D", fn, source.dimensions, d)
  elseif data.device ~= self.device then
    errors.raise("%s: the image is on %s, but the transform is on %s; move one with :to", fn, data.device, self.device)
  end
  local labels = options.labels
  if labels == nil then
    labels = options.interpolation == nil and (data.dtype == "bool" or source.intent == image.LABELS)
  end
  local interpolation = options.interpolation or (labels and "nearest" or "linear")
  if args.boolean(fn, "labels", labels) and interpolation ~= "nearest" then
    errors.raise("%s: labels are never interpolated, so leave out `interpolation`", fn)
  end

  local sample
  if interpolation == "nearest" then
    sample = nearest_sampler(source, convert.tensor(fn, "outside", options.outside, data.dtype, data.device))
  else
    data = (data.dtype:find("int") or data.dtype == "bool") and data:astype("float32") or data
    local real = source:with_data(data:contiguous())
    sample = function(points)
      return real:sample(points, { interpolation = interpolation, outside = options.outside })
    end
  end

  local shape, is_series = field.shape_of(fn, self, grid), data.rank == 5
  shape[#shape + 1] = data:size(-1)
  local result =
    ops.zeros(is_series and { #data, unpack(shape) } or shape, { dtype = data.dtype, device = data.device })
  local rows = result:reshape(is_series and { #data, -1, data:size(-1) } or { -1, data:size(-1) })

  -- Cubic interpolation filters the whole image at each call, so it takes the grid in one piece.
  field.each_piece(self, grid, interpolation == "cubic", function(first, world)
    rows:slice(-2, first, first + #world):assign(sample(kind.apply(self, world)))
  end)
  local intent = (source.intent ~= image.LABELS or interpolation == "nearest") and source.intent or 0
  return image.assemble(result, grid, { intent = intent, time_step = source.time_step })
end
