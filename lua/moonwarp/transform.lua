-- mw.transform: maps of points, and their files.
local chain = require("moonwarp.transform.chain")
local field = require("moonwarp.transform.field")
local files = require("moonwarp.transform.files")
local linear = require("moonwarp.transform.linear")

require("moonwarp.transform.warp")

---Maps of points, and their files.
---@class mw.transform
local transform = {}

transform.linear = linear.new
transform.field = field.new
transform.chain = chain.new
transform.read = files.read

return transform
