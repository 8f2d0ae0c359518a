/* Work on clouds that is done point by point: the plan, and the maths of one point. Valid as C and as C++.
 * binding/cloud.h says what each task gives. */
#ifndef MW_OPS_CLOUD_H
#define MW_OPS_CLOUD_H

#include "ops/rotation.h"
#include "ops/tree.h"

typedef enum mw_cloud_task { MW_CLOUD_NEAREST, MW_CLOUD_FEATURES, MW_CLOUD_PROPOSE, MW_CLOUD_PAIR } mw_cloud_task;

/* All arrays are dense. */
typedef struct mw_cloud_plan {
  mw_cloud_task task;
  int dimension;
  int64_t items; /* rows of `out` */
  int64_t input_rows, k;
  double radius;
  mw_tree_view tree;
  const double *input; /* the queries, normals, matches or surfels */
  const double *weights, *poses, *softness;
  double *out;
  int64_t *rows;
} mw_cloud_plan;

MW_SHARED void mw_cloud_nearest_row(const mw_cloud_plan *plan, int64_t item) {
  const double *given = plan->input + item * plan->dimension;
  double query[3] = {given[0], given[1], plan->dimension == 3 ? given[2] : 0}, *distances = plan->out + item * plan->k;
  int64_t *rows = plan->rows + item * plan->k;
  double bound = plan->radius * plan->radius * (1 + 0x1p-50) + 0x1p-1000; /* the radius itself is within */
  int64_t count = mw_tree_search(&plan->tree, query, plan->k, bound, rows, distances);
  for (int64_t i = 0; i < plan->k; i++) {
    rows[i] = i < count ? (int64_t)plan->tree.records[rows[i]].row : -1;
    distances[i] = i < count ? sqrt(distances[i]) : INFINITY;
  }
}

/* A feature is a histogram of three angles between a point and its neighbours, in each of three shells. */
enum { MW_SHELLS = 3, MW_ANGLES = 3, MW_BINS = 6, MW_FEATURE_LENGTH = MW_SHELLS * MW_ANGLES * MW_BINS };

/* Shares one vote between the two bins round `sine`. Small angles are the common ones, so their bins are narrower. */
MW_SHARED void mw_vote(double *bins, double sine) {
  double place = (1 + 1.499 * sine / (0.5 + fabs(sine))) * (MW_BINS - 1) / 2;
  int below = place > 0 && place < MW_BINS - 1 ? (int)place : 0;
  bins[below] += below + 1 - place;
  bins[below + 1] += place - below;
}

/* Adds one neighbour to `histogram`, and returns its height above the point's plane. */
MW_SHARED double mw_count_neighbour(const mw_cloud_plan *plan, const mw_tree_record *point, const mw_tree_record *other,
                                    double distance, double *histogram) {
  const double *normal = plan->input + 3 * (int64_t)point->row, *facing = plan->input + 3 * (int64_t)other->row;
  double way[3], across[3], inverse = 1 / distance;
  for (int axis = 0; axis < 3; axis++)
    way[axis] = (other->at[axis] - point->at[axis]) * inverse;
  mw_cross_product(normal, way, across);
  double side = mw_dot3(normal, facing) < 0 ? -1 : 1;
  double *shell =
      histogram + mw_min((int64_t)(MW_SHELLS * distance / plan->radius), MW_SHELLS - 1) * MW_ANGLES * MW_BINS;
  mw_vote(shell, mw_dot3(normal, way));
  mw_vote(shell + MW_BINS, side * mw_dot3(facing, way));
  mw_vote(shell + (ptrdiff_t)2 * MW_BINS, side * mw_dot3(facing, across));
  return mw_dot3(normal, way);
}

MW_SHARED void mw_cloud_feature_row(const mw_cloud_plan *plan, int64_t item) {
  const mw_tree_view *tree = &plan->tree;
  const mw_tree_record *point = &tree->records[item];
  const int64_t leaves = (int64_t)1 << tree->depth;
  double histogram[MW_FEATURE_LENGTH] = {0}, bound = plan->radius * plan->radius, height = 0, votes = 0;
  for (int64_t node = 1; node > 0;) {
    bool is_near = mw_squared_gap_to_box(point->at, &tree->boxes[node]) < bound;
    if (is_near && node < leaves) {
      node *= 2;
      continue;
    }
    int64_t end = is_near ? mw_tree_first(tree->count, tree->depth, node - leaves + 1) : 0;
    for (int64_t i = is_near ? mw_tree_first(tree->count, tree->depth, node - leaves) : 0; i < end; i++) {
      double square = mw_squared_gap(point->at, tree->records[i].at);
      if (square > 0 && square < bound) {
        height += mw_count_neighbour(plan, point, &tree->records[i], sqrt(square), histogram);
        votes += MW_ANGLES;
      }
    }
    while (node % 2 == 1) /* on to the next node to the right */
      node /= 2;
    node += node > 0;
  }

  /* Turning the normal to the convex side mirrors the first two angles. Roots make the dot product a fair likeness. */
  double *feature = plan->out + (int64_t)point->row * MW_FEATURE_LENGTH;
  for (int i = 0; i < MW_FEATURE_LENGTH; i++) {
    bool is_mirrored = height > 0 && i / MW_BINS % MW_ANGLES < 2;
    feature[i] = sqrt(histogram[is_mirrored ? i + MW_BINS - 1 - 2 * (i % MW_BINS) : i] / (votes > 0 ? votes : 1));
  }
}

typedef struct mw_oriented_point {
  double at[3], normal[3];
} mw_oriented_point;

typedef struct mw_point_match {
  mw_oriented_point moving, fixed;
} mw_point_match;

enum { MW_MOST_ALLIES = 128, MW_TRIANGLES = 32, MW_PROPOSAL_LENGTH = 13 };

/* Whether one rigid pose could meet both matches: they keep their distance, and their normals keep their angles. */
MW_SHARED bool mw_matches_agree(const mw_point_match *a, const mw_point_match *b, double tolerance) {
  const double most_change = 0.25; /* of a cosine */
  double from[3], to[3];
  for (int axis = 0; axis < 3; axis++) {
    from[axis] = b->moving.at[axis] - a->moving.at[axis];
    to[axis] = b->fixed.at[axis] - a->fixed.at[axis];
  }
  double before = mw_dot3(from, from), after = mw_dot3(to, to), least = tolerance * tolerance;
  if ((before - after) * (before - after) > 2 * least * (before + after) || before < 4 * least)
    return false;
  double allowed = most_change * sqrt(before);
  return fabs(fabs(mw_dot3(a->moving.normal, from)) - fabs(mw_dot3(a->fixed.normal, to))) < allowed &&
         fabs(fabs(mw_dot3(b->moving.normal, from)) - fabs(mw_dot3(b->fixed.normal, to))) < allowed &&
         fabs(fabs(mw_dot3(a->moving.normal, b->moving.normal)) - fabs(mw_dot3(a->fixed.normal, b->fixed.normal))) <
             most_change;
}

/* Three axes, as rows, and then the centre. False if the triangle has no area. */
MW_SHARED bool mw_triangle_frame(const double *a, const double *b, const double *c, double frame[4][3]) {
  for (int axis = 0; axis < 3; axis++) {
    frame[0][axis] = b[axis] - a[axis];
    frame[1][axis] = c[axis] - a[axis];
    frame[3][axis] = (a[axis] + b[axis] + c[axis]) / 3;
  }
  mw_cross_product(frame[0], frame[1], frame[2]);
  if (!mw_make_unit(frame[0], 3) || !mw_make_unit(frame[2], 3))
    return false;
  mw_cross_product(frame[2], frame[0], frame[1]);
  return true;
}

MW_SHARED bool mw_triangle_pose(const mw_point_match *a, const mw_point_match *b, const mw_point_match *c,
                                double pose[3][4]) {
  double from[4][3], to[4][3];
  if (!mw_triangle_frame(a->moving.at, b->moving.at, c->moving.at, from) ||
      !mw_triangle_frame(a->fixed.at, b->fixed.at, c->fixed.at, to))
    return false;
  for (int row = 0; row < 3; row++) {
    for (int column = 0; column < 3; column++)
      pose[row][column] = to[0][row] * from[0][column] + to[1][row] * from[1][column] + to[2][row] * from[2][column];
    pose[row][3] = to[3][row] - mw_dot3(pose[row], from[3]);
  }
  return true;
}

/* Triangles are drawn only among the matches that agree with the seed, so a few tries do even if 99% are wrong. */
MW_SHARED void mw_cloud_propose_row(const mw_cloud_plan *plan, int64_t item) {
  const mw_point_match *matches = (const mw_point_match *)plan->input, *seed = &matches[item];
  int32_t allies[MW_MOST_ALLIES];
  uint64_t count = 0, random = (uint64_t)item;
  for (int64_t i = 0; i < plan->input_rows && count < MW_MOST_ALLIES; i++)
    if (mw_matches_agree(seed, &matches[i], plan->radius))
      allies[count++] = (int32_t)i;

  double *best = plan->out + item * MW_PROPOSAL_LENGTH, pose[3][4];
  for (int i = 0; i < MW_PROPOSAL_LENGTH; i++)
    best[i] = i % 5 == 0;
  for (int tries = 0; tries < MW_TRIANGLES && count > 1; tries++) {
    random = random * 6364136223846793005U + 1442695040888963407U;
    const mw_point_match *b = &matches[allies[(random >> 48) * count >> 16]];
    const mw_point_match *c = &matches[allies[(random >> 32 & 0xFFFF) * count >> 16]];
    if (!mw_matches_agree(b, c, plan->radius) || !mw_triangle_pose(seed, b, c, pose))
      continue;
    int met = 1;
    for (uint64_t i = 0; i < count; i++) {
      const mw_point_match *ally = &matches[allies[i]];
      double posed[3];
      for (int row = 0; row < 3; row++)
        posed[row] = mw_dot3(pose[row], ally->moving.at) + pose[row][3];
      met += mw_squared_gap(posed, ally->fixed.at) < 4 * plan->radius * plan->radius;
    }
    if (met > best[12]) {
      for (int i = 0; i < 12; i++)
        best[i] = pose[i / 4][i % 4];
      best[12] = met;
    }
  }
}

MW_SHARED void mw_cloud_pair_row(const mw_cloud_plan *plan, int64_t d, int64_t item) {
  int64_t entry = item / plan->input_rows, found = 0;
  const double *surfel = plan->input + item % plan->input_rows * (2 * d + 2);
  const double *pose = plan->poses + entry * (d + 1) * (d + 1);
  double posed[3] = {0, 0, 0}, normal[3] = {0, 0, 0}, way[3] = {0, 0, 0};
  for (int64_t row = 0; row < d; row++) {
    posed[row] = pose[row * (d + 1) + d];
    for (int64_t column = 0; column < d; column++) {
      posed[row] += pose[row * (d + 1) + column] * surfel[column];
      normal[row] += pose[row * (d + 1) + column] * surfel[d + column];
    }
  }

  double bound = plan->radius * plan->radius, square = 0, *terms = plan->out + item * (d * d + d + 2);
  if (mw_tree_search(&plan->tree, posed, 1, bound, &found, &square) == 0) {
    for (int64_t i = 0; i < d * d + d + 2; i++)
      terms[i] = 0;
    return;
  }
  double inverse_length = 1 / sqrt(mw_dot3(normal, normal) + 0x1p-1000);
  for (int64_t axis = 0; axis < d; axis++) {
    way[axis] = plan->tree.records[found].at[axis] - posed[axis];
    normal[axis] *= inverse_length;
  }
  double height = mw_dot3(normal, way), slack = surfel[2 * d], error = height * height + slack * square;
  double trust = (1 - square / bound) * (1 - square / bound) / (1 + error / plan->softness[entry]);
  double weight = trust * surfel[2 * d + 1] * plan->weights[(int64_t)plan->tree.records[found].row];
  for (int64_t row = 0; row < d; row++) {
    for (int64_t column = 0; column < d; column++)
      terms[row * d + column] = weight * (normal[row] * normal[column] + (row == column ? slack : 0));
    terms[d * d + row] = weight * (normal[row] * height + slack * way[row]);
  }
  terms[d * d + d] = weight * error;
  terms[d * d + d + 1] = weight;
}

MW_SHARED void mw_cloud_write(const mw_cloud_plan *plan, mw_cloud_task task, int64_t item) {
  if (task == MW_CLOUD_NEAREST)
    mw_cloud_nearest_row(plan, item);
  else if (task == MW_CLOUD_FEATURES)
    mw_cloud_feature_row(plan, item);
  else if (task == MW_CLOUD_PROPOSE)
    mw_cloud_propose_row(plan, item);
  else if (plan->dimension == 2)
    mw_cloud_pair_row(plan, 2, item);
  else
    mw_cloud_pair_row(plan, 3, item);
}

#endif
