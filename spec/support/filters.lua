-- Boundaries and separable filters in plain Lua.
local filters = {}

filters.RULES = { "zero", "replicate", "circular", "symmetric", "reflect" }

---The cell that index `i` reads, by walking back from beyond an end; nil for zero.
function filters.cell_of(i, n, sides)
  local rule = type(sides) == "string" and sides or sides[i < 0 and 1 or 2]
  while i < 0 or i >= n do
    if rule == "zero" then
      return nil
    elseif rule == "replicate" or n == 1 then
      i = i < 0 and 0 or n - 1
    elseif rule == "circular" then
      i = i % n
    else
      local overlap = rule == "symmetric" and 1 or 0
      i = i < 0 and -i - overlap or 2 * (n - 1) - i + overlap
    end
  end
  return i
end

---Weights by offset, from -radius to radius.
function filters.gaussian(sigma)
  local taps, radius, sum = {}, math.floor(4 * sigma + 0.5), 0
  for k = -radius, radius do
    taps[k] = k == 0 and 1 or math.exp(-k * k / (2 * sigma * sigma))
    sum = sum + taps[k]
  end
  for k = -radius, radius do
    taps[k] = taps[k] / sum
  end
  return taps
end

---Filters flat values along one axis, or applies the transpose of that.
function filters.along_axis(values, n, step, taps, sides, transpose)
  local radius, result = #taps, {}
  for place = 1, #values do
    result[place] = 0
  end
  for place = 1, #values do
    local i = math.floor((place - 1) / step) % n
    for k = -radius, radius do
      local cell = filters.cell_of(i + k, n, sides)
      if cell then
        local to, from = place, place + (cell - i) * step
        if transpose then
          to, from = from, to
        end
        result[to] = result[to] + taps[k] * values[from]
      end
    end
  end
  return result
end

return filters
