-- Sampling grids at any points.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local boundaries = require("moonwarp.boundaries")
local convert = require("moonwarp.convert")
local ffi = require("ffi")
local handle = require("moonwarp.handle")

---@class mw
local M = {}

---@alias mw.Interpolation "linear"|"nearest"|"cubic"

---@class mw.ResampleOptions
---@field boundary? mw.Boundary "zero" by default
---@field interpolation? mw.Interpolation "linear" by default; "cubic" is the B-spline through the cells

local DEFAULTS = { boundary = "zero", interpolation = "linear" }
local INTERPOLATIONS = {
  linear = C.MW_INTERPOLATION_LINEAR,
  nearest = C.MW_INTERPOLATION_NEAREST,
  cubic = C.MW_INTERPOLATION_CUBIC,
}

local Options = ffi.typeof("mw_resample_options")

---Samples `data` at `points`. A coordinate counts cells from 0 along its axis, in the tensor's own order of axes.
---Either batch size may be 1. Both arguments have gradients.
---
---    mw.resample(mw.tensor({ { { 1 }, { 4 }, { 9 } } }), { { { 0.5 }, { 2.5 } } }, { boundary = "reflect" })
---@param data mw.TensorLike [B, n_0, ..., n_(D-1), C], float32 or float64
---@param points mw.TensorLike [B, ..., D]
---@param options? mw.ResampleOptions
---@return mw.Tensor # [B, ..., C]
function M.resample(data, points, options)
  data = convert.beside("resample", "data", data, points)
  points = convert.tensor("resample", "points", points, "float64", data.device)
  options = args.options("resample", options, DEFAULTS)
  local settings = Options(ffi.sizeof(Options)) --[[@as any]]
  settings.interpolation = args.choice("resample", "interpolation", options.interpolation, INTERPOLATIONS)
  if data.rank > 2 then
    boundaries.read("resample", options.boundary, data.rank - 2, settings.boundary)
  end
  return handle.call(C.mw_resample, data, points, settings)
end

return M
