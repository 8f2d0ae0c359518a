-- DICOM files, made element by element.
local each = require("moonwarp.each")
local files = require("spec.support.files")

local dicom = {}

local pack = files.pack

dicom.SYNTAX = {
  implicit = "1.2.840.10008.1.2",
  explicit = "1.2.840.10008.1.2.1",
  deflated = "1.2.840.10008.1.2.1.99",
  big_endian = "1.2.840.10008.1.2.2",
  jpeg = "1.2.840.10008.1.2.4.50",
  mpeg = "1.2.840.10008.1.2.4.100",
  rle = "1.2.840.10008.1.2.5",
}

local DICTIONARY = {}
for name, group, number, kind in
  ([[
  ImageType 0008 0008 CS  Class 0008 0016 UI  Instance 0008 0018 UI  AcquisitionTime 0008 0032 TM
  SliceThickness 0018 0050 DS  RepetitionTime 0018 0080 DS  EchoTime 0018 0081 DS  SpacingBetweenSlices 0018 0088 DS
  FrameTime 0018 1063 DS  ImagerPixelSpacing 0018 1164 DS
  Series 0020 000e UI  InstanceNumber 0020 0013 IS  Position 0020 0032 DS  Orientation 0020 0037 DS
  FrameContent 0020 9111 SQ  PlanePosition 0020 9113 SQ  PlaneOrientation 0020 9116 SQ  TemporalIndex 0020 9128 UL
  Samples 0028 0002 US  Photometric 0028 0004 CS  Planar 0028 0006 US  Frames 0028 0008 IS
  Rows 0028 0010 US  Columns 0028 0011 US  PixelSpacing 0028 0030 DS
  Bits 0028 0100 US  BitsStored 0028 0101 US  HighBit 0028 0102 US  Signed 0028 0103 US
  Intercept 0028 1052 DS  Slope 0028 1053 DS
  RedDescriptor 0028 1101 US  GreenDescriptor 0028 1102 US  BlueDescriptor 0028 1103 US
  Reds 0028 1201 OW  Greens 0028 1202 OW  Blues 0028 1203 OW
  ModalityLut 0028 3000 SQ  LutDescriptor 0028 3002 US  LutData 0028 3006 OW
  PixelMeasures 0028 9110 SQ  ValueTransformation 0028 9145 SQ
  SiemensCreator 0029 0010 LO  SiemensHeader 0029 1010 OB
  FrameOffsets 3004 000c DS  DoseScaling 3004 000e DS  Shared 5200 9229 SQ  PerFrame 5200 9230 SQ
  OverlayRows 6000 0010 US  OverlayColumns 6000 0011 US  OverlayData 6000 3000 OW
  Pixels 7fe0 0010 OW  Bytes 7fe0 0010 OB  Fragments 7fe0 0010 OB
  MetaLength 0002 0000 UL  MetaClass 0002 0002 UI  Syntax 0002 0010 UI
]]):gmatch("(%w+) (%x+) (%x+) (%u%u)")
do
  DICTIONARY[name] = { group = tonumber(group, 16), number = tonumber(number, 16), kind = kind }
end

local BINARY, LONG = { US = "uint16_t", OW = "uint16_t", UL = "uint32_t" }, { OB = true, OW = true, SQ = true }

local function even(bytes, pad)
  return bytes .. pad:rep(#bytes % 2)
end

local function item(bytes)
  return pack("uint16_t", { 0xfffe, 0xe000 }) .. pack("uint32_t", { #bytes }) .. bytes
end

local encode

local function value_bytes(name, kind, value, syntax)
  local list, parts = type(value) == "table" and value or { value }, {}
  if BINARY[kind] then
    return pack(BINARY[kind], list, syntax == "big_endian")
  elseif kind ~= "SQ" and name ~= "Fragments" then
    return even(table.concat(list, "\\"), (kind == "UI" or kind == "OB") and "\0" or " ")
  end
  for i, member in ipairs(list) do
    parts[i] = item(kind == "SQ" and encode(member, syntax) or even(member, "\0"))
  end
  return kind == "SQ" and table.concat(parts) or item("") .. table.concat(parts) .. "\254\255\221\224\0\0\0\0"
end

function encode(elements, syntax)
  local names, parts, is_big = {}, {}, syntax == "big_endian"
  for name, value in each(elements) do
    names[#names + 1] = value and assert(DICTIONARY[name], name) and name or nil
  end
  table.sort(names, function(a, b)
    return (DICTIONARY[a].group - DICTIONARY[b].group) * 65536 < DICTIONARY[b].number - DICTIONARY[a].number
  end)
  for i, name in ipairs(names) do
    local entry = DICTIONARY[name]
    local bytes = value_bytes(name, entry.kind, elements[name], syntax)
    local length = pack("uint32_t", { name == "Fragments" and 0xffffffff or #bytes }, is_big)
    if syntax ~= "implicit" then
      length = entry.kind .. (LONG[entry.kind] and "\0\0" .. length or pack("uint16_t", { #bytes }, is_big))
    end
    parts[i] = pack("uint16_t", { entry.group, entry.number }, is_big) .. length .. bytes
  end
  return table.concat(parts)
end

-- An axial CT slice of 3 x 2 pixels, 0.75 mm wide and 0.5 mm high.
local SLICE = {
  Class = "1.2.840.10008.5.1.4.1.1.2",
  Instance = "2.25.1",
  Series = "2.25.2",
  Position = { 10, 20, 30 },
  Orientation = { 1, 0, 0, 0, 1, 0 },
  PixelSpacing = { 0.5, 0.75 },
  Samples = 1,
  Photometric = "MONOCHROME2",
  Rows = 2,
  Columns = 3,
  Bits = 16,
  Signed = 0,
  Pixels = { 1, 2, 3, 4, 5, 6 },
}

---The elements of both tables; the second prevails.
function dicom.with(elements, changes)
  local both = {}
  for _, source in ipairs({ elements, changes }) do
    for name, value in each(source) do
      both[name] = value
    end
  end
  return both
end

---The bytes of that slice with `changes`, in which `false` takes an element out.
function dicom.file(changes, syntax)
  local elements = dicom.with(SLICE, changes)
  elements.Pixels = not (elements.Bytes or elements.Fragments) and elements.Pixels
  local meta = encode({ MetaClass = elements.Class, Syntax = dicom.SYNTAX[syntax or "explicit"] })
  local body = encode(elements, syntax)
  body = syntax == "deflated" and files.gzip(body):sub(11, -9) or body
  return ("\0"):rep(128) .. "DICM" .. encode({ MetaLength = #meta }) .. meta .. body
end

---Siemens' private header, from entries { name, number, ... }.
function dicom.siemens_header(entries)
  local bytes = "SV10\4\3\2\1" .. pack("uint32_t", { #entries, 77 })
  for _, entry in ipairs(entries) do
    bytes = bytes .. entry[1] .. ("\0"):rep(64 - #entry[1]) .. pack("uint32_t", { #entry - 1 })
    bytes = bytes .. "DS\0\0" .. pack("uint32_t", { 3, 6, 77 })
    for i = 2, 7 do
      local text = entry[i] and ("%-7s\0"):format(entry[i]) or ""
      bytes = bytes .. pack("uint32_t", { #text, #text, 77, #text }) .. text
    end
  end
  return bytes
end

return dicom
