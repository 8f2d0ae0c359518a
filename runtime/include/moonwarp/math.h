/* Element-wise functions, reductions and matrix products, with NumPy's broadcasting and type promotion. */
#ifndef MOONWARP_MATH_H
#define MOONWARP_MATH_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** Looks up an element-wise function by its Lua name, such as "add", "exp" or "where". Ids may change between
 * releases; names do not. */
mw_status mw_elementwise_find(const char *name, int32_t *function);

/** Inputs past the function's arity are ignored. */
mw_status mw_elementwise(int32_t function, const mw_tensor *a, const mw_tensor *b, const mw_tensor *c, mw_tensor **out);

typedef int32_t mw_reduction;
enum { MW_SUM, MW_PROD, MW_MEAN, MW_MIN, MW_MAX, MW_ARGMIN, MW_ARGMAX, MW_ANY, MW_ALL };

/** Reduces over `count` axes, or over all if `axes` is NULL. With `keep` they stay, with size 1. */
mw_status mw_reduce(mw_reduction reduction, const mw_tensor *tensor, const int64_t *axes, int32_t count, bool keep,
                    mw_tensor **out);

/** The running sum along `axis`, in the type that a sum has. */
mw_status mw_cumsum(const mw_tensor *tensor, int64_t axis, mw_tensor **out);

/** [..., m, k] times [..., k, n]; the leading axes broadcast. A vector is a row on the left, a column on the right. */
mw_status mw_matmul(const mw_tensor *a, const mw_tensor *b, mw_tensor **out);

MW_END_API

#endif
