-- Thinning a cloud on a grid.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local handle = require("moonwarp.handle")

---@class mw.points
local M = {}

---@class mw.DownsampleOptions
---@field weights? mw.TensorLike [n], not negative; a point of weight 0 is left out

---One point for each occupied cell `floor(p / voxel_size)`: the mean of its points. Cells are ordered with the first axis
---fastest. With `weights` the means are weighted, and each cell's total weight is returned too. It runs on the CPU only,
---and a gradient through it is an error.
---
---    mw.points.downsample(mw.rand({ 1000, 3 }), 0.25)
---@param points mw.TensorLike [n, 2] or [n, 3]
---@param voxel_size number
---@param opts? mw.DownsampleOptions
---@return mw.Tensor means [m, d]
---@return mw.Tensor? weights [m]
function M.downsample(points, voxel_size, opts)
  local fn = "points.downsample"
  opts = args.options(fn, opts, { weights = args.NONE })
  points = convert.tensor(fn, "points", points, "float64")
  local weights = opts.weights and convert.tensor(fn, "weights", opts.weights, "float64", points.device) or nil
  local cells =
    handle.call_list(2, C.mw_points_downsample, points, weights, args.positive(fn, "voxel_size", voxel_size))
  if weights then
    return cells[1], cells[2]
  end
  return cells[1]
end

return M
