-- A search along a line for a step that meets the strong Wolfe conditions.
local line_search = {}

---@class mw.optim.Trial
---@field step number
---@field loss number
---@field slope number

local ENOUGH_DESCENT, ENOUGH_FLATTENING = 1e-4, 0.9
local GROWTH, MOST_TRIALS = 4, 25

---The lowest point of the cubic through two trials, kept off their ends; else their middle.
---@param a mw.optim.Trial
---@param b mw.optim.Trial
---@return number
local function between(a, b)
  local width = b.step - a.step
  local bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
  local root = math.sqrt(bend * bend - a.slope * b.slope) * (width > 0 and 1 or -1)
  local share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
  return a.step + width * (share == share and math.min(math.max(share, 0.1), 0.9) or 0.5)
end

---Lengthens the step until a minimum is enclosed, then closes in. A trial that is not finite counts as too long.
---@param start mw.optim.Trial at step 0, with a negative slope
---@param step number the first to try
---@param try fun(step: number): mw.optim.Trial
---@return mw.optim.Trial # the best trial, which is `start` if none was lower
function line_search.search(start, step, try)
  local best, beyond = start, nil
  for _ = 1, MOST_TRIALS do
    local trial = try(step)
    local is_finite = trial.loss * 0 + trial.slope * 0 == 0
    if trial.loss == best.loss and trial.slope < 0 then
      -- The step is too short to show in the loss. Only while the slope is still steep can a longer one help.
      if beyond or trial.slope > ENOUGH_FLATTENING * start.slope then
        break
      end
    elseif
      not is_finite
      or trial.loss > start.loss + ENOUGH_DESCENT * step * start.slope
      or trial.loss >= best.loss
    then
      beyond = trial
    elseif math.abs(trial.slope) <= -ENOUGH_FLATTENING * start.slope then
      return trial
    else
      if trial.slope * (trial.step - best.step) > 0 then
        beyond = best
      end
      best = trial
    end
    step = beyond and between(best, beyond) or GROWTH * step
  end
  return best
end

return line_search
