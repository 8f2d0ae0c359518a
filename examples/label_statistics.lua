-- The volume, centre and intensity of each label of a segmented scan; then every region normalised on its own.
--
--     moonwarp examples/label_statistics.lua
local mw = require("moonwarp")

local NAMES, SIDE, VOXEL_MM = { "background", "organ", "lesion" }, 64, 1.5

-- A phantom: a ball with a smaller one inside, each with its own brightness and noise.
mw.seed(1)
local positions = mw.grid({ SIDE, SIDE, SIDE }) * VOXEL_MM -- [z, y, x, 3]
local function ball(centre, radius)
  return ((positions - centre) ^ 2):sum(3):lt(radius ^ 2):astype("int32")
end
local labels = ball({ 48, 48, 48 }, 36) + ball({ 40, 50, 60 }, 12) -- [z, y, x]
local scan = mw.tensor({ 10, 100, 180 })[labels] + mw.tensor({ 2, 8, 20 })[labels] * mw.randn(labels.shape)

-- The labels' shape leads that of both tensors, so one gives lists of numbers and the other lists of points.
local intensities = mw.dynamic_partition(scan, labels, #NAMES)
local places = mw.dynamic_partition(positions, labels, #NAMES)

print(("%-10s %8s %7s %6s  %s"):format("label", "ml", "mean", "std", "centre (z, y, x) in mm"))
local scores = {}
for entry, name in ipairs(NAMES) do -- label k is list entry k + 1
  local values, centre = intensities[entry], places[entry]:mean(0):totable()
  local mean, deviation, millilitres = values:mean(), values:std(), #values * VOXEL_MM ^ 3 / 1000
  print(
    ("%-10s %8.1f %7.1f %6.1f  %.1f %.1f %.1f"):format(name, millilitres, mean:item(), deviation:item(), unpack(centre))
  )
  scores[entry] = (values - mean) / deviation
end

-- To put the parts back, partition the voxels' numbers in the same way and stitch by them.
local numbers = mw.arange(SIDE ^ 3, { dtype = "int32" }):reshape(labels.shape)
local normalised = mw.dynamic_stitch(mw.dynamic_partition(numbers, labels, #NAMES), scores):reshape(labels.shape)
local outliers = normalised:abs():gt(3):astype("float32"):mean():item()
print(("%.2f%% of the voxels are over 3 deviations from their label's mean"):format(100 * outliers))
