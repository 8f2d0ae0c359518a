-- What is written is read back, in every format that we write.
local draw = require("spec.properties.draw")
local files = require("spec.support.files")
local mw = require("moonwarp")
local property = require("spec.properties.property").maker(it)
local target = require("spec.support.target")
local things = require("spec.properties.things")
local types = require("spec.support.types")

local ROUNDS = 3

local function draw_tensor(shape, dtype, ...)
  return (draw.tensor(draw.array(shape, dtype, ...)))
end

local function described(tensor)
  return ("%s [%s]"):format(tensor.dtype, table.concat(tensor.shape, ","))
end

local function assert_identical(want, got)
  assert.equal(described(want), described(got))
  assert.close(want:reshape({ -1 }), got:reshape({ -1 }))
end

local function draw_text()
  local pieces = { "a", "Z", "7", " ", ",", ";", '"', "'", "=", "-", "#", "é", "漢", "\\", "_" }
  return draw.one_of({ "p", "=", '"', "é" })
    .. table.concat(draw.list(math.random(0, 6), function()
      return draw.one_of(pieces)
    end))
    .. "q"
end

describe("a random file of", function()
  local at = files.scratch(before_each, after_each)
  local handler_before

  -- A format warns of what it cannot hold, which the properties below do not expect back.
  before_each(function()
    handler_before = mw.on_warning(function() end)
  end)
  after_each(function()
    mw.on_warning(handler_before)
  end)

  property("an array in npy", 2 * ROUNDS, function(note)
    local x = draw_tensor(draw.any_shape(0), draw.one_of(types.all))
    note("%s", described(x))
    mw.save(at("x.npy"), x)
    assert_identical(x, mw.load(at("x.npy")))
  end)

  for _, ending in ipairs({ "npz", "h5" }) do
    property("arrays in " .. ending, ROUNDS, function(note)
      local contents, count = {}, math.random(0, 3)
      for i = 1, count do
        local name = draw_text() .. i
        contents[name] = draw_tensor(draw.any_shape(0), draw.one_of(types.all))
        note("%s: %s", name, described(contents[name]))
      end
      mw.save(at("all." .. ending), contents)
      for name, got in pairs(mw.load(at("all." .. ending))) do
        assert_identical(contents[name], got)
        count = count - 1
      end
      assert.equal(0, count)
    end)
  end

  local SCAN = { types = types.ordered, most_rank = 5, channels = { 1, 1, 2, 3, 5 }, has_place = true }
  local IMAGES = {
    png = { types = { "uint8", "uint16" }, most_rank = 3, channels = { 1, 2, 3, 4 } },
    tif = { types = types.ordered, most_rank = 4, channels = { 1, 3 } },
  }
  for ending in ("nii nii.gz hdr nrrd nhdr mha mhd"):gmatch("%S+") do
    IMAGES[ending] = SCAN
  end

  for ending, format in pairs(IMAGES) do
    property("an image in " .. ending, ROUNDS, function(note)
      local shape = draw.shape(math.random(2, format.most_rank - 1), { filled = true, cost = 2 })
      shape[1] = #shape > 2 and math.max(shape[1], 2) or shape[1] -- one slice or one volume may lose its axis
      shape[#shape + 1] = draw.one_of(format.channels)
      local d, spacing = math.min(#shape - 1, 3), { draw.between(0.2, 3), draw.between(0.2, 3), 1 }
      local affine = things.affine(d, spacing, { draw.between(-50, 50), 3, d == 3 and 7 or 0 })
      local data = draw_tensor(shape, draw.one_of(format.types))
      note("%s", described(data))
      local options = format.has_place and { affine = affine } or { space = "pixels" }
      options.channels = shape[#shape]
      local image = mw.image.new(data, options)
      mw.image.write(at("image." .. ending), image)
      local got = mw.image.read(at("image." .. ending))
      assert_identical(data, got.data)
      assert.equal(image.space, got.space)
      assert.close(image.affine:slice(1, 0, d), got.affine:slice(1, 0, d), 1e-6)
      assert.close(image.affine[":, 3"], got.affine[":, 3"], 1e-4)
    end)
  end

  property("an image in jpg", ROUNDS, function()
    local ramps = mw.grid({ draw.size(70), draw.size(70) }):sum(-1, { keepdims = true })
    local data = (ramps + mw.rand({ draw.one_of({ 1, 3 }) }) * 100):astype("uint8")
    mw.image.write(at("image.jpg"), mw.image.new(data, { space = "pixels" }))
    assert.close(data, mw.image.read(at("image.jpg")).data, 4)
  end)

  local HOLDS_LABELS = { csv = true, tsv = true, fcsv = true, ["mrk.json"] = true }

  for ending in ("ply pcd obj npy fcsv mrk.json elastix csv tsv txt xyz"):gmatch("%S+") do
    property("points in " .. ending, ROUNDS, function(note)
      local count, d = math.min(draw.shape(1, { filled = true, cost = 8 })[1], 600), math.random(2, 3)
      local reach = 10 ^ math.random(-9, 9)
      local points = draw_tensor({ count, d }, draw.float_type(), -reach, reach)
      local labels = HOLDS_LABELS[ending] and draw.chance(0.5) and draw.list(count, draw_text) or nil
      local path, format = at("points." .. ending), ending == "elastix" and ending or nil
      note("%s within %g, %s labels", described(points), reach, labels and "with" or "without")
      mw.points.write(path, points, { format = format, labels = labels })
      local got, _, got_labels = mw.points.read(path, { format = format, labels = labels ~= nil })
      assert.close(points, got:slice(1, 0, d):astype(points.dtype))
      assert.close(0, got:slice(1, d):abs():sum())
      assert.same(labels, got_labels)
    end)
  end

  for _, ending in ipairs({ "ply", "obj", "stl" }) do
    property("a mesh in " .. ending, ROUNDS, function(note)
      local count, corners = draw.size(200) + 4, ending == "stl" and 3 or math.random(3, 5)
      local vertices = mw.randn({ count, 3 }, { dtype = ending == "stl" and "float32" or draw.float_type() })
      local faces = (mw.randint(0, count, { draw.size(200), 1 }) + mw.arange(corners, { dtype = "int64" })) % count
      note("%s, %s", described(vertices), described(faces))
      mw.mesh.write(at("mesh." .. ending), mw.mesh.new(vertices, faces))
      local got = mw.mesh.read(at("mesh." .. ending))
      assert.close(vertices[faces], got.vertices[got.faces]:astype(vertices.dtype))
      if ending ~= "stl" then -- which has no list of vertices
        assert.close(faces, got.faces)
      end
    end)
  end

  local LINEAR, FIELD = { kinds = { "linear", "chain" }, steps = { "linear" } }, { kinds = { "field" } }
  local TRANSFORMS = {
    npz = { kinds = things.TRANSFORM_KINDS, tolerance = 0 },
    h5 = { kinds = { "linear", "field", "chain" }, steps = { "linear", "field" } },
    tfm = LINEAR,
    txt = LINEAR,
    mat = LINEAR,
  }
  for ending in ("nii nii.gz nrrd nhdr mha mhd"):gmatch("%S+") do
    TRANSFORMS[ending] = FIELD
  end

  for ending, format in pairs(TRANSFORMS) do
    property("a transform in " .. ending, ROUNDS, function(note)
      local d = math.random(2, 3)
      local t, points = things.transform(draw.one_of(format.kinds), d, format.steps), target.uniform({ 20, d }, -1, 1)
      note("%s", t)
      t:save(at("t." .. ending))
      local tolerance = format.tolerance or ending:find("^nii") and 1e-6 or 1e-12 -- NIfTI's affine is float32
      assert.close(t:apply(points), mw.transform.read(at("t." .. ending)):apply(points), tolerance)
    end)
  end

  property("a library", ROUNDS, function()
    local d, library = math.random(2, 3), mw.tps.library({ iterations = math.random(3), prior = draw.between(0.01, 1) })
    for i = 1, math.random(3) do
      local cloud, steps = mw.rand({ draw.size(33) + 4, d }), draw_tensor({ draw.size(33), d }, draw.float_type())
      library:add(draw_text() .. i, cloud, { [draw_text()] = steps })
    end
    library:save(at("library.npz"))
    local got, scene = mw.tps.read_library(at("library.npz")), mw.rand({ 20, d })
    assert.same(library:names(), got:names())
    for _, name in ipairs(library:names()) do
      local which, steps = next((select(2, library:get(name))))
      assert_identical(steps, select(2, got:get(name))[which])
    end
    assert.close(library:register(scene).scores, got:register(scene).scores)
  end)

  for _, kind in ipairs({ "clouds", "images" }) do
    property("a registration of " .. kind, 1, function()
      local d = math.random(2, 3)
      local fixed = mw.rand({ 12, d }, { dtype = "float64" }) * 4 + 2
      local moving = fixed + 0.2 * mw.rand(fixed.shape)
      local options = { transform = "affine", fixed_landmarks = fixed, moving_landmarks = moving }
      local pair = { fixed, moving }
      if kind == "images" then
        options.metric, pair =
          "none", draw.list(2, function()
            return mw.image.new(mw.rand({ unpack({ 9, 10, 11, 1 }, 4 - d) }))
          end)
      end
      local r = mw.register(pair[1], pair[2], options)
      r:save(at("result"))
      local got = mw.read_registration(at("result"))
      assert.close(r:to_fixed(moving), got:to_fixed(moving), 1e-5)
      assert.close(r:to_moving(fixed), got:to_moving(fixed), 1e-5)
      assert.same({ r.report.status, r.report.notes }, { got.report.status, got.report.notes })
    end)
  end
end)
