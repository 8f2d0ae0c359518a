/* Cutting a window out of each image of a batch. */
#ifndef MOONWARP_GLIMPSE_H
#define MOONWARP_GLIMPSE_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** What fills the cells that lie outside the image. */
typedef int32_t mw_noise;
enum { MW_NOISE_UNIFORM, MW_NOISE_GAUSSIAN, MW_NOISE_ZERO };

/** NULL stands for the defaults. */
typedef struct mw_glimpse_options {
  size_t size;
  bool centered;   /* offsets count from the image's centre; true by default */
  bool normalized; /* and are fractions of its size; true by default */
  mw_noise noise;  /* uniform by default */
} mw_glimpse_options;

/** `images` is [B, H, W, C], float32 or float64, and `offsets` [B, 2] as (row, column). The result is
 * [B, height, width, C]. Only `images` has a gradient. */
mw_status mw_extract_glimpse(const mw_tensor *images, int64_t height, int64_t width, const mw_tensor *offsets,
                             const mw_glimpse_options *options, mw_tensor **out);

MW_END_API

#endif
