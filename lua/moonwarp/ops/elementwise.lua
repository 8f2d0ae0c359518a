-- The element-wise functions and the operators. The functions come from the C library's table; the annotations below
-- only describe them.
local C = require("moonwarp.c")
local convert = require("moonwarp.convert")
local dtypes = require("moonwarp.dtypes")
local errors = require("moonwarp.errors")
local ffi = require("ffi")
local handle = require("moonwarp.handle")

local call, is_tensor, operators = handle.call, handle.is_tensor, handle.operators

---@alias mw.Unary fun(a: mw.TensorLike): mw.Tensor
---@alias mw.Binary fun(a: mw.TensorLike, b: mw.TensorLike): mw.Tensor

---Each is a function of `mw` and a method of tensors. Arguments broadcast and promote as in NumPy.
---@class mw.Elementwise
---@field add mw.Binary `a + b`
---@field sub mw.Binary `a - b`
---@field mul mw.Binary `a * b`
---@field div mw.Binary `a / b`; integers give float64
---@field floor_div mw.Binary `a / b`, rounded down
---@field mod mw.Binary `a % b`, with the sign of `b`
---@field pow mw.Binary `a ^ b`
---@field minimum mw.Binary
---@field maximum mw.Binary
---@field atan2 mw.Binary the angle of the point (b, a)
---@field hypot mw.Binary
---@field where fun(condition: mw.TensorLike, a: mw.TensorLike, b: mw.TensorLike): mw.Tensor
---@field clip fun(a: mw.TensorLike, low: mw.TensorLike, high: mw.TensorLike): mw.Tensor
---@field neg mw.Unary `-a`
---@field abs mw.Unary
---@field sign mw.Unary
---@field square mw.Unary
---@field sqrt mw.Unary
---@field exp mw.Unary
---@field expm1 mw.Unary
---@field log mw.Unary
---@field log1p mw.Unary
---@field sin mw.Unary
---@field cos mw.Unary
---@field tan mw.Unary
---@field asin mw.Unary
---@field acos mw.Unary
---@field atan mw.Unary
---@field tanh mw.Unary
---@field sigmoid mw.Unary
---@field floor mw.Unary
---@field ceil mw.Unary
---@field round mw.Unary halves go to the even neighbour
---@field conj mw.Unary
---@field real mw.Unary
---@field imag mw.Unary
---@field eq mw.Binary a bool tensor; Lua's `==` cannot give one
---@field ne mw.Binary
---@field lt mw.Binary
---@field le mw.Binary
---@field gt mw.Binary
---@field ge mw.Binary
---@field logical_and mw.Binary
---@field logical_or mw.Binary
---@field logical_xor mw.Binary
---@field logical_not mw.Unary
---@field isnan mw.Unary
---@field isinf mw.Unary
---@field isfinite mw.Unary

---@class mw : mw.Elementwise
local M = {}

---@class mw.Tensor : mw.Elementwise
local Tensor = handle.methods

local ARGUMENT_NAMES = { "the first argument", "the second argument", "the third argument" }

---Turns the numbers and lists among `values` into tensors that do not widen the others.
---@param name string
---@param values any[]
---@param arity integer
---@return string? overflow what to say if the result is an integer, because a number did not fit its neighbour's type
local function make_tensors(name, values, arity)
  local first_value = name == "where" and 2 or 1 -- a condition has no say in the type
  local dtype, device, overflow
  for i = arity, 1, -1 do
    if is_tensor(values[i]) then
      device = convert.tensor(name, ARGUMENT_NAMES[i], values[i]).device
      dtype = i >= first_value and values[i].dtype or dtype
    end
  end
  for i = 1, arity do
    if not is_tensor(values[i]) then
      local literal = convert.literal(name, ARGUMENT_NAMES[i], values[i])
      local own = dtype and i >= first_value and convert.weak_dtype(literal, dtype) or nil
      local too_large = own and convert.first_overflow(literal, own)
      if too_large then
        overflow = ("%s: %s does not fit %s; convert the tensor with astype first"):format(name, too_large, own)
        own = "float64"
      end
      values[i] = convert.from_literal(name, ARGUMENT_NAMES[i], literal, own, device)
    end
  end
  return overflow
end

local SCALAR = convert.shape("", {})

---The short way for the commonest case: a number that meets a float tensor. Anything else passes through.
---@param value any
---@param other any
---@return any
local function as_float_like(value, other)
  if type(value) == "number" and is_tensor(other) and other._pointer ~= nil then
    local dtype, device = C.mw_tensor_dtype(other._pointer), C.mw_tensor_device(other._pointer)
    if dtype == C.MW_FLOAT32 or dtype == C.MW_FLOAT64 then
      return call(C.mw_full, SCALAR, value, dtype, device)
    end
  end
  return value
end

---@param id integer
---@param name string
---@return function
local function bind(id, name)
  local arity = C.mw_elementwise_arity(id)
  return function(a, b, c)
    if arity == 2 then
      a, b = as_float_like(a, b), as_float_like(b, a)
    end
    if is_tensor(a) and (arity < 2 or is_tensor(b)) and arity < 3 then
      return call(C.mw_elementwise, id, a, arity == 2 and b or nil, nil)
    end
    local values = { a, arity > 1 and b, arity > 2 and c }
    local overflow = make_tensors(name, values, arity)
    local result = call(C.mw_elementwise, id, values[1], values[2] or nil, values[3] or nil)
    if overflow and name ~= "div" and dtypes.by_name[result.dtype].kind ~= "bool" then
      errors.raise("%s", overflow)
    end
    return result
  end
end

for id = 0, math.huge do
  if C.mw_elementwise_name(id) == nil then
    break
  end
  local name = ffi.string(C.mw_elementwise_name(id))
  local bound = bind(id, name)
  rawset(M, name, bound)
  rawset(Tensor, name, bound)
end

operators.add, operators.sub, operators.mul, operators.div = M.add, M.sub, M.mul, M.div
operators.mod, operators.unm = M.mod, M.neg

function operators.pow(a, b)
  return rawequal(b, 2) and M.square(a) or M.pow(a, b)
end

function operators.lt()
  errors.raise("Lua's < and > cannot give a tensor; use a:lt(b), a:le(b), a:gt(b) or a:ge(b), or compare a:item()")
end

operators.le = operators.lt

return M
