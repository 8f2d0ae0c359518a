/* Splitting a tensor's slices by id, and putting slices together by index. Any element type works. */
#ifndef MOONWARP_PARTITION_H
#define MOONWARP_PARTITION_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** `data` is [I..., tail...] and `ids` is [I...], with integers from 0 to `count` - 1. `parts[k]` receives the slices
 * whose id is k, in row-major order, as [how many, tail...]. The parts share one block of memory. */
mw_status mw_dynamic_partition(const mw_tensor *data, const mw_tensor *ids, int64_t count, mw_tensor **parts);

/** out[indices[m][i...]] = data[m][i...] for each m below `count`. The last to name a row wins it, and a row that
 * nobody names is 0. The result is [greatest index + 1, tail...]. */
mw_status mw_dynamic_stitch(const mw_tensor *const *indices, const mw_tensor *const *data, int64_t count,
                            mw_tensor **out);

MW_END_API

#endif
