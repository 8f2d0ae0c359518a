-- A template as a folder of files. docs/templates.md lists them.
local args = require("moonwarp.args")
local folders = require("moonwarp.io.folder")
local images = require("moonwarp.io.images")

local folder = {}

local FORMAT = { kind = "template", version = 1 }
local TEMPLATE, LINEAR_AVERAGE, OVERVIEW = "template.nii.gz", "linear_average.nii.gz", "overview.png"

---Refuses a folder that cannot take a template, or in which one would replace an input.
---@param path string
---@param inputs string[] paths
function folder.check_output(path, inputs)
  folders.check_output(path, FORMAT, { TEMPLATE, LINEAR_AVERAGE, OVERVIEW }, inputs)
end

---@param template mw.Template
---@param path string
---@param write_overview fun(file: string)
function folder.write(template, path, write_overview)
  local writers = {
    [TEMPLATE] = function(file)
      images.write(file, template.image)
    end,
    [LINEAR_AVERAGE] = function(file)
      images.write(file, template.linear_average)
    end,
    [OVERVIEW] = write_overview,
  }
  folders.write(path, FORMAT, writers, template.report)
end

---Reads the folder that `moonwarp template` wrote. Its subjects are read with `mw.read_registration`.
---@param path string
---@param opts? { device?: string }
---@return mw.Template
function folder.read(path, opts)
  local fn = "read_template"
  local device = args.options(fn, opts, { device = "cpu" }).device
  local report = folders.read_report(args.string(fn, "path", path), FORMAT)
  return {
    image = images.read(path .. "/" .. TEMPLATE):to(device),
    linear_average = images.read(path .. "/" .. LINEAR_AVERAGE):to(device),
    report = report,
  }
end

return folder
