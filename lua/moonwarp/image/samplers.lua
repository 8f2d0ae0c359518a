-- Reading an image at many points, in the way that suits its values.
local dtypes = require("moonwarp.dtypes")
local image = require("moonwarp.image")
local ops = require("moonwarp.ops")

local samplers = {}

---From world points [n, d] to values [(t,) n, c].
---@alias mw.Sampler fun(points: mw.Tensor): mw.Tensor

-- Holes are filled from this near, in voxels; what is left, from the next.
local FILLING_SIGMAS = { 0.7, 2.5 }

---Takes the voxels that hold the points. The values are copied, so no type loses a digit.
---@param source mw.Image
---@param outside mw.Tensor of the data's type
---@return mw.Sampler
function samplers.nearest(source, outside)
  local data, size = source.data, source.size
  local voxels = data:reshape(data.rank == 5 and { #data, -1, data:size(-1) } or { -1, data:size(-1) })
  local strides = { 1, size[1], size[3] and size[1] * size[2] }
  return function(points)
    local cells = (source:to_index(points):detach() + 0.5):floor()
    local inside = cells:ge(0):logical_and(cells:lt(size)):all(1)
    local places = ops.where(inside, ops.matmul(cells, strides), 0):astype("int64")
    return ops.where(inside:unsqueeze(1), voxels:gather(places, -2), outside)
  end
end

---Real values in another type: rounded and held within its range, if it is one of integers.
---@param values mw.Tensor
---@param dtype string
---@return mw.Tensor
function samplers.rounded(values, dtype)
  local facts = dtypes.by_name[dtype]
  return (facts.limit and values:round():clip(facts.least, facts.limit - 1) or values):astype(dtype)
end

---@param data mw.Tensor
---@param sigmas number[] for the axes of space, in the tensor's order
---@return mw.Tensor
local function blurred(data, sigmas)
  return ops.gaussian_filter(data, sigmas, { boundary = "replicate" })
end

---The weighted mean of the known values round each voxel, or `otherwise` where there are none.
---@param zeroed mw.Tensor the data, with 0 where it is not known
---@param known mw.Tensor 1 or 0, of the same type
---@param sigmas number[]
---@param otherwise mw.Tensor
---@return mw.Tensor
local function mean_of_known(zeroed, known, sigmas, otherwise)
  local weights = blurred(known, sigmas)
  return ops.where(weights:gt(1e-4), blurred(zeroed, sigmas) / ops.maximum(weights, 1e-4), otherwise)
end

---Data in which NaN and infinity are replaced from their neighbours, so that interpolation has nothing to spread.
---@param data mw.Tensor
---@param d integer
---@param sigmas? number[] of a blur of the known values
---@return mw.Tensor
local function filled(data, d, sigmas)
  local is_known = data:isfinite()
  local zeroed, known = ops.where(is_known, data, 0), is_known:astype(data.dtype)
  local guess = zeroed:sum() / ops.maximum(known:sum(), 1)
  for i = #FILLING_SIGMAS, 1, -1 do
    local sigma = FILLING_SIGMAS[i]
    guess = mean_of_known(zeroed, known, { sigma, sigma, d == 3 and sigma or nil }, guess)
  end
  guess = ops.where(is_known, zeroed, guess)
  return sigmas and mean_of_known(zeroed, known, sigmas, guess) or guess
end

---Colours multiplied by their alpha, so that one that cannot be seen has no weight; or divided by it again.
---@param values mw.Tensor [..., c]
---@param undo? boolean
---@return mw.Tensor
local function weighted_by_alpha(values, undo)
  local colours, alpha = values:slice(-1, 0, -1), values:slice(-1, -1)
  colours = undo and colours / ops.where(alpha:gt(0), alpha, math.huge) or colours * alpha
  return ops.concatenate({ colours, alpha }, -1)
end

---@class mw.Blending
---@field interpolation mw.Interpolation
---@field outside mw.Tensor [c], real
---@field sigmas? number[] of a blur beforehand, in voxels, in the tensor's order

---Interpolates. Integers give floats, but for colours without a gradient. A value that is not finite stays within its own voxel.
---@param source mw.Image
---@param how mw.Blending
---@return mw.Sampler
function samplers.blending(source, how)
  local stored = source.data
  local is_exact = not stored.dtype:find("^float") and not stored.dtype:find("^complex")
  local data = is_exact and stored:astype("float32") or stored
  local outside, has_alpha = how.outside:astype(data.dtype), source.has_alpha
  local has_holes = stored.dtype:find("^float") and not stored:detach():sum():isfinite():item()
  local nearest = has_holes and samplers.nearest(source, outside)
  if has_alpha then
    data, outside = weighted_by_alpha(data), weighted_by_alpha(outside)
  end
  data = has_holes and filled(data, source.dimensions, how.sigmas) or how.sigmas and blurred(data, how.sigmas) or data

  local real, options =
    image.assemble(data:contiguous(), source), { interpolation = how.interpolation, outside = outside }
  return function(points)
    local values = real:sample(points, options)
    values = has_alpha and weighted_by_alpha(values, true) or values
    if nearest then
      local own = nearest(points)
      values = ops.where(own:isfinite(), values, own)
    end
    local is_rounded = source.values == "colours" and not values:is_tracked()
    return is_rounded and samplers.rounded(values, stored.dtype) or values
  end
end

return samplers
