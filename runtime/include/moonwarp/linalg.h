/* Dense linear algebra on float32 or float64 matrices. Leading axes are a batch, and broadcast.
 *
 * A matrix that is singular, indefinite or not finite gives MW_ERR_NUMERIC, and the message names its place. */
#ifndef MOONWARP_LINALG_H
#define MOONWARP_LINALG_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** The x with a x = b, for `a` [..., n, n] and `b` [..., n, k] or [n]. */
mw_status mw_solve(const mw_tensor *a, const mw_tensor *b, mw_tensor **out);

/** The shortest x that minimises |a x - b|, for `a` [..., m, n] and `b` [..., m, k] or [m]. Singular values up to
 * `cutoff` times the largest count as 0; a negative cutoff stands for rounding error. */
mw_status mw_lstsq(const mw_tensor *a, const mw_tensor *b, double cutoff, mw_tensor **out);

mw_status mw_inverse(const mw_tensor *a, mw_tensor **out);

/** Refuses no values: a matrix that is not finite gives NaN. */
mw_status mw_det(const mw_tensor *a, mw_tensor **out);

/** The lower triangular factor of the symmetric part of `a`. */
mw_status mw_cholesky(const mw_tensor *a, mw_tensor **out);

/** The rising eigenvalues [..., n] and the eigenvectors, as columns, of the symmetric part of `a`. */
mw_status mw_eigh(const mw_tensor *a, mw_tensor *out[2]);

/** u [..., m, k], falling s [..., k] and vt [..., k, n] with a = u diag(s) vt, where k = min(m, n). */
mw_status mw_svd(const mw_tensor *a, mw_tensor *out[3]);

/** [..., n, m]: the Euclidean distance, or its square, from each point of `a` [..., n, d] to each of `b` [..., m, d].
 */
mw_status mw_distances(const mw_tensor *a, const mw_tensor *b, bool squared, mw_tensor **out);

MW_END_API

#endif
