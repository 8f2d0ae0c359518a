-- mw.tps: thin-plate splines.
local spline = require("moonwarp.transform.spline")

---@class mw.tps
local tps = {}

tps.fit = require("moonwarp.tps.fit")
tps.new = spline.new
tps.apply = spline.apply

return tps
