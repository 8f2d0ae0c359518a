/* Views: other ways to see the same storage. Negative axes and indices count from the end. */
#ifndef MOONWARP_VIEW_H
#define MOONWARP_VIEW_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** One size may be -1. Copies if `tensor` is not row-major. */
mw_status mw_reshape(const mw_tensor *tensor, const mw_shape *shape, mw_tensor **out);

/** Axis i of the result is axis axes[i] of `tensor`. */
mw_status mw_transpose(const mw_tensor *tensor, const int64_t *axes, int32_t count, mw_tensor **out);

mw_status mw_broadcast_to(const mw_tensor *tensor, const mw_shape *shape, mw_tensor **out);

/** Entry `index` along `axis`, which the result lacks. */
mw_status mw_select(const mw_tensor *tensor, int64_t axis, int64_t index, mw_tensor **out);

/** start:stop:step along `axis`, cut to its size as in NumPy. Pass INT64_MIN or INT64_MAX for an open end. */
mw_status mw_slice(const mw_tensor *tensor, int64_t axis, int64_t start, int64_t stop, int64_t step, mw_tensor **out);

/** The diagonal of the last two axes, as the last axis. */
mw_status mw_diagonal(const mw_tensor *tensor, mw_tensor **out);

MW_END_API

#endif
