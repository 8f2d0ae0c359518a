-- Follows patches through a noisy film of a drifting texture, by comparing each with every glimpse near its last place.
--
--     moonwarp examples/track_patches.lua
local mw = require("moonwarp")

local FRAME, PATCH, REACH, FRAMES = { 120, 160 }, { 15, 15 }, 4, 10
local BY_CORNER = { centered = false, normalized = false, noise = "zero" }

-- One glimpse for each row of `corners` [n, 2], all from one image [H, W, C]. Broadcasting does not copy the image.
local function glimpses(image, size, corners)
  local height, width, channels = unpack(image.shape)
  return mw.extract_glimpse(image:broadcast_to({ #corners, height, width, channels }), size, corners, BY_CORNER)
end

-- The film: a camera wanders over a texture, so every frame is a glimpse too.
mw.seed(1)
local texture = mw.gaussian_filter(mw.randn({ 240, 280, 3 }), 1.5)
local camera = 60 + (mw.rand({ FRAMES, 2 }) * (2 * REACH + 1) - REACH):floor():cumsum(0) -- [FRAMES, 2]
local film = glimpses(texture, FRAME, camera) + 0.05 * mw.randn({ FRAMES, FRAME[1], FRAME[2], 3 })

-- The steps that a patch may take between two frames: [candidates, 2].
local side = 2 * REACH + 1
local numbers = mw.arange(side * side)
local steps = mw.stack({ (numbers / side):floor(), numbers % side }, 1) - REACH

local start = mw.tensor({ { 40, 40 }, { 45, 100 }, { 60, 70 }, { 65, 50 } }) -- [patches, 2]
local templates = glimpses(film[0], PATCH, start):reshape({ #start, 1, -1 })

local corners = start
for frame = 1, FRAMES - 1 do
  local candidates = corners:reshape({ -1, 1, 2 }) + steps -- [patches, candidates, 2]
  local seen = glimpses(film[frame], PATCH, candidates:reshape({ -1, 2 })):reshape({ #start, #steps, -1 })
  local mismatch = ((seen - templates) ^ 2):sum(2)
  corners = corners + steps[mismatch:argmin(1)]

  -- The scene moves against the camera.
  local moved, truth = (corners - start):mean(0), camera[0] - camera[frame]
  local worst = (corners - start - truth):abs():max():item()
  print(("frame %d: moved by (%3d, %3d), worst error %g pixels"):format(frame, moved[0]:item(), moved[1]:item(), worst))
end
