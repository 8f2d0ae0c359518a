-- moonwarp: warping and registration. Everything public is reached from this table.
local archive = require("moonwarp.io.archive")

---@class mw
local mw = {}

for name, value in pairs(require("moonwarp.ops")) do
  mw[name] = value
end

mw.load = archive.load
mw.save = archive.save
mw.points = require("moonwarp.points")
mw.tps = require("moonwarp.tps")
mw.transform = require("moonwarp.transform")

return mw
