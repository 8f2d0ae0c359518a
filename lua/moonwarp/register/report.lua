-- What the reports of all registrations have in common.
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")

local report = {}

---@alias mw.Status "ok"|"doubtful"|"failed"

---How a registration went. docs/images.md and docs/points.md list the further figures of each kind.
---@class mw.Report
---@field of "images"|"clouds"
---@field status mw.Status
---@field notes string[] why the result is in doubt, and what else the user should know, in sentences
---@field transform mw.TransformModel
---@field options table<string, any> those in force, with data described in words, and the names of the `stages`
---@field timings table<string, number> seconds by stage, and `total`
---@field folding number the share of the fixed voxels, or of the moving points, at which space is turned inside out
---@field landmark_error? number the mean distance that is left between paired landmarks, in the fixed space
---@field [string] any

report.SEVERITIES = { ok = 1, doubtful = 2, failed = 3 }

---@param of "images"|"clouds"
---@param options mw.RegistrationOptions
---@param stages mw.Stage[]
---@return mw.Report
function report.new(of, options, stages)
  local given, names = {}, {}
  for name, value in each(options) do
    given[name] = type(value) == "string" and value or errors.describe(value)
  end
  for i, stage in ipairs(stages) do
    names[i] = stage.name
  end
  given.stages = names
  return {
    of = of,
    status = "ok",
    notes = {},
    transform = options.transform,
    options = given,
    timings = {},
    folding = 0,
  }
end

---Adds a sentence to a report, whose status is then at least as bad as `status`.
---@param self { status: mw.Status, notes: string[] }
---@param status mw.Status
---@param format string
---@param ... any
function report.note(self, status, format, ...)
  table.insert(self.notes, format:format(...))
  if report.SEVERITIES[status] > report.SEVERITIES[self.status] then
    self.status = status
  end
end

return report
