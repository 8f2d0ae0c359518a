-- Ways to compare the fixed image with the warped moving one. Each gives a loss that tensor gradients pass through.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local errors = require("moonwarp.errors")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")

local metrics = {}

---A user's own metric gets both images and each voxel's weight as [S..., 1], and returns a loss of one element.
---@alias mw.Metric "auto"|"lncc"|"mi"|"mind"|"ssd"|fun(fixed: mw.Tensor, warped: mw.Tensor, weight: mw.Tensor): mw.Tensor

---@class mw.MetricKind
---@field features? fun(data: mw.Tensor): mw.Tensor what is compared in place of the values; both images must share a grid
---@field samples? number a linear stage compares at most this many points
---@field most_voxels? integer levels larger than this are left out
---@field loss fun(fixed: mw.Tensor, weight: mw.Tensor): fun(warped: mw.Tensor): mw.Tensor

-- A window holds about a hundred voxels, so that chance correlations are small.
local WINDOWS = { [2] = 9, [3] = 5 }

-- A joint histogram has about this many samples for each cell.
local SAMPLES_PER_CELL, LEAST_BINS, MOST_BINS = 12, 10, 48

-- A window whose variance is well below this, on values from 0 to 1, counts as empty.
local VARIANCE_FLOOR = 1e-4

-- A place whose squared differences are well below this share of the image's mean counts as flat.
local FLAT_SHARE = 0.01

---@param fixed mw.Tensor
---@param weight mw.Tensor
---@return fun(warped: mw.Tensor): mw.Tensor # the weighted sum of the squared local correlations
function metrics.local_correlation(fixed, weight)
  local side = WINDOWS[fixed.rank - 1]
  local window = { unpack({ side, side, side }, 1, fixed.rank - 1) }
  local means = ops.scope(function()
    return ops.box_filter(ops.stack({ fixed, fixed:square() }, 0), window)
  end)
  return function(warped)
    return handle.call(C.mw_local_correlation, fixed, means, warped, weight, side, VARIANCE_FLOOR)
  end
end

---@param shares mw.Tensor [B, k]
---@return mw.Tensor # [B]
local function entropy(shares)
  return -(shares * (shares + 1e-12):log()):sum(1)
end

---The mutual information, in nats, between `fixed` [n] and each row of `warped` [B, n], both from 0 to 1. A warped value is
---shared between two bins, which gives it a gradient.
---@param fixed mw.Tensor
---@param warped mw.Tensor
---@param weight mw.Tensor [B, n]
---@param bins? integer
---@return mw.Tensor information [B]
---@return mw.Tensor fixed_entropy [B]
function metrics.mutual_information(fixed, warped, weight, bins)
  bins = bins or math.min(math.max(math.floor(math.sqrt(#fixed / SAMPLES_PER_CELL)), LEAST_BINS), MOST_BINS)
  local rows, like = #warped, { dtype = "int32", device = fixed.device }
  local place = warped * (bins - 1.001)
  local lower = place:detach():floor():clip(0, bins - 2)
  local upper_share = weight * (place - lower)
  local first_cells = ops.arange(rows, like):unsqueeze(1) * (bins * bins)
    + (fixed * (bins - 0.001)):astype("int32") * bins
  local cells = (first_cells + lower:astype("int32")):reshape(-1)

  local joint = ops.zeros(rows * bins * bins, { device = fixed.device })
  joint:put(cells, (weight - upper_share):reshape(-1), { accumulate = true })
  joint:put(cells + 1, upper_share:reshape(-1), { accumulate = true })
  joint = joint:reshape({ rows, bins, bins }) / (weight:sum(1) + 1e-9):reshape({ rows, 1, 1 })
  local fixed_entropy = entropy(joint:sum(2))
  return fixed_entropy + entropy(joint:sum(1)) - entropy(joint:reshape({ rows, -1 })), fixed_entropy
end

---MIND-SSC: for each pair of a voxel's neighbours on different axes, how alike their surroundings are. In 2-D those
---pairs lie along two directions only, so each neighbour is also paired with the voxel itself.
---@param data mw.Tensor [S..., 1]
---@return mw.Tensor # [S..., 12], or [S..., 8] in 2-D
local function self_similarity(data)
  local d, neighbours, distances = data.rank - 1, {}, {}
  local padded = ops.pad(data, d == 2 and { 1, 1, 0 } or { 1, 1, 1, 0 }, { boundary = "replicate" })
  for i = 0, 2 * d - 1 do
    local shifted = padded
    for axis = 0, d - 1 do
      local first = axis ~= i % d and 1 or i < d and 0 or 2
      shifted = shifted:slice(axis, first, first + data:size(axis))
    end
    neighbours[i] = shifted
    distances[#distances + 1] = d == 2 and 2 * (shifted - data):square() or nil -- as if as far apart as the others
    for j = 0, i - 1 do
      distances[#distances + 1] = j % d ~= i % d and (shifted - neighbours[j]):square() or nil
    end
  end
  local excess = ops.box_filter(ops.concatenate(distances, -1), { unpack({ 3, 3, 3 }, 1, distances[1].rank - 1) })
  excess = excess - excess:min(-1, { keepdims = true })
  local scale = excess:mean(-1, { keepdims = true })
  return (-excess / (scale + FLAT_SHARE * scale:mean() + 1e-12)):exp()
end

---@param fixed mw.Tensor
---@param weight mw.Tensor
---@return fun(warped: mw.Tensor): mw.Tensor
local function squared_differences(fixed, weight)
  local shares = weight / (weight:sum() * fixed:size(-1))
  return function(warped)
    return ((warped - fixed):square() * shares):sum()
  end
end

---@type table<string, mw.MetricKind>
local KINDS = {
  ssd = { loss = squared_differences },

  mind = {
    loss = squared_differences,
    most_voxels = 1.5e6,
    features = function(data)
      return ops.scope(self_similarity, data)
    end,
  },

  lncc = {
    loss = function(fixed, weight)
      local correlation, total = metrics.local_correlation(fixed, weight), weight:sum()
      return function(warped)
        return -correlation(warped) / total
      end
    end,
  },

  mi = {
    most_voxels = 3e6,
    samples = 150000,
    loss = function(fixed, weight)
      return function(warped)
        return -metrics
          .mutual_information(fixed:reshape(-1), warped:reshape({ 1, -1 }), weight:reshape({ 1, -1 }))
          :sum()
      end
    end,
  },
}

-- That is for the linear stages; the deformable one looks at the images first.
KINDS.auto = KINDS.mi

---Calls a user's function outside every scope, on handles of its own, so that it may keep what it gets and makes.
---@param metric function
---@param fixed mw.Tensor
---@param warped mw.Tensor
---@param weight mw.Tensor
---@return any
local function call_unscoped(metric, fixed, warped, weight)
  return handle.unscoped(function()
    return metric(fixed:reshape(fixed.shape), warped:reshape(warped.shape), weight:reshape(weight.shape))
  end)
end

---@param fn string
---@param metric any
---@return mw.MetricKind
function metrics.check(fn, metric)
  if type(metric) ~= "function" then
    return args.choice(fn, "metric", metric, KINDS)
  end
  return {
    loss = function(fixed, weight)
      return function(warped)
        local loss = call_unscoped(metric, fixed, warped, weight)
        if not handle.is_tensor(loss) or loss:size() ~= 1 or (warped:is_tracked() and not loss:is_tracked()) then
          errors.raise("%s: the metric must return a tensor of one element, computed from its second argument", fn)
        end
        return loss:sum()
      end
    end,
  }
end

return metrics
