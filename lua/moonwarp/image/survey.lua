-- What can be told from an image's values, where no header says it. Each question looks at a bounded sample.
local dtypes = require("moonwarp.dtypes")
local image = require("moonwarp.image")
local ops = require("moonwarp.ops")

local survey = {}

-- About this many voxels are looked at.
local SAMPLE = 2 ^ 16

-- Values this near to each other, as a share of the image's range, are the same background.
local NEAR = 0.06

---A view of `data` [..., c] with about `count` voxels, in which the first `axes` axes are thinned alike.
---@param data mw.Tensor
---@param axes integer
---@param count number
---@return mw.Tensor
local function thinned(data, axes, count)
  for axis = 0, axes - 1 do
    local excess = data:size() / data:size(-1) / count
    local step = math.max(1, math.min(math.floor(excess ^ (1 / (axes - axis))), data:size(axis)))
    data = data:slice(axis, math.floor(step / 2), nil, step)
  end
  return data
end

---@param data mw.Tensor [..., c]
---@param count number
---@return mw.Tensor # float64 [about count, c]
local function rows_of(data, count)
  return thinned(data, data.rank - 1, count):astype("float64"):reshape({ -1, data:size(-1) })
end

---@param mask mw.Tensor
---@return number
local function share(mask)
  return mask:sum():item() / mask:size()
end

---@param source mw.Image
---@return mw.Tensor # of the first volume, if it is a series
local function volume_of(source)
  local data = source.data:detach()
  return data.rank == 5 and data[0] or data
end

---Whether the image holds labels: it says so, or its whole numbers form a few flat regions, as no measurement does.
---@param source mw.Image
---@return boolean
function survey.is_label_map(source)
  if source.values == "labels" then
    return true
  end
  local data = source.indices or source.values == "intensities" and source.intent == 0 and volume_of(source)
  if not data or not data.dtype:find("int") or data:size(-1) > 1 or data:size(-2) < 2 then
    return false
  end

  -- Whole rows along x, so that neighbours stay neighbours. The background is flat in any image, and is left out.
  local rows = thinned(data, data.rank - 2, 16 * SAMPLE):select(-1, 0)
  local left, right = rows:slice(-1, 0, -1), rows:slice(-1, 1)
  local ground = ops.median(rows_of(data, SAMPLE / 16)):item()
  local counted = ops.logical_or(left:ne(math.floor(ground)), right:ne(math.floor(ground)))
  local pairs_count, flat = counted:sum():item(), counted:logical_and(left:eq(right)):sum():item()
  local levels = left[counted]:sort()
  local kinds = #levels > 1 and levels:slice(0, 1):ne(levels:slice(0, 0, -1)):sum():item() + 1 or 1
  if kinds <= 2 or flat < 0.5 * pairs_count then
    return kinds <= 2 or kinds <= 8 and pairs_count >= 32 * kinds
  end

  -- A smooth ramp in whole numbers is flat too, but it goes up by small steps, and through every value.
  local jumps = (left[counted]:astype("float64") - right[counted]:astype("float64")):abs()
  return kinds <= 16 or share(jumps[jumps:gt(0)]:gt(math.max(1, kinds / 16))) > 0.4
end

---The voxels on the faces of a volume, or on the edges of a picture. The two faces of a thin slab are no border.
---@param data mw.Tensor [..., c]
---@return mw.Tensor # float64 [n, c]
local function border_of(data)
  local faces, longest = {}, math.max(unpack(data.shape, 1, data.rank - 1))
  for axis = 0, data.rank - 2 do
    for _, index in ipairs(data:size(axis) * 8 > longest and { 0, -1 } or {}) do
      faces[#faces + 1] = rows_of(data:select(axis, index), SAMPLE / 128)
    end
  end
  return ops.concatenate(faces)
end

---Whether the values are Hounsfield's: many lie at that of air, and next to none just below it.
---@param values mw.Tensor [n, 1]
---@return boolean
local function has_air(values)
  local air = share((values + 1000):abs():lt(100))
  return air > 0.01 and share((values + 1300):abs():lt(100)) < air / 20
end

---@param source mw.Image
---@return number[]? # nil for 0
local function find_background(source)
  local data = volume_of(source)
  local border, values = border_of(data), rows_of(data, SAMPLE / 16)
  if share(border:isnan()) >= 0.5 then
    return ops.full({ data:size(-1) }, 0 / 0):totable()
  end
  border, values = ops.where(border:isfinite(), border, 0), ops.where(values:isfinite(), values, 0)
  local middle = border:sort(0)[math.floor(#border / 2)]
  local near = NEAR * (ops.maximum(values:max(0), middle) - ops.minimum(values:min(0), middle)):max():item()
  local agreement = share((border - middle):abs():le(near):all(1))
  if source.values == "labels" then
    -- A map that is cropped close has a label all round. Only the values that stand for "none" can be its background.
    local is_none = middle:lt(0):logical_or(middle:eq(255)):all():item()
    return near > 0 and is_none and agreement >= 0.9 and middle:totable() or nil
  elseif near > 0 and agreement >= 0.5 then
    return middle:abs():max():item() > near and middle:totable() or nil
  end
  return data:size(-1) == 1 and has_air(values) and { -1000 } or nil
end

---The value of what surrounds the subject: air in a CT, white on a slide, NaN round a map. It is the one that most of
---the border has. It is 0 if that is near 0 or there is none, and for vectors, tensors and colours with alpha.
---@param source mw.Image
---@return mw.Tensor # [c], of the data's type and on its device
function survey.background(source)
  local data, values = source.data, source.values
  local kind = dtypes.by_name[data.dtype].kind
  local is_zero = values == "vectors" or values == "tensors" or source.has_alpha or kind == "complex" or kind == "bool"
  local found = not is_zero and find_background(source)
  local like = { dtype = data.dtype, device = data.device }
  return found and ops.tensor(found, { dtype = "float64", device = data.device }):astype(data.dtype)
    or ops.zeros({ data:size(-1) }, like)
end

---The image as a label map. Colours from a palette become their indices, which keep it.
---@param source mw.Image
---@return mw.Image
function survey.as_labels(source)
  local labels = image.assemble(source.indices or source.data, source, source)
  labels.values = "labels"
  return labels
end

return survey
