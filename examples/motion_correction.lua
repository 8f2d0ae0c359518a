-- Rigid motion correction of a 4-D series. Under mpirun the ranks share the volumes, and the results are the same.
--
--     moonwarp examples/motion_correction.lua SERIES DIR [REFERENCE]
--     mpirun -n 8 moonwarp examples/motion_correction.lua bold.nii.gz out
--
-- REFERENCE is the number of the volume that stays, from 0; the middle one by default. DIR gets corrected.nii.gz and
-- motion.tsv, which says for each volume how the head has moved since the reference: a turn about the middle of the
-- grid (radians, about x, then y, then z), and then a shift (RAS millimetres).
local mw = require("moonwarp")

local cluster = mw.cluster

-- Framewise displacement counts a turn as the arc that it makes on a head of this radius, in millimetres.
local HEAD_RADIUS = 50

local COLUMNS = { "trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "framewise_displacement" }

local series_path, folder = arg[1], arg[2]
if not folder then
  io.stderr:write("Usage: moonwarp motion_correction.lua SERIES DIR [REFERENCE]\n")
  os.exit(2)
end
local series = mw.image.read(series_path)
assert(series.data.rank == 5, series_path .. " is one volume, not a series")
local count = #series.data
local reference_number = tonumber(arg[3] or math.floor(count / 2)) or -1
assert(reference_number % 1 == 0 and reference_number >= 0 and reference_number < count, "there is no such volume")

local reference = series:with_data(series.data[reference_number])
local centre = reference:to_world((mw.tensor(reference.size, { dtype = "float64" }) - 1) / 2)

---The six parameters of a rigid map whose rotation is Rz Ry Rx.
local function parameters_of(transform)
  local m, shift = transform.matrix:totable(), (transform:apply(centre) - centre):totable()
  return {
    shift[1],
    shift[2],
    shift[3],
    math.atan2(m[3][2], m[3][3]),
    math.asin(-m[3][1]),
    math.atan2(m[2][1], m[1][1]),
  }
end

---Volume `number` as it would be without motion, and that motion.
local function correct(number)
  local volume = series:with_data(series.data[number])
  if number == reference_number then
    return volume.data:astype("float32"), { 0, 0, 0, 0, 0, 0 }
  end
  -- A head moves little in a coil, so there is no search for a start.
  local registration = mw.register(reference, volume, { stages = { mw.image.stages.rigid() } })
  if registration.report.status ~= "ok" then
    io.stderr:write(("volume %d: %s\n"):format(number, table.concat(registration.report.notes, " ")))
  end
  local corrected = registration:to_fixed(volume, { interpolation = "cubic" })
  return corrected.data:astype("float32"), parameters_of(registration:transform("moving"))
end

-- Each rank takes a run of volumes, which is empty if there are more ranks than volumes.
local first, stop =
  math.floor(count * cluster.rank / cluster.size), math.floor(count * (cluster.rank + 1) / cluster.size)
local volumes = mw.zeros({ stop - first, unpack(reference.data.shape) })
local motion = mw.zeros({ stop - first, 6 }, { dtype = "float64" })
for number = first, stop - 1 do
  volumes[number - first], motion[number - first] = mw.scope(correct, number)
end

local all_volumes, all_motion = cluster.gather(volumes, { root = 0 }), cluster.gather(motion, { root = 0 })
if cluster.rank ~= 0 then
  return
end

motion = mw.concatenate(all_motion)
local changes = (motion:slice(0, 1) - motion:slice(0, 0, -1)):abs()
local displacement = mw.pad((changes * { 1, 1, 1, HEAD_RADIUS, HEAD_RADIUS, HEAD_RADIUS }):sum(1), { { 1, 0 } })

local lines = { table.concat(COLUMNS, "\t") }
for i, row in ipairs(mw.concatenate({ motion, displacement:unsqueeze(1) }, 1):totable()) do
  lines[i + 1] = ("%.6f\t"):rep(#row):format(unpack(row)):sub(1, -2)
end

-- The table comes last, and in one step, so a folder that has it is whole.
local table_path = folder .. "/motion.tsv"
assert(os.execute(("mkdir -p -- '%s'"):format(folder:gsub("'", "'\\''"))))
os.remove(table_path)
mw.image.write(folder .. "/corrected.nii.gz", series:with_data(mw.concatenate(all_volumes)))
local file = assert(io.open(table_path .. ".part", "w"))
assert(file:write(table.concat(lines, "\n"), "\n"))
assert(file:close())
assert(os.rename(table_path .. ".part", table_path))

local summary = "%d volumes; framewise displacement %.2f mm on average, and at most %.2f mm, before volume %d"
print(summary:format(count, displacement:mean():item(), displacement:max():item(), displacement:argmax():item()))
