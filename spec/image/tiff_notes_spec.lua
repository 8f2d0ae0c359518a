local files = require("spec.support.files")
local mw = require("moonwarp")

local pack, read = files.pack, mw.image.read

---A TIFF that lists one page of 2 x 1 bytes. `pixels` may hold more pages.
local function tiff(description, pixels, orientation)
  local text_at = 8 + 2 + 12 * 8 + 4
  local entries = {
    { 256, 4, 1, 2 },
    { 257, 4, 1, 1 },
    { 258, 3, 1, 8 },
    { 262, 3, 1, 1 },
    { 270, 2, #description + 1, text_at },
    { 273, 4, 1, text_at + #description + 1 },
    { 274, 3, 1, orientation or 1 },
    { 279, 4, 1, 2 },
  }
  local bytes = "II*\0" .. pack("uint32_t", { 8 }) .. pack("uint16_t", { #entries })
  for _, entry in ipairs(entries) do
    bytes = bytes .. pack("uint16_t", { entry[1], entry[2] }) .. pack("uint32_t", { entry[3], entry[4] })
  end
  return bytes .. "\0\0\0\0" .. description .. "\0" .. pixels
end

describe("what a TIFF notes of itself", function()
  local at = files.scratch(before_each, after_each)

  it("gives the pages that tifffile left unlisted", function()
    local path = at("a.tif", tiff('{"shape": [3, 1, 2], "truncated": true}', "\1\2\3\4\5\6"))
    local warnings, image = files.warnings(read, path)
    assert.same({ "", { 3, 1, 2, 1 } }, { warnings, image.data.shape })
    assert.close(files.count_to(6), image.data:reshape({ 6 }))
    files.refuses_every_cut(path, read)
  end)

  for warning, bytes in pairs({
    ["joined into z"] = tiff('{"shape": [2, 2, 1, 2], "truncated": true}', "12345678"),
    ["turned or mirrored"] = tiff("a picture", "12", 4),
    ["c0 = -32768, c1 = 1"] = tiff("ImageJ=1.54\ncf=0\nc0=-32768.0\nc1=1.0\n", "12"),
  }) do
    it("brings the warning " .. warning, function()
      assert.matches(warning, (files.warnings(read, at("a.tif", bytes))), 1, true)
    end)
  end
end)
