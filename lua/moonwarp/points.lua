-- mw.points: everything that works on a cloud [n, d].

---@class mw.points
local points = {}

for _, module in ipairs({ "downsample", "files" }) do
  for name, value in pairs(require("moonwarp.points." .. module)) do
    points[name] = value
  end
end

return points
