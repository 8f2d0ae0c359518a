/* Maxima and averages over the windows of a volume. */
#ifndef MOONWARP_POOLING_H
#define MOONWARP_POOLING_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

typedef int32_t mw_padding;
enum { MW_PADDING_VALID, MW_PADDING_SAME };

typedef int32_t mw_layout;
enum { MW_LAYOUT_NDHWC, MW_LAYOUT_NCDHW };

typedef struct mw_pool3d_options {
  size_t size;
  int64_t window[3], strides[3]; /* d, h, w; each at least 1 */
  mw_padding padding;
  mw_layout layout;
} mw_pool3d_options;

/** `x` is float32 or float64. Padding has no value: it wins no maximum and counts in no average. A NaN wins a maximum,
 * and the gradient goes to the first greatest cell of each window. `options` must be given. */
mw_status mw_max_pool3d(const mw_tensor *x, const mw_pool3d_options *options, mw_tensor **out);
mw_status mw_avg_pool3d(const mw_tensor *x, const mw_pool3d_options *options, mw_tensor **out);

MW_END_API

#endif
