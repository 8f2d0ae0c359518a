/* Separable smoothing. Integers are filtered as floats. */
#ifndef MOONWARP_FILTER_H
#define MOONWARP_FILTER_H

#include "moonwarp/resample.h"

MW_BEGIN_API

/** NULL stands for symmetric boundaries and a `truncate` of 4. */
typedef struct mw_filter_options {
  size_t size;
  mw_boundary boundary[MW_MAX_RANK][2]; /* for each axis of the data: low, high */
  double truncate;                      /* a Gaussian ends at this many sigmas */
} mw_filter_options;

/** `sigmas` has an entry for each axis of `data`, in cells; 0 leaves the axis alone. */
mw_status mw_gaussian_filter(const mw_tensor *data, const double *sigmas, const mw_filter_options *options,
                             mw_tensor **out);

/** The mean over a centred window. `sizes` has an odd entry for each axis of `data`; 1 leaves the axis alone. */
mw_status mw_box_filter(const mw_tensor *data, const int64_t *sizes, const mw_filter_options *options, mw_tensor **out);

MW_END_API

#endif
