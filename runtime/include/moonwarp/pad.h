/* Extending a tensor beyond its ends. */
#ifndef MOONWARP_PAD_H
#define MOONWARP_PAD_H

#include "moonwarp/resample.h"

MW_BEGIN_API

/** { before, after } for each axis. */
typedef struct mw_margins {
  int64_t width[MW_MAX_RANK][2];
  mw_boundary boundary[MW_MAX_RANK][2];
} mw_margins;

/** MW_BOUNDARY_ZERO fills with the scalar `value`. */
mw_status mw_pad(const mw_tensor *tensor, const mw_margins *margins, const mw_tensor *value, mw_tensor **out);

MW_END_API

#endif
