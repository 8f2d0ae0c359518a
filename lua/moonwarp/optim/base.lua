-- What all optimisers share: their parameters, the evaluation of a loss, and the loop.
local args = require("moonwarp.args")
local convert = require("moonwarp.convert")
local each = require("moonwarp.each")
local errors = require("moonwarp.errors")
local handle = require("moonwarp.handle")
local ops = require("moonwarp.ops")
local strict = require("moonwarp.strict")

local base = {}

---A float tensor, or tables of them nested to any depth. Anything else in a table is a constant.
---@alias mw.Parameters mw.Tensor|table

---Gets the parameters, in the form that the optimiser was given them, and returns a tensor of one element.
---@alias mw.Loss fun(parameters: any): mw.Tensor

---A loss and its gradient for each tensor.
---@class mw.optim.Point
---@field loss number
---@field grads mw.Tensor[]

---Changes its parameters in place.
---@class mw.Optimiser
---@field parameters mw.Parameters as they were given
---@field _name string
---@field _tensors mw.Tensor[] the float tensors among the parameters
---@field _advance fun(self: any, loss: mw.Loss, at: mw.optim.Point): mw.optim.Point? one step, and where it led if known
local Optimiser = strict.methods()

local metatable = { __name = "an optimiser", __index = Optimiser }

---@param value any
---@return boolean
local function is_plain_table(value)
  return type(value) == "table" and not getmetatable(value)
end

---The float tensors of `value`, in an order that is the same on every run.
---@param value any
---@param found mw.Tensor[]
---@param seen table<any, true>
---@return mw.Tensor[]
local function find_tensors(value, found, seen)
  if handle.is_tensor(value) and value.dtype:find("^float") and not seen[value] then
    seen[value], found[#found + 1] = true, value
  elseif is_plain_table(value) and not seen[value] then
    seen[value] = true
    local keys = {}
    for key in each(value) do
      keys[#keys + 1] = key
    end
    table.sort(keys, function(a, b)
      return tostring(a) < tostring(b)
    end)
    for _, key in ipairs(keys) do
      find_tensors(value[key], found, seen)
    end
  end
  return found
end

---A copy of `value` in which whatever is a key of `replacements` is replaced.
---@param value any
---@param replacements table
---@return any
local function substitute(value, replacements)
  if replacements[value] or not is_plain_table(value) then
    return replacements[value] or value
  end
  local copy = {}
  replacements[value] = copy
  for key, item in each(value) do
    copy[key] = substitute(item, replacements)
  end
  return copy
end

---@param name string
---@param parameters any
---@param fields table the method's own
---@return any
function base.new(name, parameters, fields)
  fields._name, fields.parameters, fields._tensors = name, parameters, find_tensors(parameters, {}, {})
  if #fields._tensors == 0 then
    args.refuse(name, "the parameters", "a float tensor or a table that holds some", parameters)
  end
  return setmetatable(fields, metatable)
end

---The loss with `values` standing in for the optimiser's tensors.
---@param optimiser mw.Optimiser
---@param loss mw.Loss
---@param values mw.Tensor[]
---@return mw.optim.Point
function base.evaluate(optimiser, loss, values)
  local value, grads = ops.value_and_grad(function(marked)
    local replacements = {}
    for i, tensor in ipairs(optimiser._tensors) do
      replacements[tensor] = marked[i]
    end
    local result = loss(substitute(optimiser.parameters, replacements))
    if not handle.is_tensor(result) or result:size() ~= 1 then
      args.refuse(optimiser._name, "the loss", "a tensor of one element", result)
    elseif not result:is_tracked() then
      errors.raise("%s: the loss does not depend on the parameters; compute it from its argument", optimiser._name)
    end
    return result
  end)(values)
  return { loss = value:item(), grads = grads[1] }
end

---The loss at the parameters themselves, which must be fit to take a step from.
---@param optimiser mw.Optimiser
---@param loss mw.Loss
---@return mw.optim.Point
local function evaluate_here(optimiser, loss)
  for _, tensor in ipairs(optimiser._tensors) do
    convert.tensor(optimiser._name, "a parameter", tensor)
  end
  local point = base.evaluate(optimiser, args.callable(optimiser._name, "the loss", loss), optimiser._tensors)
  if point.loss * 0 ~= 0 then
    errors.raise("%s: the loss is %s, so no step was taken", optimiser._name, point.loss)
  end
  for _, grad in ipairs(point.grads) do
    if grad:sum():item() * 0 ~= 0 then
      errors.raise("%s: a gradient holds NaN or infinity, so no step was taken", optimiser._name)
    end
  end
  return point
end

---Takes one step.
---
---    local optimiser = mw.optim.adam(mw.ones({ 2 }), { rate = 0.1 })
---    for _ = 1, 3 do
---      print(optimiser:step(mw.norm))
---    end
---@param loss mw.Loss
---@return number # the loss before the step
function Optimiser:step(loss)
  local point = evaluate_here(args.object("step", self, metatable), loss)
  self:_advance(loss, point)
  return point.loss
end

---@class mw.MinimizeOptions
---@field iterations? integer the most steps to take; 100
---@field tolerance? number the share by which the loss must still change for the steps to go on; 1e-7

-- With momentum, one step can leave the loss as it was by chance.
local CALM_STEPS = 3

---Takes steps until the loss has settled.
---
---    local loss, steps = mw.optim.lbfgs(mw.zeros({ 2 })):minimize(function(p)
---      return mw.square(p - { 1, 2 }):sum()
---    end)
---@param loss mw.Loss
---@param opts? mw.MinimizeOptions
---@return number loss at the parameters as they are left
---@return integer steps how many were taken
function Optimiser:minimize(loss, opts)
  local options = args.options("minimize", opts, { iterations = 100, tolerance = 1e-7 })
  local most = args.integer("minimize", "iterations", options.iterations, 0)
  local tolerance = args.number("minimize", "tolerance", options.tolerance, 0)
  local point, steps, calm = evaluate_here(args.object("minimize", self, metatable), loss), 0, 0
  while steps < most and calm < CALM_STEPS do
    local reached = self:_advance(loss, point) or evaluate_here(self, loss)
    if reached == point then
      break
    end
    calm = math.abs(reached.loss - point.loss) <= tolerance * math.abs(point.loss) and calm + 1 or 0
    point, steps = reached, steps + 1
  end
  return point.loss, steps
end

return base
