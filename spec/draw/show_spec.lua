local compose = require("moonwarp.draw.compose")
local mw = require("moonwarp")
local shell = require("spec.support.shell")
local target = require("spec.support.target")
local terminal = require("moonwarp.draw.terminal")

local NAN, INF, DOUBLE = 0 / 0, 1 / 0, { dtype = "float64" }
local folder

setup(function()
  folder = shell.folder()
end)

teardown(function()
  shell.remove(folder)
end)

---The file that mw.show writes for a list of things.
local function shown(ending, things, options)
  local arguments = { unpack(things) }
  arguments[#things + 1] = { file = folder .. "/picture." .. ending, width = ending == "txt" and 80 or 160 }
  for name, value in pairs(options or {}) do
    arguments[#things + 1][name] = value
  end
  mw.show(unpack(arguments))
  return shell.read(arguments[#things + 1].file)
end

local function pixels(things, options)
  shown("png", things, options)
  return mw.image.read(folder .. "/picture.png").data
end

---The (row, column) of each pixel of a colour.
local function places(picture, colour)
  return mw.nonzero(picture:eq(colour):all(2)):astype("float64")
end

local function on_screen(method, things, options)
  local screen = { method = method, columns = 60, lines = 20, has_true_colour = true }
  return terminal.render(compose.figure(things, options or {}), screen)
end

describe("show", function()
  local cloud = mw.rand({ 40, 3 }) * { 3, 2, 1 }
  local flat, picture = cloud:slice(1, 0, 2), mw.image.new(mw.rand({ 12, 16, 1 }))
  local bend = mw.tps.fit(flat, flat + 0.1 * flat:sin())
  local library = mw.tps.library()
  library:add("knot", cloud, { left = mw.eye(4):broadcast_to({ 3, 4, 4 }) })

  for kind, case in pairs({
    ["a colour picture"] = { { mw.rand({ 6, 8, 3 }) } },
    ["a volume with labels"] = { { mw.rand({ 6, 7, 8 }) }, { labels = mw.randint(0, 3, { 6, 7, 8 }) }, "z = 3" },
    ["an overlay with points"] = { { picture, picture, flat }, nil, "grey where they are equally bright" },
    ["clouds and paths"] = { { { rope = cloud } }, { paths = { left = cloud }, view = { "3d", "xz" } }, "left" },
    ["a mesh"] = { { mw.mesh.new(cloud, { { 0, 1, 2, 3 } }) }, { view = { azimuth = 10 } } },
    ["a grid"] = { { mw.transform.chain({ mw.transform.linear(mw.eye(3)), bend }) } },
    ["a grid on an image"] = { { picture, bend } },
    ["curves"] = {
      { { train = { 100, 1, 0.01 }, test = { 5, 0 } } },
      { log = true },
      "test: 1 value not finite or not",
    },
    ["a registration"] = { { mw.register(cloud, cloud + 0.05, { transform = "rigid" }) }, nil, "Rigid registration" },
    ["a match"] = { { library:register(cloud) }, nil, "Best match: knot" },
  }) do
    it("draws " .. kind .. " in every output", function()
      local things, options, words = case[1], case[2], case[3] or ""
      local drawn = pixels(things, options)
      assert.equal(160, drawn:size(1))
      assert.is_true(drawn:lt(200):any(2):sum():item() > 100)
      local text, svg, blocks =
        shown("txt", things, options), shown("svg", things, options), on_screen("blocks", things, options)
      assert.matches("^[ -~\n]+$", text)
      assert.matches(words, text, 1, true)
      assert.matches(words, svg, 1, true)
      assert.matches("^<svg .*</svg>\n$", svg)
      assert.matches("38;2;%d+;%d+;%d+[%d;]*m▀", blocks)
      for line in blocks:gsub("\27%[[%d;]*m", ""):gsub("[\128-\191]", ""):gmatch("[^\n]+") do
        assert.is_true(#line <= 60)
      end
    end)
  end

  it("shows a scan upright and to scale, however it is stored", function()
    -- A cube of 8 mm at the right, front and top of a 40 mm box, in voxels of 1 x 2 x 4 mm.
    local data = mw.zeros({ 10, 20, 40, 1 })
    data["7:9, 14:18, 28:36"] = 1
    local options = { at = { 31, 31, 31 }, labels = true, width = 600 }
    local plain = pixels({ mw.image.new(data, { spacing = { 1, 2, 4 } }) }, options)
    local turned = { { 0, 0, -1, 39 }, { 0, 2, 0, 0 }, { 4, 0, 0, 0 }, { 0, 0, 0, 1 } }
    assert.close(plain, pixels({ mw.image.new(data:flip(2):transpose({ 2, 1, 0, 3 }), { affine = turned }) }, options))

    local axial = plain:slice(1, 0, 200):slice(0, 0, 215):astype("int32")
    local cube, black = mw.nonzero((axial:max(2) - axial:min(2)):gt(60)), places(axial, { 0, 0, 0 })
    local side = (black:max(0) - black:min(0)):totable()
    assert.close({ side[1] / 5, side[2] / 5 }, cube:max(0) - cube:min(0), 2)
    assert.close({ 0.2, 0.8 }, (cube:mean(0) - black:min(0)) / side, 0.02)
  end)

  it("keeps a picture's colours and corners, and marks NaN", function()
    local colours = mw.tensor({ { { 1, 0, 0 }, { 0, 1, 0 } }, { { 0, 0, 1 }, { NAN, 0, 0 } } })
    local drawn = pixels({ colours })
    local red, green = places(drawn, { 255, 0, 0 }):mean(0), places(drawn, { 0, 255, 0 }):mean(0)
    local blue, spoilt = places(drawn, { 0, 0, 255 }):mean(0), places(drawn, { 217, 45, 32 }):median(0)
    assert.close({ 0, 1 }, (green - red):round():sign())
    assert.close({ 1, 0 }, (blue - red):round():sign())
    assert.close(green + blue - red, spoilt, 2)
  end)

  it("puts a curve's values at their ticks", function()
    local text = shown("txt", { { 1000, 100, 10, 1 } }, { log = true })
    local columns = {}
    for tick, row in text:gmatch(" *(%d+)%+([ o]*o)\n") do
      columns[tonumber(tick)] = #row
    end
    assert.is_true(columns[1000] < columns[100] and columns[100] < columns[10] and columns[10] < columns[1])
  end)

  it("shows in plain text where two images disagree", function()
    local left, right = mw.tensor({ { 1, 1, 0, 0 } }), mw.tensor({ { 0, 1, 1, 0 } })
    assert.matches("|1+@+2+\n.*11 first +22 second", shown("txt", { left, right }))
    assert.matches("%*%* rope", shown("txt", { cloud, { rope = cloud } }))
  end)

  it("orders names as people count", function()
    assert.matches("oo run 2 +%*%* run 10", shown("txt", { { ["run 10"] = { 1 }, ["run 2"] = { 2 } } }))
  end)

  it("loses no spike or outlier among very many values", function()
    local values, points = mw.zeros({ 200000 }), mw.zeros({ 200000, 2 })
    values[123457], points[123457] = 10, 10
    assert.matches("10%+ +o", shown("txt", { values }))
    assert.matches("10%+ +o", shown("txt", { points }))
    assert.is_true(#shown("svg", { points }) < 50000)
  end)

  it("says what is empty, constant or not finite", function()
    for words, thing in pairs({
      ["no values"] = {},
      ["no points"] = mw.zeros({ 0, 3 }),
      ["2 values not finite"] = { NAN, INF },
      ["1 point not finite"] = { { 1, 1 }, { 1, 1 }, { NAN, 0 } },
      ["2 points not finite"] = { { INF, 0, 0 }, { 0, 0, NAN } },
      ["constant at 7"] = mw.full({ 5, 5 }, 7),
      ["black 1, white 2"] = { { 1, 2, INF, -INF } },
      ["black 0, white 3"] = { { 1e-16, 2, 3, 3 } },
      ["NaN"] = mw.full({ 5, 5 }, NAN),
      ["1e300"] = mw.tensor({ -1.7e308, 1.7e308 }, DOUBLE),
      ["e299"] = mw.tensor({ { -1.7e308, 0, 0 }, { 1.7e308, 1e300, 1 } }, DOUBLE),
      ["e-201"] = mw.tensor({ 1e-200, 0 }, DOUBLE),
      ["5.0"] = { 5, 5, 5 },
    }) do
      assert.matches(words, shown("txt", { thing }), 1, true)
      assert.not_matches("%f[%a]nan%f[%A]", shown("svg", { thing }):gsub('base64,[^"]*', ""))
      assert.equal(160, pixels({ thing }):size(1))
    end
  end)

  it("calls a lone thing without a name by its kind, and numbers several", function()
    local few, paths = mw.rand({ 9, 2 }) / 9, { paths = { tool = mw.rand({ 4, 2 }) / 9 } }
    assert.matches(">points<.*>tool<", shown("svg", { few }, paths))
    assert.matches(">1<.*>2<.*>tool<", shown("svg", { few, few }, paths))
  end)

  it("keeps users' names as text", function()
    local name = "<b>&\27[2J\194\155\255é\n"
    local options = { title = name, xlabel = name, ylabel = name }
    local _, count = shown("svg", { { [name] = { 1, 2 } } }, options):gsub(">&lt;b&gt;&amp;%?%[2J%?%?é%?<", "")
    assert.equal(4, count)
    local blocks = on_screen("blocks", { { [name] = { 1, 2 } } }, options):gsub("\27%[0[%d;]*m", "")
    assert.not_matches("\27", blocks)
    assert.matches("<b>&?[2J??é?", blocks, 1, true)
  end)

  it("names what is wrong", function()
    assert.raises("argument 1 is nil", mw.show)
    assert.raises('cannot draw "scan.nii"', mw.show, "scan.nii")
    assert.raises("must end in .png, .svg or .txt", mw.show, { 1 }, folder .. "/a.jpg")
    assert.raises('did you mean "title"', mw.show, { 1 }, { titel = "" })
    assert.raises("2-D together with things in 3-D", mw.show, cloud, flat)
    assert.raises("a curve together with points", mw.show, cloud, { 1 })
    assert.raises('"log" does not apply to an image', mw.show, picture, { log = true })
    assert.raises("2-D together", mw.show, cloud, { named = flat })
    assert.raises("black below white", mw.show, picture, { window = { 1, 1 } })
    assert.raises("points must be [n, 2] or [n, 3], got [2,5]", mw.show, mw.ones({ 2, 5 }), { as = "points" })
  end)
end)

describe("show #device", function()
  it("draws what is on any device, tracked or not, as it does on the CPU", function()
    local points = target.uniform({ 9, 2 }, 0, 5):requires_grad()
    local picture = mw.image.new(target.uniform({ 6, 6, 1 }, 0, 1))
    local t = mw.transform.linear({ { 1, 0.2, 0 }, { 0, 1, 0 } })
    local want = shown("txt", { picture:to("cpu"), points:to("cpu"), t })
    assert.equal(want, shown("txt", { picture, points, t:to(target.device) }))
    assert.equal(shown("txt", { { 1, 2 } }), shown("txt", { { target.tensor(1), target.tensor(2) } }))
  end)
end)

describe("show on standard output", function()
  local command = shell.command("-e", 'require("moonwarp").show({ 3, 1, 2 }, { title = "Loss" })')
  local function in_terminal(variables)
    local line = ("stty cols 50 rows 18; env -u NO_COLOR -u TMUX -u COLORTERM -u MOONWARP_PICTURES %s %s"):format(
      variables,
      command
    )
    return shell.run(("script -qc %s /dev/null"):format(shell.quote(line))).out
  end

  it("chooses its method by the terminal's variables", function()
    for want, variables in pairs({
      kitty = { { TERM = "xterm-kitty" }, { TERM = "xterm-ghostty" }, { TERM = "vt100", MOONWARP_PICTURES = "kitty" } },
      iterm2 = { { TERM = "xterm", TERM_PROGRAM = "WezTerm" }, { TERM = "xterm", LC_TERMINAL = "iTerm2" } },
      blocks = { { TERM = "xterm", NO_COLOR = "" }, { TERM = "tmux-256color", LC_TERMINAL = "iTerm2" } },
      text = { {}, { TERM = "dumb" }, { TERM = "xterm-kitty", NO_COLOR = "1" } },
    }) do
      for _, set in ipairs(variables) do
        local method = terminal.method(function(name)
          return set[name]
        end)
        assert.equal(want, method)
      end
    end
  end)

  it("writes no escape codes into a pipe, or under NO_COLOR", function()
    assert.matches("^Loss\n[ -~\n]+$", shell.run("TERM=xterm-kitty MOONWARP_PICTURES=kitty " .. command).out)
    assert.matches("^Loss\r\n[ -~\r\n]+$", in_terminal("TERM=xterm-kitty NO_COLOR=1"))
  end)

  it("fits half blocks to the terminal", function()
    local out, lines, widest = in_terminal("TERM=xterm TERM_PROGRAM= LC_TERMINAL="), 0, 0
    assert.matches("38;5;%d+m▄", out)
    for line in out:gsub("\27%[[%d;]*m", ""):gsub("[\128-\191\r]", ""):gmatch("[^\n]+") do
      lines, widest = lines + 1, math.max(widest, #line)
    end
    assert.close({ 16, 49 }, { lines, widest }, 1)
  end)

  it("sends kitty and iTerm2 one whole PNG", function()
    local chunks, flags = {}, ""
    local rest = on_screen("kitty", { { 3, 1, 2 } }):gsub(
      "\27_G([^;]*)m=(%d);([^\27]*)\27\\",
      function(keys, more, data)
        assert.matches(#chunks == 0 and "^a=T,f=100,c=%d+,q=2,$" or "^q=2,$", keys)
        assert.is_true(#data <= 4096 and #data % 4 == 0)
        chunks[#chunks + 1], flags = data, flags .. more
        return ""
      end
    )
    assert.equal("\n", rest)
    assert.matches("^1+0$", flags)
    local size, data =
      on_screen("iterm2", { { 3, 1, 2 } }):match("^\27]1337;File=inline=1;size=(%d+);width=%d+:(.*)\a\n$")
    assert.equal(table.concat(chunks), data)
    local png = shell.run("base64 -d " .. shell.quote(shell.write(folder .. "/sent", data))).out
    assert.equal(tonumber(size), #png)
    assert.equal(3, mw.image.read(shell.write(folder .. "/sent.png", png)).data:size(2))
  end)
end)
