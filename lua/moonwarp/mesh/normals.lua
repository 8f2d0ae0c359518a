-- Carrying normals through a map.
local convert = require("moonwarp.convert")
local ops = require("moonwarp.ops")

local normals = {}

-- Of the mesh's extent: small beside its bends, and large beside rounding.
local STEP = 1e-4

---The columns of the map's derivative at `points`, by central differences if the map cannot say.
---@param map mw.PointMap
---@param points mw.Tensor [n, 3]
---@return mw.Tensor[] # three of [n, 3]
function normals.tangents(map, points)
  points = points:astype("float64")
  if map.jacobian then
    local jacobian = convert.tensor("mesh:warp", "the Jacobian", map:jacobian(points), "float64", points.device)
    return { jacobian:select(2, 0), jacobian:select(2, 1), jacobian:select(2, 2) }
  end
  local finite = ops.isfinite(points)
  local least, most = ops.where(finite, points, math.huge):min(0), ops.where(finite, points, -math.huge):max(0)
  local extent = (most - least):max():item()
  local step = STEP * (extent > 0 and extent or 1)
  local steps, tangents = ops.eye(3, { dtype = "float64", device = points.device }) * step, {}
  for axis = 0, 2 do
    local ahead = convert.beside("mesh:warp", "the warped points", map:apply(points + steps[axis]), points)
    tangents[axis + 1] = (ahead - map:apply(points - steps[axis])) / (2 * step)
  end
  return tangents
end

---Turns normals by the inverse transpose of the derivative, in the form that needs no division. They keep their length.
---@param directions mw.Tensor [n, 3]
---@param tangents mw.Tensor[]
---@return mw.Tensor
function normals.turn(directions, tangents)
  local a, b, c = unpack(tangents)
  local across = ops.cross(b, c)
  local turned = across * directions:slice(1, 0, 1)
    + ops.cross(c, a) * directions:slice(1, 1, 2)
    + ops.cross(a, b) * directions:slice(1, 2, 3)
  local length, mirrored = ops.norm(turned, 1), (a * across):sum(1):lt(0)
  local scale = ops.where(length:gt(0), ops.norm(directions, 1) / ops.where(mirrored, -length, length), 0)
  return (turned * scale:unsqueeze(1)):astype(directions.dtype)
end

return normals
