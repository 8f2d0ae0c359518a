local mishaps = require("spec.support.mishaps")
local mw = require("moonwarp")
local new_study = require("spec.support.study")

describe("a result's folder #unsanitized", function()
  local study

  -- Writes a result whose files, and those of its parts, all hold arg[1]. Each version has some that the other lacks.
  local WRITE = [[
    local folder, lock = require("moonwarp.io.folder"), require("moonwarp.io.folder.lock")
    local format, version = { kind = "trial", version = 1 }, arg[1]
    local function write(path)
      require("moonwarp.io.files").write(path, version)
    end
    lock.hold("out", function()
      folder.write(folder.staged("out", "parts/" .. version), format, { part = write }, {})
      folder.write("out", format, { both = write, [version] = write }, {}, { parts = { "parts/old", "parts/new" } })
    end)
  ]]

  ---What a program sees in out/, which follows links and skips hidden files.
  local function seen()
    return study:shell("cd out && find -L . -name '.?*' -prune -o -type f -exec cksum {} + | sort").out
  end

  local function register(flags, before)
    return study:shell(("%s moonwarp register %s --transform rigid"):format(before or "", flags))
  end

  lazy_setup(function()
    study = new_study()
    mishaps.prepare(study)
    study:write("write.lua", WRITE)
  end)

  before_each(function()
    study:shell("rm -rf out start")
  end)

  lazy_teardown(function()
    study:remove()
  end)

  for _, fault in ipairs({ "kill", "interrupt", "no-links" }) do
    it("holds the whole old result or the whole new one after a fault at any step: " .. fault, function()
      study:shell("mkdir out && echo mine >out/notes && moonwarp write.lua old && cp -a out start")
      local old = seen()
      study:shell("moonwarp write.lua new")
      local new, counts = seen(), { [old] = 0 }
      counts[new] = 0
      assert.same({ 6, 6 }, { select(2, old:gsub("\n", "")), select(2, new:gsub("\n", "")) })

      for step = 1, math.huge do
        local line = "rm -r out && cp -a start out && export FAULT_REMOVALS=1; "
          .. mishaps.fault(fault, step)
          .. " moonwarp write.lua new"
        local status, left = study:shell(line).status, seen()
        if fault ~= "no-links" or left:find(" ./report.json", 1, true) then
          assert.is_truthy(counts[left], step .. "\n" .. left)
        end
        study:shell([[moonwarp -e 'require("moonwarp.io.folder.lock").tidy("out")']])
        left = seen()
        assert.is_truthy(counts[left], step .. "\n" .. left)
        counts[left] = counts[left] + 1
        assert.equal("", study:shell("find out -type l -o -name '.*' -o -empty").out, step)
        if status == 0 then
          break
        end
      end
      assert.is_true(counts[old] > 10 and counts[new] > 10)
    end)
  end

  it("takes one writer at a time, with or without locks", function()
    local hold = [[require("moonwarp.io.folder.lock").hold("out", function() os.execute(os.getenv("OTHER")) end)]]
    for _, before in ipairs({ "", "FAULT=no-locks LD_PRELOAD=./faults.so" }) do
      local done = study:shell(("OTHER='moonwarp write.lua new' %s moonwarp -e '%s'"):format(before, hold))
      assert.matches("another run is writing to out", done.err)
      assert.equal(0, study:shell(before .. " moonwarp write.lua new && rm -r out").status)
    end
  end)

  it("keeps the user's files, and loses those of an earlier result of another kind", function()
    study:shell("mkdir out && echo mine >out/warped.nii.gz")
    assert.matches("out/warped.nii.gz, which is not known to be ours", register("f.nii m.nii -o out").err)
    assert.equal(0, register("f.npy m1.npy -o out").status)
    assert.equal("mine\n", study:read("out/warped.nii.gz"))
    study:shell("mv out/warped.nii.gz out/jacobian.nii.gz && chmod 600 out/report.json")
    assert.equal(0, register("f.nii m.nii -o out").status)
    assert.equal(
      "affine.mat field.nii.gz inverse_field.nii.gz jacobian.nii.gz overview.png report.json warped.nii.gz 600 ",
      (study:shell("ls -A out; stat -c %a out/report.json").out:gsub("\n", " "))
    )
  end)

  it("is not replaced if one of its files is read-only", function()
    register("f.npy m1.npy -o out")
    study:shell("chmod a-w out/to_fixed.npz")
    local before = seen()
    assert.matches("to_fixed.npz, which is read%-only", register("f.nii m.nii -o out").err)
    assert.equal(before, seen())
  end)

  it("is not left behind by a run that fails", function()
    assert.equal(1, register("f.nii absent.nii -o out/deep/er").status)
    assert.equal(1, study:shell("test -e out").status)
  end)

  it("is not replaced by a run that reads from it", function()
    register("f.nii m.nii -o out")
    study:shell("ln -sf out/warped.nii.gz link.nii.gz")
    local before = seen()
    for _, inputs in ipairs({ "f.nii link.nii.gz", "f.nii m.nii --initial out" }) do
      assert.matches("would replace the input", register(inputs .. " -o out").err)
    end
    assert.equal(before, seen())
  end)

  it("lets apply replace only the file that it is told to, if that is writable and no part of a result", function()
    register("f.nii m.nii -o out")
    local function apply(output)
      return study:shell("moonwarp apply out/affine.mat m.nii --grid f.nii --to fixed -o " .. output)
    end
    assert.same({ 0, 0 }, { apply("out/a.mhd").status, apply("out/a.mhd").status })
    study:shell("cd out && echo mine | tee b.img c.hdr >d.nii && chmod a-w d.nii && ln -s field.nii.gz e.nii.gz")
    local before = seen()
    for name, refusal in pairs({
      ["a.nhdr"] = "would also replace out/a.raw",
      ["b.hdr"] = "would also replace out/b.img",
      ["c.img"] = "would also replace out/c.hdr",
      ["d.nii"] = "Permission denied",
      ["e.nii.gz"] = "is a part of the result",
      ["field.nii.gz"] = "is a part of the result",
    }) do
      assert.matches(refusal, apply("out/" .. name).err)
    end
    assert.equal(before, seen())
  end)

  it("lets apply write over no file of an input", function()
    register("f.nii m.nii -o out")
    local scan = mw.image.read(study:path("m.nii"))
    for _, name in ipairs({ "scan.mhd", "pair.hdr" }) do
      mw.image.write(study:path(name), scan)
    end
    study:shell("mkdir -p slices/1 && cp m.nii slices/1/a.img && ln -sf scan.raw alias.raw && cp scan.raw one.raw")
    study:write("list.mha", (study:read("scan.mhd"):gsub("scan.raw", "LIST\none.raw")))
    for _, words in ipairs({
      "scan.mhd -o scan.nhdr",
      "scan.mhd -o alias.mhd",
      "list.mha -o one.nhdr",
      "pair.hdr -o pair.img",
      "m.nii --grid pair.img -o pair.hdr",
      "slices -o slices/1/a.hdr",
      "m.nii -o out/warped.nii.gz",
    }) do
      assert.matches("would replace the input", study:shell("moonwarp apply out --to fixed " .. words).err)
    end
    for _ = 1, 2 do
      assert.equal(0, study:shell("moonwarp apply out --to fixed scan.mhd -o out/scan.nhdr").status)
    end
  end)
end)
