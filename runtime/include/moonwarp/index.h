/* Picking, placing, joining and sorting parts of tensors. Negative axes and indices count from the end. */
#ifndef MOONWARP_INDEX_H
#define MOONWARP_INDEX_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** Joins tensors along an axis that they have, in their common type. */
mw_status mw_concatenate(const mw_tensor *const *tensors, int64_t count, int64_t axis, mw_tensor **out);

/** The entries `indices` of `axis`, whose place the axes of `indices` take in the result. */
mw_status mw_gather(const mw_tensor *tensor, const mw_tensor *indices, int64_t axis, mw_tensor **out);

/** One element for each index: out[i, j, k] = tensor[i, indices[i, j, k], k] for axis 1. The other axes broadcast. */
mw_status mw_gather_along(const mw_tensor *tensor, const mw_tensor *indices, int64_t axis, mw_tensor **out);

/** These two write `values`, broadcast and converted, where the two above would read. Of equal indices the last one
 * wins; with `accumulate`, all are added in order. */
mw_status mw_put(mw_tensor *target, const mw_tensor *indices, const mw_tensor *values, int64_t axis, bool accumulate);
mw_status mw_put_along(mw_tensor *target, const mw_tensor *indices, const mw_tensor *values, int64_t axis,
                       bool accumulate);

/** The coordinates of the elements that are not 0, in row-major order: int64 [n, rank]. */
mw_status mw_nonzero(const mw_tensor *tensor, mw_tensor **out);

/** Stable, with NaN last in either direction. */
mw_status mw_sort(const mw_tensor *tensor, int64_t axis, bool descending, mw_tensor **out);
mw_status mw_argsort(const mw_tensor *tensor, int64_t axis, bool descending, mw_tensor **out);

MW_END_API

#endif
