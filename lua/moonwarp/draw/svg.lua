-- Clouds and paths as an SVG picture: a row of panels, each to scale, above one legend.
local svg = {}

---@class mw.Layer
---@field label string for the legend
---@field points mw.Tensor [n, d]
---@field colour string
---@field is_path? boolean a line with a ring at its start, instead of dots

---@class mw.Panel
---@field title string
---@field layers mw.Layer[] drawn in order
---@field axes? integer[] the two coordinates to show, right and up; { 0, 1 } by default

local SIDE, MARGIN, HEADER, LEGEND_ROW = 400, 16, 64, 22
local LEGEND_COLUMN = 208
local INK, FAINT = "#222222", "#cccccc"

-- A layer is thinned to this many points, which is more than a panel can show.
local MOST_POINTS = 5000

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

-- The well-formed UTF-8 sequences beyond ASCII, less the two that XML forbids.
local SEQUENCES = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\239[\128-\190][\128-\191]",
  "^\239\191[\128-\189]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

---@param bytes string one byte above 127 and the continuation bytes after it
---@return string
local function well_formed(bytes)
  for _, pattern in ipairs(SEQUENCES) do
    local character = bytes:match(pattern)
    if character then
      return character
    end
  end
  return "?"
end

---Any bytes as text that XML takes literally.
---@param text string
---@return string
function svg.escape(text)
  return (text:gsub("[\128-\255][\128-\191]*", well_formed):gsub("%c", "?"):gsub('[&<>"]', ENTITIES))
end

---@param x number
---@param y number
---@param size number
---@param text string
---@return string
local function label(x, y, size, text)
  return ('<text x="%g" y="%g" font-size="%g">%s</text>'):format(x, y, size, svg.escape(text))
end

---@param layer mw.Layer
---@param pixels number[][]
---@return string
local function shapes(layer, pixels)
  local moves = {}
  for i, pixel in ipairs(pixels) do
    moves[i] = (layer.is_path and i > 1 and "L%.1f %.1f" or "M%.1f %.1fh0"):format(pixel[1], pixel[2])
  end
  local stroke = ('stroke="%s" stroke-width="%g"'):format(layer.colour, layer.is_path and 2 or 5)
  local path = ('<path d="%s" fill="none" %s/>'):format(table.concat(moves), stroke)
  if layer.is_path then
    return path .. ('<circle cx="%.1f" cy="%.1f" r="4" fill="white" %s/>'):format(pixels[1][1], pixels[1][2], stroke)
  end
  return path
end

---A bar of a round length, near a quarter of the panel.
---@param scale number pixels per unit
---@return string
local function scale_bar(scale)
  local most = SIDE / 4 / scale
  local power = 10 ^ math.floor(math.log10(most))
  local length = power * (most >= 5 * power and 5 or most >= 2 * power and 2 or 1)
  local bar = ('<path d="M10 %gh%.1f" stroke="%s"/>'):format(SIDE - 10, length * scale, INK)
  return bar .. label(10, SIDE - 15, 11, ("%g"):format(length))
end

---@param panel mw.Panel
---@param left number
---@return string
local function draw_panel(panel, left)
  local shown, low, high = {}, nil, nil
  for i, layer in ipairs(panel.layers) do
    local thinned = layer.points:detach():slice(0, nil, nil, math.ceil(#layer.points / MOST_POINTS))
    shown[i] = thinned:to("cpu"):astype("float64"):gather(panel.axes or { 0, 1 }, 1)
    low, high = shown[i]:min(0):minimum(low or math.huge), shown[i]:max(0):maximum(high or -math.huge)
  end
  local extent = (high - low):max():item()
  local scale = 0.84 * SIDE / (extent > 0 and extent or 1)

  local parts = {
    ('<g transform="translate(%g %g)">'):format(left, HEADER),
    ('<rect width="%g" height="%g" fill="none" stroke="%s"/>'):format(SIDE, SIDE, FAINT),
    label(0, -8, 13, panel.title),
    scale_bar(scale),
  }
  for i, layer in ipairs(panel.layers) do
    parts[#parts + 1] = shapes(layer, ((shown[i] - (low + high) / 2) * { scale, -scale } + SIDE / 2):totable())
  end
  return table.concat(parts, "\n") .. "\n</g>"
end

---@param panels mw.Panel[]
---@param width number
---@return string drawing, number height
local function draw_legend(panels, width)
  local parts, seen, columns = {}, {}, math.floor(width / LEGEND_COLUMN)
  for _, panel in ipairs(panels) do
    for _, layer in ipairs(panel.layers) do
      if not seen[layer.label] then
        seen[layer.label] = true
        local x = MARGIN + 5 + #parts % columns * LEGEND_COLUMN
        local y = HEADER + SIDE + (1 + math.floor(#parts / columns)) * LEGEND_ROW
        parts[#parts + 1] = shapes(layer, { { x, y }, { x + 9, y }, { x + 18, y } })
          .. label(x + 28, y + 4, 13, layer.label)
      end
    end
  end
  return table.concat(parts, "\n"), math.ceil(#parts / columns) * LEGEND_ROW + MARGIN
end

---@param title string
---@param panels mw.Panel[] whose layers each hold at least one point
---@return string
function svg.plot(title, panels)
  local width = #panels * (SIDE + MARGIN) + MARGIN
  local legend, legend_height = draw_legend(panels, width)
  local height = HEADER + SIDE + legend_height
  local parts = {
    ('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" width="%g" height="%g"'):format(
      width,
      height,
      width,
      height
    ),
    (' font-family="sans-serif" fill="%s" stroke-linecap="round" stroke-linejoin="round">'):format(INK),
    '<rect width="100%" height="100%" fill="white"/>',
    label(MARGIN, 28, 17, title),
  }
  for i, panel in ipairs(panels) do
    parts[#parts + 1] = draw_panel(panel, MARGIN + (i - 1) * (SIDE + MARGIN))
  end
  return table.concat(parts, "\n") .. "\n" .. legend .. "\n</svg>\n"
end

return svg
