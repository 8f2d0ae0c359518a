-- Finds the affine map between two pictures by gradient descent through mw.resample.
--
--     moonwarp examples/fit_affine.lua [DEVICE]
local mw = require("moonwarp")

local SIDE, LEVELS = 256, 5
local on_device = { device = arg[1] or "cpu" }

-- A map is [2, 3]: a matrix beside a shift. It acts on (y, x) that run from -1 to 1 across the picture, so its six
-- numbers are of like size, and it means the same at every resolution.
local function warp(picture, map)
  local side = picture:size(1)
  local places = (mw.grid({ side, side }, on_device) + 0.5) * (2 / side) - 1 -- [y, x, 2]
  local moved = mw.matmul(places, map[":, :2"]:transpose()) + map[":, 2"]
  return mw.resample(picture, ((moved + 1) * (side / 2) - 0.5):unsqueeze(0))
end

-- [1, y, x, 1]: noise at a coarse and a fine scale, fading out towards the edges.
local function generate_picture()
  local noise = mw.randn({ 1, SIDE, SIDE, 1 }, on_device)
  local texture = 30 * mw.gaussian_filter(noise, { 12, 12 }) + 3 * mw.gaussian_filter(noise, { 2, 2 })
  local radius = mw.norm(mw.grid({ SIDE, SIDE }, on_device) * (2 / SIDE) - 1, -1):unsqueeze(-1)
  return (2 + texture) * mw.sigmoid(25 * (0.6 - radius))
end

-- The picture at halving sizes, smallest first. Pooling takes volumes, so each passes as a volume of one slice.
local function pyramid(picture)
  local levels = { picture }
  for _ = 2, LEVELS do
    table.insert(levels, 1, mw.avg_pool3d(levels[1]:unsqueeze(1), { window = { 1, 2, 2 } }):squeeze(1))
  end
  return levels
end

mw.seed(1)
local truth = mw.tensor({ { 1.05, 0.3, 0.1 }, { -0.25, 0.9, -0.12 } }, on_device)
local moving = generate_picture()
local fixed = warp(moving, truth) + 0.05 * mw.randn(moving.shape, on_device)

-- A gradient sees about one pixel far. The small pictures have large pixels, so they find the rough pose, and each
-- larger one refines it.
local map = mw.tensor({ { 1, 0, 0 }, { 0, 1, 0 } }, on_device)
local fixed_levels, moving_levels = pyramid(fixed), pyramid(moving)
for level, goal in ipairs(fixed_levels) do
  local function mismatch(candidate)
    return mw.square(warp(moving_levels[level], candidate) - goal):mean()
  end
  local loss, steps = mw.optim.lbfgs(map):minimize(mismatch, { tolerance = 1e-4 })
  print(("%3d pixels: %2d steps, mean squared difference %.5f"):format(goal:size(1), steps, loss))
end

print("true map", truth)
print("found map", map)
print(("no pixel is off by more than %.3f"):format(mw.abs(map - truth):sum(1):norm():item() * SIDE / 2))
