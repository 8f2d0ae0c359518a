-- Fitting a thin-plate spline to pairs of points.
--
-- The unknowns describe the displacement f(x) - x, so whatever the data leave open stays the identity. The kernel weights
-- are written in modes of unit bending, which meet the constraint and make their part a ridge regression. Unlike the
-- normal equations of the weights themselves, this does not square the kernel matrix's condition number.
local args = require("moonwarp.args")
local base = require("moonwarp.transform.base")
local errors = require("moonwarp.errors")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")
local spline = require("moonwarp.transform.spline")

local concatenate, matmul = ops.concatenate, ops.matmul

local FN = "tps.fit"
local DEFAULTS = { bend = 0.01, rot = { 1e-4, 1e-4, 0.1 }, weights = args.NONE }
local EPSILON = { float32 = 2 ^ -23, float64 = 2 ^ -52 }

-- Below these shares of the largest, a cloud has no extent along an axis, and a mode or an affine term no effect.
local FLAT, NO_EFFECT = 1e-10, 1e-13

---@param count integer
---@param beside mw.Tensor
---@return mw.Tensor
local function identity(count, beside)
  return ops.eye(count, { dtype = "float64", device = beside.device })
end

---@param rows integer
---@param columns integer
---@param beside mw.Tensor
---@return mw.Tensor
local function zeros(rows, columns, beside)
  return ops.zeros({ rows, columns }, { dtype = "float64", device = beside.device })
end

---An orthonormal basis [n, q] of the affine functions on the centres, and the centres without their rounding noise
---across the plane or line that they lie in.
---@param centred mw.Tensor [n, d]
---@param noise number the rounding error of a coordinate
---@return mw.Tensor basis, mw.Tensor flattened
local function affine_basis(centred, noise)
  local n = #centred
  local mean = centred:mean(0)
  local _, extents, axes = ops.svd(centred - mean)
  local rank = extents:gt(math.max(FLAT * extents[0]:item(), noise * math.sqrt(n))):sum():item()
  axes = axes:slice(0, 0, math.min(rank, n - 1))
  local along = matmul(centred - mean, axes:transpose())
  local functions = concatenate({ zeros(n, 1, centred) + 1 / math.sqrt(n), along / extents:slice(0, 0, #axes) }, 1)
  return (ops.svd(functions)), matmul(along, axes) + mean
end

---The reflection that takes the span of `basis` [n, q] to the first q axes, as a function of a matrix with n rows. Its
---other n - q columns span the weights that meet the constraint.
---@param basis mw.Tensor
---@return fun(rows: mw.Tensor): mw.Tensor
local function reflection(basis)
  local n, q = #basis, basis:size(1)
  local left, _, right = ops.svd(basis:slice(0, 0, q))
  local aligned = matmul(basis, matmul(left, right):transpose()) -- its top block is symmetric and not negative
  local normals = aligned + concatenate({ identity(q, basis), zeros(n - q, q, basis) })
  local duals = ops.solve(normals:slice(0, 0, q), normals:transpose())
  return function(rows)
    return rows - matmul(normals, matmul(duals, rows))
  end
end

---Factors `energy` [m, m] as R R'. Repeated centres make it singular, and R then has fewer than m columns.
---@param energy mw.Tensor
---@param floor number an eigenvalue that counts as 0
---@return mw.Tensor root R, [m, k]
---@return fun(rows: mw.Tensor): mw.Tensor divide by R, from m rows to k
---@return fun(rows: mw.Tensor): mw.Tensor divide_transposed by R', from k rows to m
local function factor(energy, floor)
  local ok, lower = pcall(ops.cholesky, energy)
  if ok and ops.square(lower:diagonal()):gt(100 * floor):all():item() then
    return lower,
      function(rows)
        return ops.solve(lower, rows)
      end,
      function(rows)
        return ops.solve(lower:transpose(), rows)
      end
  elseif not ok and errors.is_interrupt(lower) then
    error(lower, 0)
  end

  local values, vectors = ops.eigh(energy)
  local first = values:le(floor):sum():item()
  local lengths, kept = ops.sqrt(values:slice(0, first)), vectors:slice(1, first)
  local inverse = kept / lengths
  return kept * lengths,
    function(rows)
      return matmul(inverse:transpose(), rows)
    end,
    function(rows)
      return matmul(inverse, rows)
    end
end

---The modes of a set of centres: kernel weights that meet the constraint, and whose bendings are 1 and simply add.
---@param centres mw.Tensor [n, d]
---@param basis mw.Tensor [n, q]
---@return mw.Tensor values [n, k]: each mode at the centres
---@return fun(amounts: mw.Tensor): mw.Tensor weights_of from [k, d] to [n, d]
local function bending_modes(centres, basis)
  local q, reflect, kernel = basis:size(1), reflection(basis), spline.kernel(centres, centres)
  local free_rows = reflect(reflect(kernel):transpose()):slice(0, q)
  local root, divide, divide_transposed = factor(free_rows:slice(1, q), NO_EFFECT * ops.norm(kernel):item())
  local values = reflect(concatenate({ divide(free_rows:slice(1, 0, q)):transpose(), root }))
  return values,
    function(amounts)
      return reflect(concatenate({ zeros(q, amounts:size(1), centres), divide_transposed(amounts) }))
    end
end

---Minimises |design v - targets|^2 + bend |v|^2 for each column of `targets`.
---@param design mw.Tensor [n, k]
---@param targets mw.Tensor [n, c]
---@param bend number
---@param even_weights boolean whether the rows are of like size, so that the design has full rank by itself
---@return mw.Tensor v [k, c]
---@return mw.Tensor residuals [n + k, c] whose squares sum to the minimum
local function ridge(design, targets, bend, even_weights)
  local k, size = design:size(1), ops.square(design):sum():item()
  local amounts
  if even_weights or bend > 1e-9 * size then
    local columns = design:transpose()
    amounts = ops.solve(matmul(columns, design) + bend * identity(k, design), matmul(columns, targets))
  else
    -- Many splines fit equally well. A trace of stiffness picks the one that bends least.
    bend = math.max(bend, EPSILON.float64 * size)
    local stacked = concatenate({ design, math.sqrt(bend) * identity(k, design) })
    amounts = ops.lstsq(stacked, concatenate({ targets, zeros(k, targets:size(1), design) }))
  end
  return amounts, concatenate({ targets - matmul(design, amounts), math.sqrt(bend) * amounts })
end

---@param x mw.Tensor [n, d]
---@param y mw.Tensor [n, d]
---@param weights mw.Tensor [n, 1]
---@param bend number
---@param rot number[]
---@param epsilon number the relative rounding error of x as it was given
---@return mw.Spline
local function solve(x, y, weights, bend, rot, epsilon)
  local n, d = #x, x:size(1)
  local mean = ((x * weights):sum(0) / weights:sum()):detach()
  local basis, centred = affine_basis(x - mean, epsilon * x:abs():max():item())
  local modes, weights_of = bending_modes(x, basis)
  local size = basis:size(1) > 1 and centred:abs():max():item() or 1

  -- The modes answer each affine term and each column of the displacement on its own, ...
  local roots = ops.sqrt(weights)
  local affine_terms = roots * concatenate({ zeros(n, 1, x) + 1, centred / size }, 1)
  local even_weights = weights:min():item() > 1e-3 * weights:max():item()
  local amounts, residuals = ridge(roots * modes, concatenate({ affine_terms, roots * (y - x) }, 1), bend, even_weights)

  -- ... and what they leave is a small least-squares problem for the affine part.
  local penalty = identity(d + 1, x):slice(0, 1)
    * ops.sqrt(ops.tensor(rot, { dtype = "float64", device = x.device })):unsqueeze(1)
    / size
  local small = concatenate({ residuals:slice(1, 0, d + 1), penalty })
  local cutoff = 10 * NO_EFFECT * ops.norm(affine_terms):item() / math.max(ops.norm(small):item(), 1e-300)
  local affine = ops.lstsq(small, concatenate({ residuals:slice(1, d + 1), zeros(d, d, x) }), { cutoff = cutoff })

  local change = affine:slice(0, 1) / size
  return spline.wrap({
    centres = x:clone(),
    translation = affine[0] - matmul(mean, change),
    linear = identity(d, x) + change,
    weights = weights_of(amounts:slice(1, d + 1) - matmul(amounts:slice(1, 0, d + 1), affine)),
  })
end

---One number for each axis. In 2-D the third of three is ignored.
---@param value any
---@param d integer
---@return number[]
local function check_rot(value, d)
  local given, rot = handle.is_tensor(value) and value:totable() or value, {}
  if type(given) ~= "number" and (type(given) ~= "table" or (#given ~= d and #given ~= 3)) then
    args.refuse(FN, "rot", ("a number or a list of %d"):format(d), value)
  end
  for axis = 1, d do
    rot[axis] = args.number(FN, "rot", type(given) == "table" and given[axis] or given, 0)
  end
  return rot
end

---@param value any
---@param x mw.Tensor
---@return mw.Tensor # [n, 1]
local function check_weights(value, x)
  if value == nil then
    return zeros(#x, 1, x) + 1
  end
  local weights = base.finite(FN, "weights", value, x.device)
  if weights.rank ~= 1 or #weights ~= #x then
    errors.raise("%s: weights must be [%d], one for each point, got %s", FN, #x, base.shape_text(weights))
  elseif weights:min():item() < 0 or weights:max():item() == 0 then
    errors.raise("%s: weights must not be negative, nor all 0", FN)
  end
  return weights:astype("float64"):unsqueeze(1)
end

---@class mw.FitOptions
---@field bend? number the cost of bending; 0.01 by default. If both costs are 0, f passes through every target
---@field rot? number|number[] the cost of leaving the identity, for each input axis; { 1e-4, 1e-4, 0.1 } by default
---@field weights? mw.TensorLike [n]; 1 by default

---The spline f with centres `x` that minimises the weighted sum of |f(x_i) - y_i|^2, plus `bend` times its bending, plus
---`rot` times the squared change of its linear part. Its parameters are float64. The points may be flat, collinear or
---repeated: what they leave open stays the identity.
---
---    local x = mw.rand({ 20, 3 })
---    mw.tps.fit(x, x + 0.1 * mw.sin(3 * x), { bend = 0.001 }):apply({ 0.5, 0.5, 0.5 })
---@param x mw.TensorLike [n, d], with d = 2 or 3
---@param y mw.TensorLike [n, d]
---@param opts? mw.FitOptions
---@return mw.Spline
local function fit(x, y, opts)
  local options = args.options(FN, opts, DEFAULTS)
  local device = base.device_among(x, y, options.weights)
  local from, to = base.finite(FN, "x", x, device), base.finite(FN, "y", y, device)
  if from:size() == 0 then
    errors.raise("%s: x is empty", FN)
  elseif from.rank ~= 2 or (from:size(1) ~= 2 and from:size(1) ~= 3) then
    errors.raise("%s: x must be [n, 2] or [n, 3], got %s", FN, base.shape_text(from))
  elseif base.shape_text(to) ~= base.shape_text(from) then
    errors.raise("%s: y must be %s like x, got %s", FN, base.shape_text(from), base.shape_text(to))
  end
  local bend, rot = args.number(FN, "bend", options.bend, 0), check_rot(options.rot, from:size(1))
  local weights = check_weights(options.weights, from)
  return ops.scope(solve, from:astype("float64"), to:astype("float64"), weights, bend, rot, EPSILON[from.dtype])
end

return fit
