-- Clouds and landmarks in files. docs/point-files.md has the rules of each format.
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local geometry = require("moonwarp.io.geometry")
local markups = require("moonwarp.io.markups")

---@class mw.points
local M = {}

---@param fn string
---@param columns any
---@return string[]
local function column_names(fn, columns)
  if #args.list(fn, "columns", columns) < 2 or #columns > 3 then
    args.refuse(fn, "columns", "two or three names, or numbers from 0", columns)
  end
  local names, seen = {}, {}
  for i, column in ipairs(columns) do
    local check = type(columns[1]) == "number" and args.integer or args.string
    names[i] = tostring(check(fn, "each of columns", column, 0, 1023))
    if seen[names[i]:lower()] then
      errors.raise("%s: columns holds %s twice", fn, errors.describe(column))
    end
    seen[names[i]:lower()] = true
  end
  return names
end

---@param bytes mw.Tensor a zero-terminated text for each row of the file
---@param kept mw.Tensor
---@return string[]
local function labels_of(bytes, kept)
  local all, labels = {}, {}
  for label in files.to_text(bytes):gmatch("(%Z*)%z") do
    all[#all + 1] = label
  end
  for i, row in ipairs(kept:totable()) do
    labels[i] = all[row + 1]
  end
  return labels
end

---@class mw.ReadPointsOptions
---@field format? mw.PointFormat by default from the extension
---@field columns? (string|integer)[] for a table: the header names of x, y and perhaps z, or their numbers from 0
---@field labels? boolean return the points' labels too, or nil if the file has none

---Reads the points of a PLY, PCD, OBJ, STL, npy, `.fcsv`, `.mrk.json` or elastix file, or of a table. Files known to be
---LPS become RAS. Points that are missing or not finite are dropped with a warning; `kept` numbers the others among the
---file's points, from 0, so that landmarks can stay paired.
---
---    mw.points.write("scene.csv", mw.rand({ 10, 3 }))
---    local points, kept = mw.points.read("scene.csv")
---@param path string
---@param opts? mw.ReadPointsOptions
---@return mw.Tensor points [n, 2 or 3]: float32 if the file stores that, else float64
---@return mw.Tensor kept int64 [n]
---@return string[]? labels
function M.read(path, opts)
  local fn = "points.read"
  opts = args.options(fn, opts, { format = args.NONE, columns = args.NONE, labels = false })
  local format = geometry.choose_format(fn, path, opts.format)
  local options = {
    points_only = true,
    labels = args.boolean(fn, "labels", opts.labels),
    columns = opts.columns and column_names(fn, opts.columns),
  }
  local parts = format == "markups" and markups.read(path) or geometry.read(path, format, options)
  local points, kept = assert(geometry.find(parts, "vertices")), assert(geometry.find(parts, "kept"))
  local labels = opts.labels and geometry.find(parts, "labels")
  if labels then
    return points, kept, labels_of(labels, kept)
  end
  return points, kept
end

---@class mw.WritePointsOptions
---@field format? mw.PointFormat by default from the extension
---@field labels? string[] one for each point; `.csv`, `.tsv`, `.fcsv` and `.mrk.json` hold them

---Writes points in the format of the extension, with all their digits. An old file is replaced in one step.
---
---    mw.points.write("marks.fcsv", { { 0, 0, 0 }, { 10, 0, 0 } }, { labels = { "nose", "ear" } })
---@param path string
---@param points mw.TensorLike [n, 2 or 3]
---@param opts? mw.WritePointsOptions
function M.write(path, points, opts)
  local fn = "points.write"
  opts = args.options(fn, opts, { format = args.NONE, labels = args.NONE })
  local format = geometry.choose_format(fn, path, opts.format)
  points = convert.tensor(fn, "points", points, "float64")
  if points.rank ~= 2 or points:size(1) < 2 or points:size(1) > 3 or points.dtype:find("complex") then
    local shape = table.concat(points.shape, ",")
    errors.raise("%s: points must be real, and [n, 2] or [n, 3], got %s [%s]", fn, points.dtype, shape)
  end
  for _, label in ipairs(opts.labels and args.list(fn, "labels", opts.labels, #points) or {}) do
    args.string(fn, "each label", label)
  end
  if format == "markups" then
    return markups.write(path, points, opts.labels)
  end
  local parts = { { element = "", name = "vertices", values = points } }
  if opts.labels then
    parts[2] = { element = "", name = "labels", values = files.from_text(table.concat(opts.labels, "\0") .. "\0") }
  end
  geometry.write(path, format, parts)
end

return M
