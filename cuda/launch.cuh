// The only two things that nvcc and the test emulator spell differently: starting a kernel, and dynamic shared memory.
#pragma once

#include <cuda_runtime.h>

namespace mw {

/** Queues `kernel` on `stream`. Opts in to large shared memory, whose default limit counts the static part too. */
template <typename... Params, typename... Args>
[[nodiscard]] cudaError_t launch(void (*kernel)(Params...), dim3 grid, dim3 block, size_t shared_bytes,
                                 cudaStream_t stream, const Args &...args) {
  if (shared_bytes > 0) {
    cudaError_t error = cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel),
                                             cudaFuncAttributeMaxDynamicSharedMemorySize, int(shared_bytes));
    if (error != cudaSuccess)
      return cudaGetLastError();
  }
#ifdef __CUDACC__
  kernel<<<grid, block, shared_bytes, stream>>>(args...);
#else
  emulator::launch<Params...>(kernel, grid, block, shared_bytes, stream, args...);
#endif
  return cudaGetLastError();
}

/** The block's dynamic shared memory, aligned to 16 bytes. */
template <typename T>
__device__ inline T *dyn_shared() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
  return reinterpret_cast<T *>(dynamic_shared_bytes);
#else
  return static_cast<T *>(emulator::dynamic_shared());
#endif
}

} // namespace mw
