-- Before and after a registration.
local image = require("moonwarp.image")
local lettering = require("moonwarp.draw.lettering")
local ops = require("moonwarp.ops")
local slices = require("moonwarp.draw.slices")
local svg = require("moonwarp.draw.svg")

local overview = {}

local GAP, WHITE = 8, { 1, 1, 1 }
local HEADER = lettering.HEIGHT + 2 * GAP
local FIXED_COLOUR, MOVING_COLOUR = "#b0b0b0", "#0072b2"

---A row for each plane: the two images before, after, and the grid as the non-linear part deforms it.
---@param fixed mw.Image
---@param moving mw.Image
---@param outcome mw.Outcome
---@return mw.Image # uint8 RGB
function overview.of_images(fixed, moving, outcome)
  local pixels = fixed.dimensions == 3 and 320 or 480
  local planes, height = slices.planes(fixed, pixels), HEADER
  for _, plane in ipairs(planes) do
    height = height + #plane.points + GAP
  end
  local canvas = ops.zeros({ height + HEADER - GAP, 3 * (pixels + GAP) + GAP, 3 })
  local fixed_at, moving_at = slices.shader(fixed), slices.shader(moving)

  local top = HEADER
  for _, plane in ipairs(planes) do
    local mapped = outcome.to_moving:apply(plane.points)
    local still, warped = fixed_at(plane.points), moving_at(mapped)
    local deformed = outcome.report.transform == "deformable" and outcome.linear:inverse():apply(mapped) or mapped
    local row = {
      slices.overlay(still, moving_at(plane.points)),
      slices.overlay(still, warped),
      slices.deformed_grid(plane, deformed, warped, pixels),
    }
    for column, picture in ipairs(row) do
      local left = GAP + (column - 1) * (pixels + GAP) + math.floor((pixels - picture:size(1)) / 2)
      canvas:slice(0, top, top + #picture):slice(1, left, left + picture:size(1)):assign(picture)
    end
    top = top + #plane.points + GAP
  end

  for column, caption in ipairs({ "BEFORE", "AFTER", "GRID" }) do
    lettering.write(canvas, GAP, GAP + (column - 1) * (pixels + GAP), caption, WHITE)
  end
  lettering.write(
    canvas,
    top,
    lettering.write(canvas, top, GAP, "FIXED", slices.FIXED_COLOUR),
    "MOVING",
    slices.MOVING_COLOUR
  )
  return image.new((canvas * 255 + 0.5):astype("uint8"), { space = "pixels" })
end

---Two clouds before and after, seen along the axis in which the fixed one is thinnest.
---@param fixed mw.Tensor [n, d]
---@param moving mw.Tensor [m, d]
---@param moved mw.Tensor [m, d]
---@return string # SVG
function overview.of_clouds(fixed, moving, moved)
  local axes = { 0, 1, 2 }
  table.remove(axes, fixed:size(1) == 3 and fixed:std(0):argmin():item() + 1 or 3)
  local view = (" (%s, %s)"):format(("xyz"):sub(axes[1] + 1, axes[1] + 1), ("xyz"):sub(axes[2] + 1, axes[2] + 1))
  local function panel(title, points)
    local layers = {
      { label = "fixed", points = fixed, colour = FIXED_COLOUR },
      { label = "moving", points = points, colour = MOVING_COLOUR },
    }
    return { title = title .. view, layers = layers, axes = axes }
  end
  return svg.plot("Registration", { panel("Before", moving), panel("After", moved) })
end

return overview
