-- Two-way TPS-RPM for one pair, straight from its definition, on Lua lists. Each fit solves the whole system of the
-- spline by elimination, so it shares nothing with the product's precomputed solvers. Clouds must not be degenerate.
local reference = {}

local function map(list, fn)
  local result = {}
  for i, item in ipairs(list) do
    result[i] = fn(item, i)
  end
  return result
end

local function sum(count, term)
  local total = 0
  for i = 1, count do
    total = total + term(i)
  end
  return total
end

function reference.distance(a, b)
  local squared = 0
  for axis = 1, #a do
    squared = squared + (a[axis] - b[axis]) ^ 2
  end
  return math.sqrt(squared)
end

local distance = reference.distance

local function kernel(a, b)
  local r = distance(a, b)
  return #a == 3 and -r or r > 0 and 4 * r * r * math.log(r) or 0
end

---Solves in place: each row is its coefficients followed by its right sides. Returns the solution's rows.
local function eliminate(rows)
  for pivot = 1, #rows do
    for i = pivot + 1, #rows do
      if math.abs(rows[i][pivot]) > math.abs(rows[pivot][pivot]) then
        rows[i], rows[pivot] = rows[pivot], rows[i]
      end
    end
    for i, row in ipairs(rows) do
      local factor = i ~= pivot and row[pivot] / rows[pivot][pivot] or 0
      for j = pivot, #row do
        row[j] = row[j] - factor * rows[pivot][j]
      end
    end
  end
  return map(rows, function(row, i)
    return map({ unpack(row, #rows + 1) }, function(value)
      return value / row[i]
    end)
  end)
end

---[1, p, k(p, centres)]
local function features(centres, p)
  local row = { 1, unpack(p) }
  for _, centre in ipairs(centres) do
    row[#row + 1] = kernel(p, centre)
  end
  return row
end

local function warp(spline, p)
  local row = features(spline.centres, p)
  return map(p, function(_, axis)
    return sum(#row, function(k)
      return row[k] * spline.theta[k][axis]
    end)
  end)
end

---The normal equations of the fit, with multipliers for the constraint [1 X]' W = 0.
local function fit(x, targets, bend, rot)
  local n, d = #x, #x[1]
  local terms, size, rows = 1 + d, 1 + d + n, {}
  local q = map(x, function(p)
    return features(x, p)
  end)
  for a = 1, size + terms do
    rows[a] = {}
    for b = 1, size + terms + d do
      local entry = 0
      if a <= size and b <= size then
        entry = sum(n, function(i)
          return q[i][a] * q[i][b]
        end)
        entry = entry + (a > terms and b > terms and bend * q[a - terms][b] or a == b and a > 1 and rot[a - 1] or 0)
      elseif a <= size and b > size + terms then
        local axis = b - size - terms
        entry = (a == 1 + axis and rot[axis] or 0)
          + sum(n, function(i)
            return q[i][a] * targets[i][axis]
          end)
      elseif b <= size + terms and math.min(a, b) > terms and math.min(a, b) <= size then
        entry = q[math.min(a, b) - terms][math.max(a, b) - size]
      end
      rows[a][b] = entry
    end
  end
  return { centres = x, theta = eliminate(rows) }
end

local function bending(spline)
  local x, terms = spline.centres, 1 + #spline.centres[1]
  local total = 0
  for i = 1, #x do
    for j = 1, #x do
      for axis = 1, terms - 1 do
        total = total + spline.theta[terms + i][axis] * kernel(x[i], x[j]) * spline.theta[terms + j][axis]
      end
    end
  end
  return total
end

local function unit_box(points)
  local centre, side = {}, 0
  for axis = 1, #points[1] do
    local low, high = math.huge, -math.huge
    for _, p in ipairs(points) do
      low, high = math.min(low, p[axis]), math.max(high, p[axis])
    end
    centre[axis], side = (low + high) / 2, math.max(side, high - low)
  end
  local box = {}
  function box.enter(p)
    return map(p, function(value, axis)
      return (value - centre[axis]) / side
    end)
  end
  function box.leave(p)
    return map(p, function(value, axis)
      return value * side + centre[axis]
    end)
  end
  return box
end

---`weight(i, j)` is the share of own point i that goes to other point j.
local function targets_of(warped, others, weight, options)
  return map(warped, function(p, i)
    local mass = sum(#others, function(j)
      return weight(i, j)
    end)
    return mass < options.cutoff and p
      or map(p, function(_, axis)
        return sum(#others, function(j)
          return weight(i, j) * others[j][axis]
        end) / (options.normalize and mass or 1)
      end)
  end)
end

local function find_targets(x, y, fx, gy, temperature, options)
  local n, m, p, r, c, c_before = #x, #y, {}, {}, {}, nil
  for i = 1, n + 1 do
    p[i] = {}
    for j = 1, m + 1 do
      local inside = i <= n and j <= m
      p[i][j] = inside and math.exp(-(distance(fx[i], y[j]) + distance(x[i], gy[j])) / (2 * temperature)) + 1e-9
        or options.prior
      c[j] = 1
    end
  end
  p[n + 1][m + 1] = options.fraction * math.sqrt(n * m)
  for _ = 1, options.balance do
    c_before = c
    r = map(p, function(row, i)
      return (i <= n and 1 or m * options.fraction) / sum(m + 1, function(j)
        return row[j] * c[j]
      end)
    end)
    c = map(c, function(_, j)
      return (j <= m and 1 or n * options.fraction) / sum(n + 1, function(i)
        return r[i] * p[i][j]
      end)
    end)
  end
  local forward = targets_of(fx, y, function(i, j)
    return r[i] * p[i][j] * c_before[j]
  end, options)
  return forward, targets_of(gy, x, function(j, i)
    return r[i] * p[i][j] * c[j]
  end, options)
end

local function missed(warped, targets)
  return sum(#warped, function(i)
    return distance(warped[i], targets[i]) ^ 2
  end)
end

---Returns a function that carries a list of points from the demonstration to the scene, and lfd's three costs.
function reference.register(cloud, scene, options)
  local from, to = unit_box(cloud), unit_box(scene)
  local x, y = map(cloud, from.enter), map(scene, to.enter)
  local fx, gy, f, g, target_x, target_y = x, y, nil, nil, nil, nil
  for step = 0, options.iterations - 1 do
    local function scheduled(ends)
      return ends[1] * (ends[2] / ends[1]) ^ (options.iterations > 1 and step / (options.iterations - 1) or 1)
    end
    local bend = math.floor(scheduled(options.bend) * 1e6 + 0.5) / 1e6
    for _ = 1, options.em do
      target_x, target_y = find_targets(x, y, fx, gy, scheduled(options.temperature), options)
      f, g = fit(x, target_x, bend, options.rot), fit(y, target_y, bend, options.rot)
      fx = map(x, function(p)
        return warp(f, p)
      end)
      gy = map(y, function(p)
        return warp(g, p)
      end)
    end
  end
  local function carry(points)
    return map(points, function(p)
      return to.leave(warp(f, from.enter(p)))
    end)
  end
  return carry, { missed(fx, target_x) + missed(gy, target_y), bending(f), bending(g) }
end

return reference
