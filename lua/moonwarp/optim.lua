-- Optimisers, as mw.optim.
local descent = require("moonwarp.optim.descent")

---@class mw.optim
local optim = {
  sgd = descent.sgd,
  adam = descent.adam,
  lbfgs = require("moonwarp.optim.lbfgs").new,
}

return optim
