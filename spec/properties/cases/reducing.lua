-- Reductions, running sums and sorting.
local draw = require("spec.properties.draw")
local mw = require("moonwarp")
local plain = require("spec.properties.plain")
local reductions = require("spec.support.reductions")
local sort_reference = require("spec.support.sort_reference")
local types = require("spec.support.types")

local cases = {}

local function total(values, term)
  local sum = 0
  for _, value in ipairs(values) do
    sum = sum + term(value)
  end
  return sum
end

local function is_set(value)
  return value ~= 0 and 1 or 0
end

local function variance(values)
  local mean = reductions.of(values).mean
  return total(values, function(value)
    return (value - mean) ^ 2
  end) / #values
end

local function quantile(values, share)
  local _, sorted = sort_reference(values)
  local below, rest = math.modf(share * (#values - 1))
  return sorted[below + 1] * (1 - rest) + (sorted[below + 2] or 0) * rest
end

-- `of` reduces a list. Those with `empty` have that value for an empty one. `from` and `to` bound the values.
local REDUCTIONS = {
  sum = { empty = 0, slack = 2 },
  mean = { slack = 2 },
  min = {},
  max = {},
  argmin = { dtype = "int64" },
  argmax = { dtype = "int64" },
  prod = { empty = 1, slack = 2, from = 0.99, to = 1.01, types = { "float32", "float64" } },
  any = { empty = 0, dtype = "bool", from = 0, to = 1.1 },
  all = { empty = 1, dtype = "bool", from = 0, to = 9 },
  norm = { empty = 0, slack = 4 },
  var = { slack = 32, of = variance },
  std = { slack = 32 },
  median = { slack = 4 },
  quantile = { slack = 16, of = quantile },
}

function REDUCTIONS.prod.of(values)
  local product = 1
  for _, value in ipairs(values) do
    product = product * value
  end
  return product
end

function REDUCTIONS.any.of(values)
  return total(values, is_set) > 0
end

function REDUCTIONS.all.of(values)
  return total(values, is_set) == #values
end

function REDUCTIONS.norm.of(values)
  return math.sqrt(total(values, function(value)
    return value ^ 2
  end))
end

function REDUCTIONS.std.of(values)
  return math.sqrt(variance(values))
end

function REDUCTIONS.median.of(values)
  return quantile(values, 0.5)
end

---The reference adds its float64 terms one by one, and so loses a little for each.
local function slack_for(slack, dtype, terms)
  return slack and slack + (dtype == "float32" and 0 or 4 * terms)
end

for name, reduction in pairs(REDUCTIONS) do
  cases[name] = function()
    local shape = draw.any_shape(0, { filled = not reduction.empty })
    local x = draw.array(shape, draw.type(reduction.types or types.ordered), reduction.from, reduction.to)
    local axes = { unpack(draw.order(#shape), 1, math.random(math.min(#shape, 1), #shape)) }
    local keep, share = draw.chance(0.3), draw.one_of({ 0, 1, math.random(), math.random() })
    local groups, kept = reductions.groups(x.values, shape, axes)
    local want = plain.build(kept, reduction.dtype or x.dtype:match("float.*"), function(_, place)
      if not groups[place] then
        return reduction.empty
      elseif reduction.of then
        return reduction.of(groups[place], share)
      end
      return reductions.of(groups[place])[name]
    end)
    if keep then
      want.shape = { unpack(shape) }
      for _, axis in ipairs(axes) do
        want.shape[axis + 1] = 1
      end
    end
    local function run(t)
      local options = { axis = axes, keepdims = keep }
      return name == "quantile" and mw.quantile(t, share, options) or mw[name](t, options)
    end
    return {
      inputs = { x },
      run = run,
      want = want,
      slack = slack_for(reduction.slack, x.dtype, #(groups[1] or {})),
      note = "over " .. table.concat(axes, ","),
    }
  end
end

---The array in which `fn` has replaced each line along `axis` by the list that it gives.
local function by_lines(x, axis, dtype, fn)
  local lines = reductions.groups(x.values, x.shape, { axis - 1 })
  for i, line in ipairs(lines) do
    lines[i] = fn(line)
  end
  local size, inner = x.shape[axis], plain.count({ unpack(x.shape, axis + 1) })
  return plain.build(x.shape, dtype, function(index, place)
    return lines[math.floor((place - 1) / (size * inner)) * inner + (place - 1) % inner + 1][index[axis] + 1]
  end)
end

function cases.cumsum()
  local x = draw.array(draw.any_shape(1), draw.type(types.ordered))
  local axis, argument = draw.axis(#x.shape)
  local want = by_lines(x, axis, x.dtype:match("float.*") or x.dtype:match("u?int") .. "64", function(line)
    for i = 2, #line do
      line[i] = line[i - 1] + line[i]
    end
    return line
  end)
  local function run(t)
    return t:cumsum(argument)
  end
  return {
    inputs = { x },
    run = run,
    want = want,
    slack = slack_for(2, x.dtype, x.shape[axis]),
    note = "along " .. argument,
  }
end

for name, sign in pairs({ fft = -1, ifft = 1 }) do
  cases[name] = function()
    local x = draw.array(draw.any_shape(1), draw.chance(0.5) and "float32" or "float64")
    local axis, argument = draw.axis(#x.shape)
    local function part(wave)
      return by_lines(x, axis, x.dtype, function(line)
        return draw.list(#line, function(k)
          local sum = 0
          for i, value in ipairs(line) do
            sum = sum + value * wave(sign * 2 * math.pi * ((i - 1) * (k - 1) % #line) / #line)
          end
          return sign > 0 and sum / #line or sum
        end)
      end)
    end
    local function run(t)
      local spectrum = mw[name](t, argument)
      return { spectrum:real(), spectrum:imag() }
    end
    local want = { part(math.cos), part(math.sin) }
    return { inputs = { x }, run = run, want = want, slack = 16 * x.shape[axis], note = "along " .. argument }
  end
end

for name, result in pairs({ argsort = 1, sort = 2 }) do
  cases[name] = function()
    local x, descending = draw.array(draw.any_shape(1), draw.type({ "bool", unpack(types.ordered) })), draw.chance(0.5)
    local axis, argument = draw.axis(#x.shape)
    local has_nan = x.dtype:find("float") and draw.chance(0.3)
    if has_nan then
      x = plain.build(x.shape, x.dtype, function(_, place)
        return draw.chance(0.1) and draw.one_of({ 0 / 0, math.huge, -math.huge }) or x.values[place]
      end)
    end
    local want = by_lines(x, axis, name == "sort" and x.dtype or "int64", function(line)
      return (select(result, sort_reference(line, descending)))
    end)
    local function run(t)
      return mw[name](t, argument, { descending = descending })
    end
    -- In a long line some neighbours are closer than any step.
    return {
      inputs = { x },
      run = run,
      want = want,
      smooth = not has_nan and x.shape[axis] < 2000,
      note = "along " .. argument,
    }
  end
end

return cases
