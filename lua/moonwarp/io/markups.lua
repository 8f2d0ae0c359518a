-- 3D Slicer's .mrk.json. It holds landmarks, which are few, so they pass through Lua lists.
local errors = require("moonwarp.errors")
local files = require("moonwarp.io.files")
local ops = require("moonwarp.ops")

local markups = {}

local SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
  .. "markups-schema-v1.0.3.json#"
local MOST_BYTES = 256e6
local SIGNS = { LPS = -1, RAS = 1 } -- of x and y
local UNITS_PER_MM = { mm = 1, um = 1000 }

---@param path string
---@param format string
---@param ... any
local function refuse(path, format, ...)
  errors.raise("%s " .. format, errors.printable(path), ...)
end

---@param path string
---@return any
local function decode(path)
  local text = files.read_text(path, MOST_BYTES)
  local ok, document, stop, problem = pcall(require("dkjson").decode, text, 1, false) -- null must not end a list
  if not ok or problem or text:find("%S", stop) then
    problem = not ok and "it is nested too deeply" or problem or "text follows its end"
    refuse(path, "is cut short or is not JSON: %s", errors.printable(problem))
  elseif type(document) ~= "table" or type(document.markups) ~= "table" then
    refuse(path, "is not a Slicer markups file: it has no list named markups")
  end
  return document
end

---@param position any
---@return boolean
local function is_position(position)
  if type(position) ~= "table" or #position ~= 3 then
    return false
  end
  return type(position[1]) == "number" and type(position[2]) == "number" and type(position[3]) == "number"
end

---@param position number[]
---@return boolean
local function is_finite(position)
  return position[1] * 0 + position[2] * 0 + (position[3] or 0) * 0 == 0
end

---@param path string
---@param markup any
---@return table controls, number sign, number units_per_mm
local function open_markup(path, markup)
  if type(markup) ~= "table" or type(markup.controlPoints or {}) ~= "table" then
    refuse(path, "is damaged: a markup has no list of control points")
  end
  local system, unit = markup.coordinateSystem or "LPS", markup.coordinateUnits or "mm"
  unit = type(unit) == "table" and unit[1] or unit -- a coded unit: value, scheme and meaning
  if not SIGNS[system] then
    refuse(path, "has the coordinate system %s, which is neither LPS nor RAS", errors.describe(system))
  elseif not UNITS_PER_MM[unit] then
    refuse(path, "has the unit %s, which is neither mm nor um", errors.describe(unit))
  end
  return markup.controlPoints or {}, SIGNS[system], UNITS_PER_MM[unit]
end

---The placed points of all markups, in RAS millimetres, as the parts `vertices`, `kept` and `labels`.
---@param path string
---@return mw.Part[]
function markups.read(path)
  local points, kept, labels = {}, {}, {}
  for _, markup in ipairs(decode(path).markups) do
    local controls, sign, units = open_markup(path, markup)
    for _, control in ipairs(controls) do
      control = type(control) == "table" and control or {}
      local status, position = tostring(control.positionStatus or "defined"), control.position
      local placed = status:lower():match("^%s*defined%s*$")
      if placed and not is_position(position) then
        refuse(path, "is damaged: control point %d has no position of three numbers", #labels + 1)
      elseif placed and is_finite(position) then
        points[#points + 1] = { sign * position[1] / units, sign * position[2] / units, position[3] / units }
        kept[#kept + 1] = #labels
      end
      labels[#labels + 1] = (type(control.label) == "string" and control.label:gsub("%z", "") or "") .. "\0"
    end
  end
  if #points == 0 then
    refuse(path, "holds no points%s", #labels > 0 and ": none has the positionStatus defined" or "")
  elseif #points < #labels then
    errors.warn("%s: dropped %d of %d points, which are not placed", errors.printable(path), #labels - #points, #labels)
  end
  return {
    { element = "", name = "vertices", values = ops.tensor(points, { dtype = "float64" }) },
    { element = "", name = "kept", values = ops.tensor(kept, { dtype = "int64" }) },
    { element = "", name = "labels", values = files.from_text(table.concat(labels)) },
  }
end

-- dkjson would write only 14 digits.
local Position = {
  __tojson = function(position)
    return ("[%.17g, %.17g, %.17g]"):format(0 - position[1], 0 - position[2], position[3] or 0)
  end,
}

---@param path string
---@param points mw.Tensor [n, 2 or 3] in RAS
---@param labels? string[]
function markups.write(path, points, labels)
  local controls = {}
  for i, point in ipairs(points:astype("float64"):totable()) do
    controls[i] = {
      id = tostring(i),
      label = labels and labels[i] or "F-" .. i,
      position = setmetatable(is_finite(point) and point or { 0, 0 }, Position),
      positionStatus = is_finite(point) and "defined" or "undefined",
    }
  end
  local markup = { type = "Fiducial", coordinateSystem = "LPS", coordinateUnits = "mm", controlPoints = controls }
  local order = { "@schema", "type", "coordinateSystem", "coordinateUnits", "id", "label", "position" }
  local text = require("dkjson").encode(
    { ["@schema"] = SCHEMA, markups = { markup } },
    { indent = true, keyorder = order }
  )
  files.write(path, text .. "\n")
end

return markups
