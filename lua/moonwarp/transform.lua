-- mw.transform: maps of points, and their files.
local chain = require("moonwarp.transform.chain")
local linear = require("moonwarp.transform.linear")

---@class mw.transform
local transform = {}

transform.linear = linear.new
transform.chain = chain.new

return transform
