/* The steps of a registration of point clouds. Points are rows of d = 2 or 3 numbers. Nothing here has a gradient. */
#ifndef MW_BINDING_CLOUD_H
#define MW_BINDING_CLOUD_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** A k-d tree: `records` [n, 4] holds x, y, z and the row of each point, with neighbours close together, and `boxes`
 * the bounds of the nodes. */
typedef struct mw_tree {
  const mw_tensor *records, *boxes;
} mw_tree;

/** out[0] and out[1] get the records and boxes of finite `points` [n, d], on their device. The host does the work. */
mw_status mw_tree_build(const mw_tensor *points, mw_tensor **out);

/** The `k` nearest points within `radius` of each of `queries` [q, d], nearest first. out[0] [q, k] gets their rows and
 * out[1] their distances; a place that stays empty holds -1 and infinity. */
mw_status mw_tree_nearest(const mw_tree *tree, const mw_tensor *queries, int64_t k, double radius, mw_tensor **out);

/** Unit vectors [n, 54] that describe the surface within `radius` of each point of a 3-D tree, whatever its pose.
 * `normals` [n, 3] may point to either side. Both are in the order of the points that the tree was built from. */
mw_status mw_cloud_features(const mw_tree *tree, const mw_tensor *normals, double radius, mw_tensor **out);

/** RANSAC. A row of `matches` [n, 12] is a moving point, its normal, a fixed point and its normal. Row i of the result
 * [seeds, 13] is the best rigid pose [3, 4] found through match i, and how many matches it meets.
 * `tolerance` is how far a true match may be off. */
mw_status mw_cloud_propose(const mw_tensor *matches, int64_t seeds, double tolerance, mw_tensor **out);

/** The terms of a step of ICP, for each of `poses` [b, d + 1, d + 1]. A row of `surfels` [n, 2 d + 2] is a point, its
 * normal u, a slack s and a weight. With r the way from the posed point to the nearest in the tree, M = u u' + s I and
 * e = r' M r, a row of the result [b, n, d d + d + 2] is w (M, M r, e, 1). Here w is the weight, times the
 * partner's in `weights` [m], times a factor that falls to 0 at `radius`, over 1 + e / softness[b]. */
mw_status mw_cloud_pair(const mw_tree *tree, const mw_tensor *weights, const mw_tensor *surfels, const mw_tensor *poses,
                        const mw_tensor *softness, double radius, mw_tensor **out);

/** For each of `queries` [b, d, n], the sum over `sources` [b, d, m] of weights [b, 1, m] times
 * exp(-|r|^2 / 2 variances[b]), where r leads from query to source. With `moments` the result [b, d + 2, n] also has
 * the sums of that times r and times |r|^2; else it is [b, 1, n]. Points and weights broadcast along b. The work is in
 * float32, terms below 2^-20 are left out, and it is fastest when neighbours are close together in the arrays. */
mw_status mw_gauss_sum(const mw_tensor *queries, const mw_tensor *sources, const mw_tensor *weights,
                       const mw_tensor *variances, bool moments, mw_tensor **out);

MW_END_API

#endif
