-- Captions for pictures, in a small pixel font that has the letters in use.
local ops = require("moonwarp.ops")

local lettering = {}

-- Seven rows of five bits each.
local GLYPHS = {
  A = { 14, 17, 17, 31, 17, 17, 17 },
  B = { 30, 17, 17, 30, 17, 17, 30 },
  D = { 30, 17, 17, 17, 17, 17, 30 },
  E = { 31, 16, 16, 30, 16, 16, 31 },
  F = { 31, 16, 16, 30, 16, 16, 16 },
  G = { 14, 17, 16, 23, 17, 17, 15 },
  I = { 14, 4, 4, 4, 4, 4, 14 },
  M = { 17, 27, 21, 21, 17, 17, 17 },
  N = { 17, 25, 25, 21, 19, 19, 17 },
  O = { 14, 17, 17, 17, 17, 17, 14 },
  R = { 30, 17, 17, 30, 20, 18, 17 },
  T = { 31, 4, 4, 4, 4, 4, 4 },
  V = { 17, 17, 17, 17, 17, 10, 4 },
  X = { 17, 17, 10, 4, 10, 17, 17 },
}

local SCALE = 2

lettering.HEIGHT = 7 * SCALE

---Writes `text` into `canvas` [y, x, 3], as far as it fits.
---@param canvas mw.Tensor
---@param top integer
---@param left integer
---@param text string
---@param colour number[]
---@return integer # where the next word would start
function lettering.write(canvas, top, left, text, colour)
  local rows = {}
  for letter in text:gmatch(".") do
    rows[#rows + 1] = GLYPHS[letter]
  end
  local bits = ops.tensor(rows):transpose():unsqueeze(2):floor_div({ 16, 8, 4, 2, 1, 32 }) % 2
  local width = 6 * #rows * SCALE
  local ink =
    bits:reshape({ 7, 1, -1, 1 }):broadcast_to({ 7, SCALE, 6 * #rows, SCALE }):reshape({ lettering.HEIGHT, width, 1 })
  local place = canvas:slice(0, top, top + lettering.HEIGHT):slice(1, left, left + width)
  place:assign(ink:slice(1, 0, place:size(1)) * colour)
  return left + width + 6 * SCALE
end

return lettering
