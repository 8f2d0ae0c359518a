-- The element types, for specs that try them all.
local types = {}

types.integers = { "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64" }
types.ordered = { "float32", "float64", unpack(types.integers) }
types.all = { "bool", "complex64", "complex128", unpack(types.ordered) }

return types
