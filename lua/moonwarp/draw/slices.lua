-- Pictures of images: slices, overlays and deformed grids. A picture is a float32 tensor [y, x, 3] from 0 to 1, on the CPU.
local field = require("moonwarp.transform.field")
local ops = require("moonwarp.ops")

local slices = {}

local DOUBLE = { dtype = "float64" }

-- Values are scaled by percentiles of about this many voxels.
local WINDOW_SAMPLES = 50000

local GRID_CELLS = 20

---A plane through an image.
---@class mw.Plane
---@field points mw.Tensor [y, x, d]: the world point of each pixel, on the image's device
---@field axes integer[] the world axes that run across and down
---@field step number the side of a pixel

---The world's box round an image, as its centre and its sides.
---@param grid mw.Image
---@return number[] centre, number[] sides
local function bounds(grid)
  local d, matrix = grid.dimensions, field.to_world(grid):slice(0, 0, -1)
  local linear, size = matrix:slice(1, 0, d), ops.tensor(grid.size, DOUBLE)
  return (ops.matmul(linear, (size - 1) / 2) + matrix:select(1, d)):totable(), ops.matmul(linear:abs(), size):totable()
end

---The planes to show an image in, all to one scale. A volume gives an axial, a coronal and a sagittal one through its
---centre, with right to the right and up or front at the top. A 2-D image gives itself, as viewers show it.
---@param grid mw.Image
---@param pixels integer along the longest side
---@return mw.Plane[]
function slices.planes(grid, pixels)
  local centre, sides = bounds(grid)
  local step, planes = math.max(unpack(sides)) / pixels, {}
  local is_volume = grid.dimensions == 3
  local across_sign = (is_volume or grid.space == "pixels") and 1 or -1
  local down_sign = grid.space == "pixels" and 1 or -1

  ---@param axis integer
  ---@param sign number
  ---@return mw.Tensor # [count, d]
  local function offsets(axis, sign)
    local count = math.max(1, math.floor(sides[axis + 1] / step + 0.5))
    return (ops.arange(count, DOUBLE) - (count - 1) / 2):unsqueeze(1) * ops.eye(#sides, DOUBLE)[axis] * (sign * step)
  end
  for i, axes in ipairs(is_volume and { { 0, 1 }, { 0, 2 }, { 1, 2 } } or { { 0, 1 } }) do
    local points = offsets(axes[2], down_sign):unsqueeze(1) + offsets(axes[1], across_sign) + centre
    planes[i] = { points = points:to(grid.data.device), axes = axes, step = step }
  end
  return planes
end

---A function that gives the image's brightness at world points, [y, x, 1], from 0 to 1 between two percentiles.
---@param source mw.Image of which a series shows its first volume, and several channels their mean
---@return fun(points: mw.Tensor): mw.Tensor
function slices.shader(source)
  local data = source.data.rank == 5 and source.data[0] or source.data
  local grey = data:size(-1) == 1 and data:astype("float32") or data:astype("float32"):mean(-1, { keepdims = true })
  local some = grey:reshape(-1):slice(0, nil, nil, 1 + 2 * math.floor(grey:size() / WINDOW_SAMPLES / 2)):to("cpu")
  some = some[some:isfinite()]
  local low, high = 0, 1
  if #some > 0 then
    low, high = some:quantile(0.01):item(), some:quantile(0.995):item()
    high = high > low and high or some:max():item()
  end
  local plain = source:with_data(grey)
  return function(points)
    local shade = (plain:sample(points, { outside = low }):to("cpu") - low) / (high > low and high - low or 1)
    return ops.where(shade:isnan(), 0, shade:clip(0, 1))
  end
end

slices.FIXED_COLOUR, slices.MOVING_COLOUR = { 1, 0, 1 }, { 0, 1, 0 }

---Two shades in colours that add to grey where they agree.
---@param fixed mw.Tensor
---@param moving mw.Tensor
---@return mw.Tensor
function slices.overlay(fixed, moving)
  return fixed * slices.FIXED_COLOUR + moving * slices.MOVING_COLOUR
end

---A square grid, as it appears through a map, over a dimmed shade.
---@param plane mw.Plane
---@param mapped mw.Tensor [y, x, d]: where the map takes the plane's points
---@param shade mw.Tensor
---@param pixels integer as given to `planes`
---@return mw.Tensor
function slices.deformed_grid(plane, mapped, shade, pixels)
  local cell = pixels / GRID_CELLS
  local cells = mapped:to("cpu"):gather(plane.axes, 2) / (plane.step * cell)
  local pixels_to_line = ((cells - cells:round()):abs() * cell):min(2, { keepdims = true })
  local ink = (1.1 - pixels_to_line):clip(0, 1):astype("float32")
  return 0.55 * shade * (1 - ink) + ink * { 1, 0.85, 0.3 }
end

return slices
