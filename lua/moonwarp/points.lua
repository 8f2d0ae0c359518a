-- mw.points: everything that works on a cloud [n, d].
local each = require("moonwarp.each")
local strict = require("moonwarp.strict")

---Point clouds [n, d]: their files, thinning and neighbours.
---@class mw.points
local points = {}

for _, module in ipairs({ "depth", "downsample", "files", "neighbours", "segments" }) do
  for name, value in each(require("moonwarp.points." .. module)) do
    points[name] = value
  end
end

points.read = strict.with_by_product("read", points.read)

return points
