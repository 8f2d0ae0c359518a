-- Resampling, pooling and smoothing of one 256^3 volume.
local mw = require("moonwarp")

local benchmark = {}

function benchmark.inputs(small)
  local side = small and 10 or 256
  local cells = mw.grid({ side, side, side }):astype("float32")
  local waves = (cells:sum(-1, { keepdims = true }) / 40 + mw.tensor({ 0, 2, 4 })):sin()
  return {
    volume = mw.rand({ 1, side, side, side, 1 }),
    points = (cells + 4 * waves):unsqueeze(0), -- a smooth warp of up to 4 cells
  }
end

function benchmark.workloads(inputs)
  local volume, points = inputs.volume, inputs.points
  local voxels = volume:size(1) ^ 3
  local halve = { window = { 2, 2, 2 }, strides = { 2, 2, 2 } }
  local zeros = { boundary = "zero" }
  local upstream = volume:clone()

  local function resample_and_gradient(by)
    local arguments = { volume, points }
    arguments[by] = arguments[by]:detach():requires_grad()
    return function()
      return mw.grad(mw.resample(unpack(arguments)), { arguments[by] }, upstream)[1]
    end
  end

  -- stylua: ignore
  return {
    { name = "resample", bytes = 20 * voxels, run = function() return mw.resample(volume, points) end },
    { name = "resample_and_data_grad", bytes = 40 * voxels, run = resample_and_gradient(1) },
    { name = "resample_and_point_grad", bytes = 52 * voxels, run = resample_and_gradient(2), tolerance = 1e-3 },
    { name = "max_pool", bytes = 4.5 * voxels, run = function() return mw.max_pool3d(volume, halve) end },
    { name = "avg_pool", bytes = 4.5 * voxels, run = function() return mw.avg_pool3d(volume, halve) end },
    { name = "gaussian", bytes = 8 * voxels, run = function() return mw.gaussian_filter(volume[0], 1.5, zeros) end },
  }
end

return benchmark
