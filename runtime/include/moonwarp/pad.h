/* Extending a tensor beyond its ends. */
#ifndef MOONWARP_PAD_H
#define MOONWARP_PAD_H

#include "moonwarp/resample.h"

MW_BEGIN_API

/** The arrays hold { before, after } for each axis. */
typedef struct mw_pad_options {
  size_t size;
  int64_t width[MW_MAX_RANK][2];
  mw_boundary boundary[MW_MAX_RANK][2];
} mw_pad_options;

/** MW_BOUNDARY_ZERO fills with the scalar `value`. `options` must be given. */
mw_status mw_pad(const mw_tensor *tensor, const mw_tensor *value, const mw_pad_options *options, mw_tensor **out);

MW_END_API

#endif
