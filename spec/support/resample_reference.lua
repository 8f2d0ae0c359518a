-- mw.resample and its gradients as a plain gather over the index maps, in float64.
local array = require("spec.support.array")

local POLE = math.sqrt(3) - 2

-- The cell that index `whole + step` reads, or nil. `whole` may be too large to add to, so it is reduced first.
local function cell_of(whole, step, n, sides)
  local index = whole + step
  if index >= 0 and index < n then
    return index
  end
  local rule = index < 0 and sides[1] or sides[2]
  if rule == "zero" then
    return nil
  elseif rule == "replicate" or n == 1 then
    return index < 0 and 0 or n - 1
  end
  local period = rule == "circular" and n or rule == "symmetric" and 2 * n or 2 * n - 2
  local m = (math.fmod(whole, period) + step) % period
  return rule == "circular" and m or math.min(m, rule == "symmetric" and period - 1 - m or period - m)
end

-- A list of { cell, weight, slope }, each cell once.
local function taps_of(position, n, sides, interpolation)
  local whole, taps, by_cell = math.floor(position), {}, {}
  local t = position - whole
  local u = 1 - t
  local function add(step, weight, slope)
    local cell = cell_of(whole, step, n, sides)
    if cell then
      local tap = by_cell[cell] or { cell, 0, 0 }
      if not by_cell[cell] then
        by_cell[cell], taps[#taps + 1] = tap, tap
      end
      tap[2], tap[3] = tap[2] + weight, tap[3] + slope
    end
  end

  if interpolation == "nearest" then
    add(t < 0.5 and 0 or 1, 1, 0)
  elseif interpolation == "cubic" then
    local weights = { u ^ 3 / 6, 2 / 3 - t ^ 2 + t ^ 3 / 2, 2 / 3 - u ^ 2 + u ^ 3 / 2, t ^ 3 / 6 }
    local slopes = { -u ^ 2 / 2, -2 * t + 1.5 * t ^ 2, 2 * u - 1.5 * u ^ 2, t ^ 2 / 2 }
    for j = 1, 4 do
      for k = -32, 32 do
        local share = math.sqrt(3) * POLE ^ math.abs(k)
        add(j - 2 + k, share * weights[j], share * slopes[j])
      end
    end
  else
    add(0, u, -1)
    add(1, t, 1)
  end
  return taps
end

local function filled(count, value)
  local list = {}
  for i = 1, count do
    list[i] = value
  end
  return list
end

---The result and the gradients of data and points, as flat lists.
return function(data, points, upstream, options)
  local shape, rank = data.shape, data.rank - 2
  local channels, batch, data_batch = shape[#shape], upstream:size(0), shape[1]
  local values, positions, factors = array.flatten(data), array.flatten(points), array.flatten(upstream)
  local count = #factors / channels / batch
  local out, grad_data, grad_points = filled(#factors, 0), filled(#values, 0), filled(#positions, 0)

  local sides, boundary = {}, options.boundary or "zero"
  for d = 1, rank do
    local rules = type(boundary) == "table" and boundary[d] or boundary
    sides[d] = type(rules) == "table" and rules or { rules, rules }
  end

  local taps, chosen = {}, filled(rank, 1)
  local function add_corner(item, at_point, at_out)
    local cell, weight, dot = item % data_batch, 1, 0
    for d = 1, rank do
      cell, weight = cell * shape[d + 1] + taps[d][chosen[d]][1], weight * taps[d][chosen[d]][2]
    end
    for c = 1, channels do
      local at = cell * channels + c
      out[at_out + c] = out[at_out + c] + weight * values[at]
      grad_data[at] = grad_data[at] + weight * factors[at_out + c]
      dot = dot + values[at] * factors[at_out + c]
    end
    for along = 1, options.interpolation == "nearest" and 0 or rank do
      local term = dot
      for d = 1, rank do
        term = term * taps[d][chosen[d]][d == along and 3 or 2]
      end
      grad_points[at_point + along] = grad_points[at_point + along] + term
    end
  end

  for point = 0, batch * count - 1 do
    local at_point, at_out, corners, poison = point * rank % #positions, point * channels, 1, 0
    for d = 1, rank do
      poison = poison + 0 * positions[at_point + d]
      taps[d] = poison == 0 and taps_of(positions[at_point + d], shape[d + 1], sides[d], options.interpolation) or {}
      corners = corners * #taps[d]
    end
    for corner = 0, corners - 1 do
      local rest = corner
      for d = 1, rank do
        chosen[d], rest = rest % #taps[d] + 1, math.floor(rest / #taps[d])
      end
      add_corner(math.floor(point / count), at_point, at_out)
    end
    for i = 1, math.max(rank, channels) do
      if poison ~= 0 then
        out[at_out + math.min(i, channels)], grad_points[at_point + math.min(i, rank)] = poison, poison
      end
    end
  end
  return out, grad_data, grad_points
end
