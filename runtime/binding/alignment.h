/* The steps of image registration that are fused. Everything is float32 on one grid S of d = 2 or 3 axes. An image is
 * [S..., c]. A displacement is [d, S..., 1], in voxels: one plane for each axis of S, in that order. */
#ifndef MW_BINDING_ALIGNMENT_H
#define MW_BINDING_ALIGNMENT_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** The sum of weight * cov^2 / ((var fixed + floor) (var warped + floor)) over the voxels of two images [S..., 1]. The
 * moments are weighted too, over `window` [d] voxels. `fixed_means` [3, S..., 1] is mw_box_filter of `weight`, and of
 * that times `fixed` and times its square. Only `warped` has a gradient. */
mw_status mw_local_correlation(const mw_tensor *fixed, const mw_tensor *fixed_means, const mw_tensor *warped,
                               const mw_tensor *weight, const int64_t *window, double floor, mw_tensor **out);

/** The force of minus that sum: half its gradient for a displacement of `warped`, less half that for one of `fixed`. */
mw_status mw_correlation_force(const mw_tensor *fixed, const mw_tensor *fixed_means, const mw_tensor *warped,
                               const mw_tensor *weight, const int64_t *window, double floor, mw_tensor **out);

/** The force of the sum of weight * (warped - fixed)^2, for planes [c, S..., 1] and one `weight` [S..., 1]. */
mw_status mw_difference_force(const mw_tensor *fixed, const mw_tensor *warped, const mw_tensor *weight,
                              mw_tensor **out);

/** The points [S..., d] for mw_resample: matrix (x + displacement(x)), with `matrix` [d, d + 1]. */
mw_status mw_displaced_points(const mw_tensor *displacement, const mw_tensor *matrix, mw_tensor **out);

/** The gradient of a loss for a displacement of the image `warped`, from its gradient `upstream` for the values. */
mw_status mw_displacement_gradient(const mw_tensor *warped, const mw_tensor *upstream, mw_tensor **out);

/** The displacement that first moves by `matrix` [d, d] times `step`, which must stay within about a voxel, and then by
 * `displacement`. */
mw_status mw_displacement_compose(const mw_tensor *displacement, const mw_tensor *step, const mw_tensor *matrix,
                                  mw_tensor **out);

MW_END_API

#endif
