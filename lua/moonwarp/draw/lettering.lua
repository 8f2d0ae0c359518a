-- A font of pen strokes, so that a PNG needs no font files and is the same on every machine.
local words = require("moonwarp.draw.words")

local lettering = {}

-- The baseline is y = 0, small letters reach 10, and capitals 14. "x,y" is a point, "x,y,rx,ry,from,to" is an arc round
-- one, in degrees, and "|" lifts the pen.
local GLYPHS = {
  a = "3.8,7.2,3.5,2.8,155,0 7.3,0 | 7.3,5.7 3.4,2.8,3.4,2.8,90,290 7.3,2",
  b = "0,14.5 0,0 | 4,5,4,5,0,360",
  c = "4.3,5,4.3,5,45,315",
  d = "8,14.5 8,0 | 4,5,4,5,0,360",
  e = "0,5.2 4.1,5,4.1,5,2,320",
  f = "5,11.8,3,2.7,80,180 2,0 | 0,10 5.2,10",
  g = "4,5.2,4,4.8,0,360 | 8,10 4.1,-0.6,3.9,3.4,0,-150",
  h = "0,14.5 0,0 | 3.8,6.4,3.8,3.6,180,0 7.6,0",
  i = "0.2,10 0.2,0 | 0.2,13.7,0.2,0.2,0,360",
  j = "2,10 0,-2,2,2,0,-100 | 2,13.7,0.2,0.2,0,360",
  k = "0,14.5 0,0 | 6.6,10 0,3.8 | 2.4,6 7,0",
  l = "0,14.5 2,2,2,2,180,275",
  m = "0,10 0,0 | 3.1,6.8,3.1,3.2,180,0 6.2,0 | 9.3,6.8,3.1,3.2,180,0 12.4,0",
  n = "0,10 0,0 | 3.8,6.4,3.8,3.6,180,0 7.6,0",
  o = "4.3,5,4.3,5,0,360",
  p = "0,10 0,-4 | 4,5,4,5,0,360",
  q = "8,10 8,-4 | 4,5,4,5,0,360",
  r = "0,10 0,0 | 4,6,4,4,180,80",
  s = "3.6,7.5,3.3,2.5,25,255 3.5,2.5,3.5,2.5,75,-160",
  t = "2,13 4.4,2.4,2.4,2.4,180,290 | 0,10 5.2,10",
  u = "0,10 3.8,3.6,3.8,3.6,180,360 | 7.6,10 7.6,0",
  v = "0,10 4,0 8,10",
  w = "0,10 3,0 6.2,10 9.4,0 12.4,10",
  x = "0,10 7.6,0 | 0,0 7.6,10",
  y = "0,10 4.1,0 | 8,10 3.2,-2.6 2.2,-3.8 0.7,-4",
  z = "0.2,10 7,10 0,0 7.2,0",
  A = "0,0 5.4,14 10.8,0 | 1.7,4.2 9.1,4.2",
  B = "0,7.4 4.8,10.7,3.5,3.3,-90,90 0,14 0,0 5.2,3.7,3.8,3.7,-90,90 0,7.4",
  C = "6,7,6,7,42,318",
  D = "0,0 0,14 4,7,6,7,90,-90 0,0",
  E = "8,14 0,14 0,0 8.2,0 | 0,7.3 7.2,7.3",
  F = "8,14 0,14 0,0 | 0,7.2 7,7.2",
  G = "6,7,6,7,45,325 11,6.4 6.6,6.4",
  H = "0,14 0,0 | 9.6,14 9.6,0 | 0,7.3 9.6,7.3",
  I = "0,14 3.6,14 | 1.8,14 1.8,0 | 0,0 3.6,0",
  J = "6.4,14 3.2,3.4,3.2,3.4,0,-170",
  K = "0,14 0,0 | 8.8,14 0,5 | 3.2,8.2 9.2,0",
  L = "0,14 0,0 7.8,0",
  M = "0,0 0,14 6,2 12,14 12,0",
  N = "0,0 0,14 9.8,0 9.8,14",
  O = "6,7,6,7,0,360",
  P = "0,0 0,14 4.6,10,4,4,90,-90 0,6",
  Q = "6,7,6,7,0,360 | 7,3.4 11.6,-1.6",
  R = "0,0 0,14 4.6,10.2,4,3.8,90,-90 0,6.4 | 4.8,6.4 9,0",
  S = "4.6,10.5,4.2,3.5,25,255 4.5,3.6,4.5,3.6,75,-160",
  T = "0,14 10,14 | 5,14 5,0",
  U = "0,14 4.8,4.6,4.8,4.6,180,360 9.6,14",
  V = "0,14 5.2,0 10.4,14",
  W = "0,14 3.6,0 7.6,14 11.6,0 15.2,14",
  X = "0,14 10,0 | 0,0 10,14",
  Y = "0,14 5,6.4 10,14 | 5,6.4 5,0",
  Z = "0.3,14 9.4,14 0,0 9.6,0",
  ["0"] = "4,8.6,4,5.4,0,180 4,5.4,4,5.4,180,360 8,8.6",
  ["1"] = "0.5,11.2 4.4,14 4.4,0 | 0.6,0 8,0",
  ["2"] = "3.9,10.3,3.7,3.7,165,-38 0,0 8,0",
  ["3"] = "3.8,10.7,3.6,3.3,155,-100 3.9,3.7,4.1,3.7,95,-160",
  ["4"] = "6.4,0 6.4,14 0,4 8.6,4",
  ["5"] = "7.2,14 1.2,14 0.7,7.6 3.7,4.4,4.3,4.4,125,-150",
  ["6"] = "5,7,5,7,65,180 4,4.4,4,4.4,180,540",
  ["7"] = "0,14 8,14 2.6,0",
  ["8"] = "4,10.7,3.5,3.3,0,360 | 4,3.7,4,3.7,0,360",
  ["9"] = "3,7,5,7,-115,0 4,9.6,4,4.4,0,360",
  ["!"] = "0.3,14 0.3,4.4 | 0.3,0.3,0.3,0.3,0,360",
  ['"'] = "0,14 0,10 | 3.2,14 3.2,10",
  ["#"] = "4,14 1.6,0 | 8.4,14 6,0 | 0.6,9.6 10,9.6 | 0,4.4 9.4,4.4",
  ["$"] = "4,10,3.7,3,25,255 4,4,4,3,75,-160 | 4,15.4 4,-1.4",
  ["%"] = "2.4,11,2.4,3,0,360 | 10,3,2.4,3,0,360 | 10.4,14 2,0",
  ["&"] = "10.4,0 4.6,11.2,2.7,2.8,215,-45 4,3.7,4,3.7,125,315 9.8,6.4",
  ["'"] = "0,14 0,10",
  ["("] = "6,6,6,11,125,235",
  [")"] = "-3.4,6,6,11,55,-55",
  ["*"] = "3,14 3,7.4 | 0,12.4 6,9 | 0,9 6,12.4",
  ["+"] = "0,6 8,6 | 4,10 4,2",
  [","] = "1,0.8 0,-2.6",
  ["-"] = "0,5.8 5,5.8",
  ["."] = "0.3,0.3,0.3,0.3,0,360",
  ["/"] = "0,-1.5 5.6,14.5",
  [":"] = "0.3,0.3,0.3,0.3,0,360 | 0.3,9,0.3,0.3,0,360",
  [";"] = "1,0.8 0,-2.6 | 0.9,9,0.3,0.3,0,360",
  ["<"] = "8,10 0,6 8,2",
  ["="] = "0,8.2 8,8.2 | 0,3.8 8,3.8",
  [">"] = "0,10 8,6 0,2",
  ["?"] = "3.3,11,3.3,3,165,-50 3.2,6.4 3.2,4.4 | 3.2,0.3,0.3,0.3,0,360",
  ["@"] = "6.4,5.6,2.7,3.3,0,360 | 9.1,9 11.3,4.6,2.2,2.4,180,360 6.8,5.6,6.8,7.4,0,300",
  ["["] = "3,15 0,15 0,-3 3,-3",
  ["\\"] = "0,14.5 5.6,-1.5",
  ["]"] = "0,15 3,15 3,-3 0,-3",
  ["^"] = "0,9 3.6,14 7.2,9",
  ["_"] = "0,-2.6 8,-2.6",
  ["`"] = "0,14.5 2,12",
  ["{"] = "4.4,15 2.4,14 2.2,7.4 0,6 2.2,4.6 2.4,-2 4.4,-3",
  ["|"] = "0,15 0,-4",
  ["}"] = "0,15 2,14 2.2,7.4 4.4,6 2.2,4.6 2,-2 0,-3",
  ["~"] = "2,5.4,2,1.6,170,20 6,6.6,2,1.6,200,350",
  [" "] = "",
  ["µ"] = "0,10 0,-4 | 3.8,3.6,3.8,3.6,180,360 | 7.6,10 7.6,0",
  ["°"] = "2.2,11.8,2.2,2.2,0,360",
  ["×"] = "0,9.4 6.8,2.6 | 0,2.6 6.8,9.4",
}

-- Any other character is a box, unless it is one of these, which lose their accents.
local MISSING = "0,0 0,12 7,12 7,0 0,0"
local ACCENTED =
  "aàáâãäå cç eèéêë iìíîï nñ oòóôõöø uùúûü yýÿ AÀÁÂÃÄÅ CÇ EÈÉÊË IÌÍÎÏ NÑ OÒÓÔÕÖØ UÙÚÛÜ"
for plain, variants in ACCENTED:gmatch("([A-Za-z])([^ ]+)") do
  for character in words.characters(variants) do
    GLYPHS[character] = GLYPHS[plain]
  end
end

local EM, MIDDLE, SPACING, NARROWEST_BLANK = 20, 6, 3.3, 2.6
local DEGREES_PER_STEP = 15
local PEN_UP = { 0 / 0, 0 / 0 }

---@param points number[][]
---@param token string
local function append(points, token)
  local numbers = {}
  for number in token:gmatch("[^,|]+") do
    numbers[#numbers + 1] = tonumber(number)
  end
  local x, y, rx, ry, from, to = unpack(numbers)
  if not rx then
    points[#points + 1] = x and { x, y } or PEN_UP
    return
  end
  local steps = math.ceil(math.abs(to - from) / DEGREES_PER_STEP)
  for step = 0, steps do
    local angle = math.rad(from + (to - from) * step / steps)
    points[#points + 1] = { x + rx * math.cos(angle), y + ry * math.sin(angle) }
  end
end

---@type table<string, { points: number[][], advance: number }>
local traced = {}

---@param character string
---@return { points: number[][], advance: number }
local function glyph(character)
  local outline = GLYPHS[character] or MISSING
  if not traced[outline] then
    local points, width = { PEN_UP }, outline == "" and NARROWEST_BLANK or 0
    for token in outline:gmatch("%S+") do
      append(points, token)
    end
    for _, point in ipairs(points) do
      width = point[1] > width and point[1] or width
    end
    traced[outline] = { points = points, advance = width + SPACING }
  end
  return traced[outline]
end

---@param text string clean
---@param size number
---@return number
function lettering.width(text, size)
  local width = 0
  for character in words.characters(text) do
    width = width + glyph(character).advance
  end
  return width * size / EM
end

---The pen's way through `text`, with y down, from the middle of its left edge. NaN lifts the pen.
---@param text string clean
---@param size number
---@return number[][]
function lettering.strokes(text, size)
  local strokes, left, scale = { PEN_UP }, SPACING / 2, size / EM
  for character in words.characters(text) do
    local letter = glyph(character)
    for _, point in ipairs(letter.points) do
      strokes[#strokes + 1] = { (left + point[1]) * scale, (MIDDLE - point[2]) * scale }
    end
    left = left + letter.advance
  end
  return strokes
end

return lettering
