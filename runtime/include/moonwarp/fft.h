/* Discrete Fourier transforms, as NumPy's fftn and ifftn. */
#ifndef MOONWARP_FFT_H
#define MOONWARP_FFT_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** Transforms along `count` axes, or along all if `axes` is NULL. The result is complex64 where the input promotes to
 * float32, and otherwise complex128. The inverse divides by the number of values in one transform. */
mw_status mw_fft(const mw_tensor *tensor, const int64_t *axes, int32_t count, mw_tensor **out);
mw_status mw_ifft(const mw_tensor *tensor, const int64_t *axes, int32_t count, mw_tensor **out);

MW_END_API

#endif
