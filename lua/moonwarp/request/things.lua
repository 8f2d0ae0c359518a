-- The files that commands take and write, whatever they hold: an image, a mesh or points.
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local geometry = require("moonwarp.io.geometry")
local image = require("moonwarp.image")
local images = require("moonwarp.io.images")
local mw = require("moonwarp")

local things = {}

---@param path string
---@return "image"|"mesh"|"points"
function things.kind(path)
  local format = not images.format(path) and geometry.format_of(path)
  if not format then
    return "image"
  end
  return geometry.holds_meshes(format) and "mesh" or "points"
end

---@param path string
---@param thing any
---@param labels? string[]
function things.write(path, thing, labels)
  local kind, wanted =
    image.is_image(thing) and "image" or mw.is_tensor(thing) and "points" or "mesh", things.kind(path)
  if (kind == "image") ~= (wanted == "image") then
    errors.raise("%s does not name a format for %s", errors.printable(path), kind == "image" and "images" or "points")
  elseif kind == "image" then
    mw.image.write(path, thing)
  elseif kind == "mesh" and wanted == "mesh" then
    mw.mesh.write(path, thing)
  else
    mw.points.write(path, kind == "mesh" and thing.vertices or thing, { labels = labels })
  end
end

---@param path string
---@return any thing, string[]? labels of points
function things.read(path)
  local kind = things.kind(path)
  if kind == "points" then
    local points, _, labels = mw.points.read(path, { labels = true })
    return points, labels
  end
  return (kind == "image" and mw.image or mw.mesh).read(path)
end

---The ending to give a warped copy of the points in `path`.
---@param path string
---@return string
function things.ending(path)
  return path:lower():match("%.mrk%.json$") or ("." .. files.extension(path))
end

return things
