-- Normals and orientations: which columns hold them, and how they turn when their points are mapped.
local C = require("moonwarp.c")
local convert = require("moonwarp.convert")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")
local tables = require("moonwarp.tables")

local directions = {}

-- Of the points' extent: small beside their bends, and large beside rounding.
local STEP = 1e-4

---The map's derivatives at `points`, by central differences if the map cannot say.
---@param map mw.PointMap
---@param points mw.Tensor [n, d]
---@return mw.Tensor # float64 [n, d, d]
function directions.jacobians(map, points)
  points = points:astype("float64")
  if map.jacobian then
    return convert.tensor("mesh:warp", "the Jacobian", map:jacobian(points), "float64", points.device)
  end
  local finite = ops.isfinite(points)
  local least, most = ops.where(finite, points, math.huge):min(0), ops.where(finite, points, -math.huge):max(0)
  local extent = (most - least):max():item()
  local step = STEP * (extent > 0 and extent or 1)
  local steps, tangents = ops.eye(points:size(1), { dtype = "float64", device = points.device }) * step, {}
  for axis = 0, #steps - 1 do
    local ahead = convert.beside("mesh:warp", "the warped points", map:apply(points + steps[axis]), points)
    tangents[axis + 1] = (ahead - map:apply(points - steps[axis])) / (2 * step)
  end
  return ops.stack(tangents, 2)
end

---A map of the plane leaves z alone.
---@param jacobians mw.Tensor [n, d, d]
---@return mw.Tensor # [n, 3, 3]
local function in_space(jacobians)
  if jacobians:size(1) == 3 then
    return jacobians
  end
  return jacobians:pad({ { 0, 0 }, { 0, 1 }, { 0, 1 } }) + { { 0, 0, 0 }, { 0, 0, 0 }, { 0, 0, 1 } }
end

---Where a point is missing, its direction stays as it was.
---@param turned mw.Tensor
---@param given mw.Tensor
---@return mw.Tensor
local function or_else(turned, given)
  return ops.where(ops.isfinite(turned), turned:astype(given.dtype), given)
end

---Turns normals by the inverse transpose of the derivative, in the form that needs no division. They keep their length.
---@param normals mw.Tensor [n, 2 or 3]
---@param jacobians mw.Tensor [n, d, d]
---@return mw.Tensor
function directions.turn_normals(normals, jacobians)
  jacobians = in_space(jacobians)
  local a, b, c = jacobians:select(2, 0), jacobians:select(2, 1), jacobians:select(2, 2)
  local across, given = ops.cross(b, c), normals:pad({ { 0, 0 }, { 0, 3 - normals:size(1) } })
  local turned = across * given[":, :1"] + ops.cross(c, a) * given[":, 1:2"] + ops.cross(a, b) * given[":, 2:"]
  local length, mirrored = ops.norm(turned, 1), (a * across):sum(1):lt(0)
  local scale = ops.norm(normals, 1) / ops.where(mirrored, -length, length)
  return or_else((turned * scale:unsqueeze(1)):slice(1, 0, normals:size(1)), normals)
end

---As `Transform:apply_rotations` turns them.
---@param rotations mw.Tensor [n, 3, 3], whose columns are the axes
---@param jacobians mw.Tensor [n, d, d]
---@return mw.Tensor
function directions.turn_rotations(rotations, jacobians)
  local sheared = ops.matmul(in_space(jacobians), rotations)
  return or_else(handle.call(C.mw_make_rotations, sheared, C.MW_ROTATION_CROSS), rotations)
end

---@param rows mw.Tensor[][] of [n]
---@return mw.Tensor # [n, rows, columns]
local function matrices(rows)
  for i, row in ipairs(rows) do
    rows[i] = ops.stack(row, 1)
  end
  return ops.stack(rows, 1)
end

---@param q mw.Tensor [n, 4] as x, y, z, w
---@param side 1|-1
---@return mw.Tensor # [n, 4, 4], which multiplies by q from the left (1), or by its conjugate from the right (-1)
local function product_matrices(q, side)
  local x, y, z, w = q:select(1, 0), q:select(1, 1), q:select(1, 2), q:select(1, 3)
  local a, b, c = x * side, y * side, z * side
  return matrices({ { w, -z, y, a }, { z, w, -x, b }, { -y, x, w, c }, { -a, -b, -c, w } })
end

---@param r mw.Tensor rotations [n, 3, 3]
---@return mw.Tensor # [n, 4] as x, y, z, w, with w >= 0
local function quaternions_of(r)
  local function at(i, j)
    return r:select(1, i):select(1, j)
  end
  local xy, xz, yz = at(0, 1) + at(1, 0), at(0, 2) + at(2, 0), at(1, 2) + at(2, 1)
  local wx, wy, wz = at(2, 1) - at(1, 2), at(0, 2) - at(2, 0), at(1, 0) - at(0, 1)
  local rest = 1 - at(0, 0) - at(1, 1) - at(2, 2)
  local outer = matrices({ -- four times the quaternion's product with itself, whose longest row is the most exact
    { rest + 2 * at(0, 0), xy, xz, wx },
    { xy, rest + 2 * at(1, 1), yz, wy },
    { xz, yz, rest + 2 * at(2, 2), wz },
    { wx, wy, wz, 2 - rest },
  })
  local longest = ops.norm(outer, 2):argmax(1):reshape({ -1, 1, 1 }):broadcast_to({ #r, 1, 4 })
  local q = ops.gather_along(outer, longest, 1):select(1, 0)
  return q / ops.norm(q, 1):unsqueeze(1) * ops.where(q:slice(1, 3):lt(-1e-9), -1, 1)
end

---Each is multiplied by the turn that its axes make, so a smooth path of them stays smooth, signs included.
---@param quaternions mw.Tensor [n, 4] as x, y, z, w
---@param jacobians mw.Tensor [n, d, d]
---@return mw.Tensor
function directions.turn_quaternions(quaternions, jacobians)
  local given = quaternions:astype("float64")
  local unit = given / ops.norm(given, 1):unsqueeze(1)
  local before = ops.matmul(product_matrices(unit, 1), product_matrices(unit, -1))[":, :3, :3"]
  local turn = ops.matmul(directions.turn_rotations(before, jacobians), before:transpose({ 0, 2, 1 }))
  return or_else(ops.matmul(product_matrices(quaternions_of(turn), 1), given:unsqueeze(2)):select(2, 0), quaternions)
end

---Columns that turn together.
---@class mw.DirectionColumns
---@field kind "normal"|"quaternion"
---@field turn fun(values: mw.Tensor, jacobians: mw.Tensor): mw.Tensor
---@field [integer] integer the columns, in the order that `turn` takes

local NORMAL = tables.set_of("n norm normal normals")
local QUATERNION = tables.set_of("q quat quaternion o ori orientation r rot rotation")

-- How the parts are told apart. Numbered quaternions begin with w, as those of Gaussian splats do.
local SPELLINGS = {
  { kind = "quaternion", stems = QUATERNION, "x", "y", "z", "w" },
  { kind = "quaternion", stems = QUATERNION, "1", "2", "3", "0" },
  { kind = "normal", stems = NORMAL, "x", "y", "z" },
  { kind = "normal", stems = NORMAL, "x", "y" },
}

---Finds such as `nx, ny, nz`, `qw, qx, qy, qz` and `pose.orientation.x` and so on.
---@param names string[]
---@return mw.DirectionColumns[]
function directions.find(names)
  local stems, parts, found = {}, {}, {}
  for column, name in ipairs(names) do
    local stem, part =
      name:gsub("%b()", ""):gsub("%b[]", ""):gsub("(%l)(%u)", "%1 %2"):lower():match("^(.-)%W*(%w)%W*$")
    if stem then
      stems[#stems + 1] = not parts[stem] and stem or nil
      parts[stem] = parts[stem] or {}
      parts[stem][part] = column
    end
  end
  for _, stem in ipairs(stems) do
    for _, spelling in ipairs(SPELLINGS) do
      local group = { kind = spelling.kind, turn = directions[("turn_%ss"):format(spelling.kind)] }
      for _, part in ipairs(spelling) do
        group[#group + 1] = parts[stem][part]
      end
      if #group == #spelling and spelling.stems[stem:match("%a*$")] and not parts[stem]["4"] then
        found[#found + 1] = group
        break
      end
    end
  end
  return found
end

return directions
