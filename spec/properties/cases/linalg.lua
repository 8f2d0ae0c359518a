-- Products and factorisations. Matrices are built from known factors, or have a dominant diagonal, so that the answer is
-- known and well conditioned.
local draw = require("spec.properties.draw")
local mw = require("moonwarp")
local plain = require("spec.properties.plain")
local target = require("spec.support.target")

local cases = {}

local joined = plain.joined

local function batch_of(a)
  return { unpack(a.shape, 1, #a.shape - 2) }
end

---[..., m, n]: the sum of `term` over the last axis of a [..., m, k] and b [..., n, k].
local function pairwise(a, b, term)
  local m, k, n = a.shape[#a.shape - 1], a.shape[#a.shape], b.shape[#b.shape - 1]
  local a_batch, b_batch, values = batch_of(a), batch_of(b), {}
  local batch = plain.joint_shape(a_batch, b_batch)
  plain.each(batch, function(index)
    local a_row, b_row = (plain.place(a_batch, index) - 1) * m, (plain.place(b_batch, index) - 1) * n
    for pair = 0, m * n - 1 do
      local sum, i, j = 0, (a_row + math.floor(pair / n)) * k, (b_row + pair % n) * k
      for step = 1, k do
        sum = sum + term(a.values[i + step], b.values[j + step])
      end
      values[#values + 1] = sum
    end
  end)
  return { shape = joined(batch, m, n), dtype = plain.common_type(a.dtype, b.dtype), values = values }
end

local function times(a, b)
  return a * b
end

local function transposed(a)
  local m, n = unpack(a.shape, #a.shape - 1)
  return plain.build(joined(batch_of(a), n, m), a.dtype, function(index, place)
    return a.values[place - (place - 1) % (m * n) + index[#index] * n + index[#index - 1]]
  end)
end

---The product, rounded to its type.
local function product(a, b)
  local result = pairwise(a, transposed(b), times)
  for place, value in ipairs(result.values) do
    result.values[place] = draw.held(value, result.dtype)
  end
  return result
end

---Batch sizes, then m, k and n.
local function draw_sizes(opts)
  local rank = math.random(0, 2)
  local shape = draw.shape(rank + 3, opts)
  return { unpack(shape, 1, rank) }, unpack(shape, rank + 1)
end

function cases.matmul()
  local batch, m, k, n = draw_sizes({ cost = target.small_only and 1 or 1 / 4 })
  local a = draw.array(joined(batch, m, k), draw.float_type(), -1, 1)
  local b = draw.array(joined(draw.part_of(batch), k, n), draw.chance(0.8) and a.dtype or "float64", -1, 1)
  return { inputs = { a, b }, run = mw.matmul, want = product(a, b), slack = 4 + k }
end

function cases.distances()
  local batch, m, d, n = draw_sizes()
  local a, squared = draw.array(joined(batch, m, d), draw.float_type()), draw.chance(0.5)
  local b = draw.array(joined(draw.part_of(batch), n, d), a.dtype)
  local want = pairwise(a, b, function(p, q)
    return (p - q) ^ 2
  end)
  for place, value in ipairs(want.values) do
    want.values[place] = squared and value or math.sqrt(value)
  end
  local function run(p, q)
    return mw.distances(p, q, { squared = squared })
  end
  return { inputs = { a, b }, run = run, want = want, slack = 4 + d }
end

function cases.cross()
  local batch = draw.any_shape(0, { spare = 1, cost = 3 })
  local a = draw.array(joined(batch, 3), draw.float_type())
  local b = draw.array(joined(draw.part_of(batch), 3), a.dtype)
  local want = plain.build(a.shape, a.dtype, function(index)
    local j = plain.spliced(index, #index, 1, (index[#index] + 1) % 3)
    local k = plain.spliced(index, #index, 1, (index[#index] + 2) % 3)
    return plain.at(a, j) * plain.at(b, k) - plain.at(a, k) * plain.at(b, j)
  end)
  return { inputs = { a, b }, run = mw.cross, want = want, slack = 16 }
end

function cases.trace()
  local x = draw.array(draw.any_shape(2), draw.float_type())
  local length = math.min(unpack(x.shape, #x.shape - 1))
  local want = plain.build(batch_of(x), x.dtype, function(index)
    local sum = 0
    for i = 0, length - 1 do
      sum = sum + plain.at(x, joined(index, i, i))
    end
    return sum
  end)
  return { inputs = { x }, run = mw.trace, want = want, slack = 2 + 4 * length }
end

---A batch, a size on either side of the limit of the small kernels, and a type.
local function draw_square()
  local n = draw.one_of(target.small_only and { 1, 2, 3, 4, 5, 9 } or { 1, 2, 3, 4, 4, 5, 8, 17, 33 })
  return draw.shape(math.random(0, 2), { cost = n ^ 3 / 4 + 8 }), n, draw.float_type()
end

---Matrices with `on_diagonal(i)` there, and elsewhere small numbers where `is_filled(i, j)` or everywhere.
local function dominant(shape, dtype, on_diagonal, is_filled)
  local reach = 0.4 / math.max(unpack(shape, #shape - 1))
  return plain.build(shape, dtype, function(index)
    local i, j = index[#index - 1], index[#index]
    local other = (not is_filled or is_filled(i, j)) and draw.between(-reach, reach) or 0
    return draw.held(i == j and on_diagonal(i) or other, dtype)
  end)
end

local function near_one()
  return draw.between(0.8, 1.25)
end

local function is_lower(i, j)
  return i > j
end

---With their rows in a random order, which calls for pivoting, and the sign of that order.
local function shuffled(a)
  local order, sign = draw.order(a.shape[#a.shape - 1]), 1
  for i = 1, #order do
    for j = 1, i - 1 do
      sign = order[j] > order[i] and -sign or sign
    end
  end
  return plain.build(a.shape, a.dtype, function(index)
    return plain.at(a, plain.spliced(index, #index - 1, 1, order[index[#index - 1] + 1]))
  end),
    sign
end

local function identity(batch, n, dtype)
  return plain.build(joined(batch, n, n), dtype, function(index)
    return index[#index - 1] == index[#index] and 1 or 0
  end)
end

function cases.solve()
  local batch, n, dtype = draw_square()
  local a = shuffled(dominant(joined(draw.part_of(batch), n, n), dtype, near_one))
  local x = draw.array(joined(batch, n, math.random(5)), dtype)
  return { inputs = { a, product(a, x) }, run = mw.solve, want = x, slack = 64 }
end

-- A tall system that has an exact solution, or a wide one whose solution lies among its rows and so is the shortest.
function cases.lstsq()
  local batch, n, dtype = draw_square()
  local m = math.max(1, n + math.random(-3, 3))
  local a = shuffled(dominant(joined(batch, m, n), dtype, near_one))
  local x = product(transposed(a), draw.array(joined(batch, m, math.random(3)), dtype))
  return { inputs = { a, product(a, x) }, run = mw.lstsq, want = x, slack = 64 + 16 * n }
end

function cases.inverse()
  local batch, n, dtype = draw_square()
  local a = shuffled(dominant(joined(batch, n, n), dtype, near_one))
  local fixed = plain.tensor(a):to(target.device)
  local function run(t)
    return mw.matmul(mw.inverse(t), fixed)
  end
  return { inputs = { a }, run = run, want = identity(batch, n, dtype), slack = 32 }
end

function cases.det()
  local batch, n, dtype = draw_square()
  local factors = draw.list(2, function()
    return dominant(joined(batch, n, n), dtype, near_one, is_lower)
  end)
  local a, sign = shuffled(product(factors[1], transposed(factors[2])))
  local want = plain.build(batch, dtype, function(index)
    local volume = sign
    for i = 0, n - 1 do
      volume = volume * plain.at(factors[1], joined(index, i, i)) * plain.at(factors[2], joined(index, i, i))
    end
    return volume
  end)
  return { inputs = { a }, run = mw.det, want = want, slack = 8 * n }
end

function cases.cholesky()
  local batch, n, dtype = draw_square()
  local lower = dominant(joined(batch, n, n), dtype, near_one, is_lower)
  return { inputs = { product(lower, transposed(lower)) }, run = mw.cholesky, want = lower, slack = 16 }
end

---Orthogonal matrices [n, n], by a reflection each, cut to `columns`.
local function orthogonal(batch, n, columns)
  local normals = draw.array(joined(batch, 1, n), "float64", 0.1, 1)
  local lengths = pairwise(normals, normals, times)
  return plain.build(joined(batch, n, columns), "float64", function(index, place)
    local item, i, j = math.floor((place - 1) / (n * columns)), index[#index - 1], index[#index]
    local v = normals.values
    return (i == j and 1 or 0) - 2 * v[item * n + i + 1] * v[item * n + j + 1] / lengths.values[item + 1]
  end)
end

---left diag(values) right', in `dtype`.
local function composed(left, values, right, dtype)
  local scaled = plain.build(left.shape, "float64", function(index, place)
    return left.values[place] * plain.at(values, plain.spliced(index, #index - 1, 1))
  end)
  local result = pairwise(scaled, right, times)
  return plain.build(result.shape, dtype, function(_, place)
    return draw.held(result.values[place], dtype)
  end)
end

---Vectors have either sign, so they are judged by the matrix that they give with other values.
local function recomposed(left, right_rows, values)
  return mw.matmul(left * plain.tensor(values, left.dtype):to(target.device):unsqueeze(-2), right_rows)
end

local function spectrum(batch, k, from, to)
  return plain.build(joined(batch, k), nil, function(index)
    return from + (to - from) * (index[#index] + draw.between(0.3, 0.7)) / k
  end)
end

function cases.eigh()
  local batch, n, dtype = draw_square()
  local vectors, values, others = orthogonal(batch, n, n), spectrum(batch, n, -1, 2), spectrum(batch, n, 1, 0)
  local function run(t)
    local found, columns = mw.eigh(t)
    local rows = columns:transpose(joined(
      draw.list(#batch, function(axis)
        return axis - 1
      end),
      -1,
      -2
    ))
    return { found, recomposed(columns, rows, others) }
  end
  local want = { values, composed(vectors, others, vectors, dtype) }
  return { inputs = { composed(vectors, values, vectors, dtype) }, run = run, want = want, slack = 32 + 8 * n }
end

function cases.svd()
  local batch, n, dtype = draw_square()
  local m = draw.chance(0.5) and n or math.max(1, n + math.random(-3, 3))
  local k = math.min(m, n)
  local left, right = orthogonal(batch, m, k), orthogonal(batch, n, k)
  local values, others = spectrum(batch, k, 3, 0.5), spectrum(batch, k, 0, 1)
  local function run(t)
    local u, s, vt = mw.svd(t)
    return { s, recomposed(u, vt, others) }
  end
  local want = { values, composed(left, others, right, dtype) }
  return { inputs = { composed(left, values, right, dtype) }, run = run, want = want, slack = 32 + 8 * n }
end

return cases
