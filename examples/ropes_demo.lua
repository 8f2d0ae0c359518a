-- Makes a library of rope demonstrations and a new scene, then does what `moonwarp transfer` does with them.
--   moonwarp ropes_demo.lua [FOLDER]
local mw = require("moonwarp")
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local ropes = require("ropes")

local folder = arg[1] or "."

-- The library: each demonstration is a cloud, with what the two grippers did to it.
local library, demonstrations = mw.tps.library(), ropes.demonstrations(148)
for _, demonstration in ipairs(demonstrations) do
  library:add(demonstration.name, demonstration.cloud, demonstration.paths)
end

-- The scene: one of those ropes, bent, moved and seen anew.
local source = demonstrations[18]
local recorded = ropes.centre_line(source.shape)
local now = ropes.centre_line(ropes.bend(source.shape, 0.1)) + { 0.05, -0.03, 0 }
local scene = ropes.cloud(now, 149)

local start = mw.clock()
local match = library:register(scene)
print(("Registered %d demonstrations in %.0f ms."):format(#match.ranking, 1000 * (mw.clock() - start)))
print(
  ("The scene was bent from %s. The best matches are %s."):format(source.name, table.concat(match.ranking, ", ", 1, 3))
)

-- We know where each piece of that rope really went, so we can check the warp.
local function error_mm(points)
  return 1000 * (points - now):norm(1):mean():item()
end
local warped = match:transform(source.name):apply(recorded)
print(
  ("That rope was %.0f mm from its new place, and is %.1f mm from it once warped."):format(
    error_mm(recorded),
    error_mm(warped)
  )
)
print("The left gripper's path in the scene begins:")
print(match:trajectory(match.ranking[1], "left"):slice(0, 0, 3))

library:save(folder .. "/library.npz")
mw.points.write(folder .. "/scene.csv", scene)
