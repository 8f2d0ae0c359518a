-- Registers a real head scan with a copy of itself under a known warp, and prints the error.
--   moonwarp head_demo.lua [FOLDER]
-- The scan is Colin27 (Holmes et al. 1998, Montreal Neurological Institute), from Debian's mricron-data.
local mw = require("moonwarp")

local scan = mw.image.read("/usr/share/mricron/templates/ch2.nii.gz")
local folder = arg[1] or "."

-- The known warp: a turn of 25 degrees, a shift, and a smooth bend of a few millimetres.
local knots = 45 * (mw.grid({ 4, 4, 4 }, { dtype = "float64" }):reshape({ -1, 3 }) - 1.5)
local bend = mw.tps.fit(knots, knots + 3 * mw.randn({ 64, 3 }), { bend = 0, rot = 0 })
local cos, sin = math.cos(math.rad(25)), math.sin(math.rad(25))
local turn = mw.transform.linear({ { cos, -sin, 0, 6 }, { sin, cos, 0, -9 }, { 0, 0, 1, 4 } })
local truth = mw.transform.chain({ bend, turn })

-- The fixed image is the scan seen through that warp, on a 2 mm grid and with noise.
local grid = mw.image.new(mw.zeros({ 90, 108, 90, 1 }), { spacing = 2, origin = { -89, -120, -74 } })
local seen = truth:resample(scan, grid)
local fixed = seen:with_data(seen.data + 2 * mw.randn(seen.data.shape))

local r = mw.register(fixed, scan)

local points = 100 * (mw.rand({ 2000, 3 }) - 0.5) + { 0, -15, 10 }
local before = mw.landmark_error(points, truth:apply(points))
local after = mw.landmark_error(r:to_moving(points), truth:apply(points))
print(("Registered a head in %.1f s: %s."):format(r.report.timings.total, r.report.status))
print(("Points in the brain were %.1f mm from their true places, and are now %.2f mm."):format(before, after))
mw.image.write(folder .. "/head.nii.gz", fixed)
