-- Random images and transforms, on the target's device.
local draw = require("spec.properties.draw")
local mw = require("moonwarp")
local splines = require("spec.support.splines")
local target = require("spec.support.target")

local things = {}

local DOUBLE = { dtype = "float64" }

---Orthogonal axes [3, 3] that may be mirrored. In 2-D they keep z.
local function orthogonal(d)
  local axes = mw.eye(3, DOUBLE)
  axes:slice(0, 0, d):slice(1, 0, d):assign((mw.svd(mw.randn({ d, d }, DOUBLE))))
  return axes
end

---The affine of a turned grid whose voxels have sides `spacing` [3], and whose index `centre` [3] lies at the origin.
function things.affine(d, spacing, centre)
  local affine, axes = mw.eye(4, DOUBLE), orthogonal(d) * spacing
  affine[":3, :3"], affine[":3, 3"] = axes, -mw.matmul(axes, centre)
  return affine
end

-- Each is one to one, and moves no point of the unit box far.
local makers = {}

function makers.linear(d)
  local matrix = target.uniform({ d, d + 1 }, -0.2, 0.2)
  matrix
    :slice(1, 0, d)
    :assign(matrix:slice(1, 0, d) / 2 + orthogonal(d):slice(0, 0, d):slice(1, 0, d):to(target.device))
  return mw.transform.linear(matrix)
end

function makers.spline(d)
  local f = splines.random(draw.size(17), d)
  return mw.tps.new({ centres = f.centres, translation = f.translation / 5, weights = f.weights / 4 })
end

-- A field jumps to 0 outside its grid, so the grid is wide.
function makers.field(d)
  local shape, spacing, centre = { [d + 1] = d }, { 1, 1, 1 }, { 0, 0, 0 }
  for axis = 1, d do
    local size = math.random(2, 9)
    shape[d + 1 - axis], spacing[axis], centre[axis] = size, draw.between(8, 10) / size, (size - 1) / 2 + 0.1
  end
  local vectors = draw.tensor(draw.array(shape, draw.float_type(), -0.08, 0.08))
  return mw.transform.field(mw.image.new(vectors, { affine = things.affine(d, spacing, centre) }))
end

function makers.inverse(d)
  return makers[draw.one_of({ "spline", "field" })](d):inverse()
end

function makers.chain(d, kinds)
  return mw.transform.chain(draw.list(math.random(4), function()
    return makers[draw.one_of(kinds or { "linear", "spline", "field", "inverse" })](d)
  end))
end

things.TRANSFORM_KINDS = { "linear", "spline", "field", "inverse", "chain" }

---@param step_kinds? string[] those that a chain may have
function things.transform(kind, d, step_kinds)
  return makers[kind](d, step_kinds)
end

return things
