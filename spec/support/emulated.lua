-- The controls of the CUDA emulator, for a process whose "cuda" it serves. Elsewhere the module is false.
local ffi = require("ffi")

local folder = (os.getenv("MOONWARP_CUDA_PLUGIN") or ""):match("^(.*/emulator)/%a+/[^/]+$")
if not folder then
  return false
end

ffi.cdef([[
  void cuda_emulator_fail_next_kernel(int error);
  void cuda_emulator_set_memory(size_t bytes);
  int64_t cuda_emulator_refuse_allocations(int64_t first, bool lasting);
  int64_t cuda_emulator_launches(void);
  int64_t cuda_emulator_synchronisations(void);
]])
local library = ffi.load(folder .. "/libcuda_emulator.so")

local emulated = {
  fail_next_kernel = library.cuda_emulator_fail_next_kernel,
  set_memory = library.cuda_emulator_set_memory,
  refuse_allocations = library.cuda_emulator_refuse_allocations,
}

---How many kernels `fn` launches, and how often it waits for the device.
function emulated.count(fn)
  local launches, waits = library.cuda_emulator_launches(), library.cuda_emulator_synchronisations()
  fn()
  return {
    launches = tonumber(library.cuda_emulator_launches() - launches),
    waits = tonumber(library.cuda_emulator_synchronisations() - waits),
  }
end

return emulated
