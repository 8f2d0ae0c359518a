/* Thin-plate splines in 2-D and 3-D, and the rotations that a warp carries along. */
#ifndef MOONWARP_SPLINE_H
#define MOONWARP_SPLINE_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** f(p) = translation + p linear + sum over i of k(|p - centres[i]|) weights[i], where k(r) is 4 r^2 ln r in 2-D and
 * -r in 3-D. The shapes are [m, d], [d], [d, d] and [m, d]. */
typedef struct mw_spline {
  const mw_tensor *centres, *translation, *linear, *weights;
} mw_spline;

/** out[i] [n, d] receives splines[i] at points[i] [n, d], in the type of the points. Sizes may differ along the batch.
 * The work is in float64 if the points or any part of the spline are. */
mw_status mw_spline_apply(const mw_spline *splines, const mw_tensor *const *points, int64_t count, mw_tensor **out);

/** [n, d, d], where [k][g][a] is the derivative of coordinate g by coordinate a at points[k]. It has no gradient. */
mw_status mw_spline_jacobian(const mw_spline *spline, const mw_tensor *points, mw_tensor **out);

/** [n, m]: k(|a[i] - b[j]|) for a [n, d] and b [m, d]. It has no gradient. */
mw_status mw_spline_kernel(const mw_tensor *a, const mw_tensor *b, mw_tensor **out);

typedef int32_t mw_rotation_method;
enum {
  MW_ROTATION_CROSS,  /* keeps the direction of the last column */
  MW_ROTATION_NEAREST /* in the Frobenius norm */
};

/** A rotation, never a reflection, for each of `matrices` [..., d, d] with d = 2 or 3. It has no gradient. */
mw_status mw_make_rotations(const mw_tensor *matrices, mw_rotation_method method, mw_tensor **out);

MW_END_API

#endif
