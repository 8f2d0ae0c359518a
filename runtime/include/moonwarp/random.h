/* Seeded random numbers: one stream for the process, the same on every device and number of threads. */
#ifndef MOONWARP_RANDOM_H
#define MOONWARP_RANDOM_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** The stream starts at seed 0. */
void mw_seed(uint64_t seed);

/** Uniform in [0, 1), and standard normal. */
mw_status mw_rand(const mw_shape *shape, mw_dtype dtype, mw_device device, mw_tensor **out);
mw_status mw_randn(const mw_shape *shape, mw_dtype dtype, mw_device device, mw_tensor **out);

MW_END_API

#endif
