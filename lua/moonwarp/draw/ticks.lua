-- The range of an axis, and round numbers along it.
local ticks = {}

---@class mw.Tick
---@field at number
---@field text string

-- Values are clipped to this, so that their differences are finite.
ticks.LARGEST = 1e300

---A range that holds `low` to `high` with room to spare, even if they are equal, or missing.
---@param low? number
---@param high? number
---@param spare number a share of the range, for each end
---@return number low, number high
function ticks.range(low, high, spare)
  if not (low and high) then
    return 0, 1
  end
  local size = math.max(math.abs(low), math.abs(high))
  local is_constant = high - low <= math.max(1e-13 * size, 1 / ticks.LARGEST)
  local room = is_constant and (size > 1 / ticks.LARGEST and 0.1 * size or 1) or spare * (high - low)
  return low - room, high + room
end

---@param value number
---@param digits integer
---@return string # such as "2.5e-7"
local function scientific(value, digits)
  local mantissa, exponent = ("%." .. digits - 1 .. "e"):format(value):match("(.*)e(.*)")
  return ("%se%d"):format(mantissa:find(".", 1, true) and mantissa:gsub("%.?0*$", "") or mantissa, tonumber(exponent))
end

---@param value number
---@return integer
local function decade(value)
  return math.floor(math.log10(value) + 1e-9)
end

---@param value number
---@param step number
---@param largest number of the values along the axis
---@return string
local function written(value, step, largest)
  if largest < 1e-3 or (largest >= 1e6 and step >= 1e4) then
    return value == 0 and "0" or scientific(value, math.min(decade(largest) - decade(step) + 1, 17))
  end
  return ("%." .. math.abs(math.min(0, decade(step))) .. "f"):format(value == 0 and 0 or value)
end

---At most about `count` multiples of 1, 2 or 5 times a power of ten, and at least two if the step allows.
---@param from number
---@param to number
---@param count number
---@param least_step? number
---@return mw.Tick[]
function ticks.linear(from, to, count, least_step)
  local low, high = math.min(from, to), math.max(from, to)
  local finest = 1e-15 * math.max(-low, high) -- multiples of a smaller step could not be counted through
  local wanted = math.max((high - low) / math.max(count, 4), least_step or 0, finest)
  local power = 10 ^ decade(wanted)
  local ratio = wanted / power
  local step, list = power * (ratio < 1.2 and 1 or ratio < 2.5 and 2 or ratio < 6 and 5 or 10), {}
  for multiple = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) do
    list[#list + 1] = { at = multiple * step, text = written(multiple * step, step, math.max(-low, high)) }
  end
  return list
end

---Ticks for an axis that holds logarithms to base 10.
---@param low number
---@param high number
---@param count number
---@return mw.Tick[]
function ticks.logarithmic(low, high, count)
  local list = {}
  if high - low < 1 then
    for i, tick in ipairs(ticks.linear(10 ^ low, 10 ^ high, count)) do
      list[i] = { at = math.log10(tick.at), text = tick.text }
    end
    return list
  end
  local stride = math.ceil((high - low) / math.max(count, 4))
  for exponent = math.floor(low / stride) * stride, high, stride do
    for _, factor in ipairs(high - low < 2.5 and { 1, 2, 5 } or { 1 }) do
      local at, is_short = exponent + math.log10(factor), low > -4 and high < 5
      local text = is_short and ("%g"):format(factor * 10 ^ exponent) or ("%de%d"):format(factor, exponent)
      list[#list + 1] = at >= low and at <= high and { at = at, text = text } or nil
    end
  end
  return list
end

return ticks
