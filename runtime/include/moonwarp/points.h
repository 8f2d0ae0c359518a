/* Point clouds. */
#ifndef MOONWARP_POINTS_H
#define MOONWARP_POINTS_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** One point for each occupied cell floor(p / voxel_size) of `points` [n, 2 or 3], on the CPU. Cells are ordered with
 * the first axis fastest. out[0] gets their means [m, d] and out[1] their summed weights [m]. `weights` [n] may be
 * NULL, which counts as ones; a point of weight 0 is left out. No gradient is recorded. */
mw_status mw_points_downsample(const mw_tensor *points, const mw_tensor *weights, double voxel_size, mw_tensor *out[2]);

MW_END_API

#endif
