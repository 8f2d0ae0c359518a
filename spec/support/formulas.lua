-- The element-wise functions in plain Lua.
local ffi = require("ffi")

local formulas = {}

---Compiles a reference written as an expression in a, b and c.
function formulas.compile(text)
  local names = setmetatable({ INF = math.huge }, { __index = math })
  return assert(load("local a, b, c = ... return " .. text, text, "t", names))
end

-- For every function: its value, and `from`, the low end of the inputs, where they may not start at -3.
formulas.of = {
  add = { "a + b", whole = true },
  sub = { "a - b", whole = true },
  mul = { "a * b", whole = true },
  div = { "a / b" },
  floor_div = { "floor(a / b)", whole = true },
  mod = { "a % b", whole = true },
  pow = { "a ^ b", from = 0.1 },
  minimum = { "min(a, b)", whole = true },
  maximum = { "max(a, b)", whole = true },
  atan2 = { "atan2(a, b)" },
  hypot = { "sqrt(a * a + b * b)" },
  where = { "a and b or c", whole = true },
  clip = { "min(max(a, b), c)", whole = true },
  neg = { "-a", whole = true },
  abs = { "abs(a)", whole = true },
  sign = { "a > 0 and 1 or a < 0 and -1 or 0", whole = true },
  square = { "a * a", whole = true },
  sqrt = { "sqrt(a)", from = 0.1 },
  exp = { "exp(a)" },
  expm1 = { "exp(a) - 1" },
  log = { "log(a)", from = 0.1 },
  log1p = { "log(1 + a)", from = -0.9 },
  sin = { "sin(a)" },
  cos = { "cos(a)" },
  tan = { "tan(a)", from = -1.4, to = 1.4 },
  asin = { "asin(a)", from = -0.9, to = 0.9 },
  acos = { "acos(a)", from = -0.9, to = 0.9 },
  atan = { "atan(a)" },
  tanh = { "tanh(a)" },
  sigmoid = { "1 / (1 + exp(-a))" },
  floor = { "floor(a)", whole = true },
  ceil = { "ceil(a)", whole = true },
  round = { "floor(a + 0.5)", whole = true },
  conj = { "a", whole = true },
  real = { "a", whole = true },
  imag = { "0", whole = true },
  eq = { "a == b", test = true },
  ne = { "a ~= b", test = true },
  lt = { "a < b", test = true },
  le = { "a <= b", test = true },
  gt = { "a > b", test = true },
  ge = { "a >= b", test = true },
  logical_and = { "a ~= 0 and b ~= 0", test = true },
  logical_or = { "a ~= 0 or b ~= 0", test = true },
  logical_xor = { "(a ~= 0) ~= (b ~= 0)", test = true },
  logical_not = { "a == 0", test = true },
  isnan = { "a ~= a", test = true },
  isinf = { "abs(a) == INF", test = true },
  isfinite = { "abs(a) < INF", test = true },
}

---A whole number as the integer type holds it.
function formulas.wrap(value, dtype)
  return tonumber(ffi.cast(dtype .. "_t", ffi.cast("int64_t", value)))
end

return formulas
