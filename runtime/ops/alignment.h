/* What each pass of image registration does at one voxel. Valid as C and as C++. Arrays are dense float32. */
#ifndef MW_OPS_ALIGNMENT_H
#define MW_OPS_ALIGNMENT_H

#include "core/base.h"

#include <math.h>

/* With F fixed, W warped and <.> the window's mean, the local correlation is c^2 / (vF vW), where c = <FW> - <F><W>.
 * Let p = weight c / (vF vW) and q = p c / vW. Its gradient for W is 2 (<p> F - <q> W + <q <W> - p <F>>). */
typedef enum mw_alignment_pass {
  MW_PASS_PRODUCTS,          /* F, W                                  -> W, WW, FW */
  MW_PASS_CORRELATION,       /* their means, <F> and <FF>, weight     -> weighted correlation, p, q, q<W> - p<F> */
  MW_PASS_CORRELATION_SLOPE, /* the last three's means, F, W, upstream -> the gradient for W */
  MW_PASS_POINTS,            /* displacement, matrix                  -> points, with their coordinates together */
  MW_PASS_GRADIENT,          /* warped, upstream                      -> displacement */
  MW_PASS_COMPOSE            /* displacement, step, scale             -> displacement */
} mw_alignment_pass;

typedef struct mw_alignment_plan {
  mw_alignment_pass pass;
  int d;
  int64_t size[3], count; /* z, y, x; z is 1 in 2-D */
  int64_t channels;
  float floor;
  const float *in[4];
  float *out;
} mw_alignment_plan;

/* A voxel: its number, its coordinates (z, y, x), and the steps to its neighbours, which are 0 at the edge. */
typedef struct mw_voxel {
  int64_t at;
  float place[3];
  int64_t below[3], above[3];
} mw_voxel;

MW_SHARED mw_voxel mw_voxel_at(const mw_alignment_plan *plan, int64_t z, int64_t y, int64_t x) {
  int64_t row = plan->size[2], slice = plan->size[1] * row;
  mw_voxel voxel = {z * slice + y * row + x,
                    {(float)z, (float)y, (float)x},
                    {z > 0 ? slice : 0, y > 0 ? row : 0, x > 0},
                    {z + 1 < plan->size[0] ? slice : 0, y + 1 < plan->size[1] ? row : 0, x + 1 < row}};
  return voxel;
}

MW_SHARED void mw_products_at(const mw_alignment_plan *plan, int64_t i) {
  float fixed = plan->in[0][i], warped = plan->in[1][i];
  plan->out[i] = warped;
  plan->out[plan->count + i] = warped * warped;
  plan->out[2 * plan->count + i] = fixed * warped;
}

MW_SHARED void mw_correlation_at(const mw_alignment_plan *plan, int64_t i) {
  int64_t n = plan->count;
  const float *means = plan->in[0], *fixed_means = plan->in[1];
  float warped = means[i], fixed = fixed_means[i], covariance = means[2 * n + i] - fixed * warped;
  float warped_variance = fabsf(means[n + i] - warped * warped) + plan->floor;
  float fixed_variance = fabsf(fixed_means[n + i] - fixed * fixed) + plan->floor;
  float ratio = covariance / warped_variance, p = plan->in[2][i] * ratio / fixed_variance, q = p * ratio;
  plan->out[i] = p * covariance;
  plan->out[n + i] = p;
  plan->out[2 * n + i] = q;
  plan->out[3 * n + i] = q * warped - p * fixed;
}

MW_SHARED void mw_correlation_slope_at(const mw_alignment_plan *plan, int64_t i) {
  const float *means = plan->in[0];
  float slope = means[i] * plan->in[1][i] - means[plan->count + i] * plan->in[2][i] + means[2 * plan->count + i];
  plan->out[i] = 2 * plan->in[3][0] * slope;
}

MW_SHARED void mw_point_at(const mw_alignment_plan *plan, int d, const mw_voxel *voxel) {
  float moved[3];
  for (int axis = 0; axis < d; axis++)
    moved[axis] = voxel->place[3 - d + axis] + plan->in[0][axis * plan->count + voxel->at];
  for (int row = 0; row < d; row++) {
    float sum = plan->in[1][row * (d + 1) + d];
    for (int axis = 0; axis < d; axis++)
      sum += plan->in[1][row * (d + 1) + axis] * moved[axis];
    plan->out[voxel->at * d + row] = sum;
  }
}

/* By central differences. */
MW_SHARED void mw_displacement_gradient_at(const mw_alignment_plan *plan, int d, int64_t channels,
                                           const mw_voxel *voxel) {
  const float *warped = plan->in[0] + voxel->at * channels, *upstream = plan->in[1] + voxel->at * channels;
  for (int axis = 0; axis < d; axis++) {
    int64_t below = voxel->below[3 - d + axis] * channels, above = voxel->above[3 - d + axis] * channels;
    float sum = 0;
    for (int64_t c = 0; c < channels; c++)
      sum += upstream[c] * (warped[c + above] - warped[c - below]);
    plan->out[axis * plan->count + voxel->at] = sum / 2;
  }
}

/* s + u(x + s). The step is short, so u is interpolated along each axis on its own, which needs no gather. */
MW_SHARED void mw_compose_at(const mw_alignment_plan *plan, int d, const mw_voxel *voxel) {
  float forward[3], backward[3];
  for (int axis = 0; axis < d; axis++) {
    float step = plan->in[2][0] * plan->in[1][axis * plan->count + voxel->at];
    forward[axis] = step > 0 ? step : 0;
    backward[axis] = forward[axis] - step;
  }
  for (int plane = 0; plane < d; plane++) {
    const float *u = plan->in[0] + plane * plan->count + voxel->at;
    float sum = u[0] + forward[plane] - backward[plane];
    for (int axis = 0; axis < d; axis++)
      sum += forward[axis] * (u[voxel->above[3 - d + axis]] - u[0]) +
             backward[axis] * (u[-voxel->below[3 - d + axis]] - u[0]);
    plan->out[plane * plan->count + voxel->at] = sum;
  }
}

/* Callers give `pass`, `d` and `channels` as constants where they can, so that the rest folds away. */
MW_SHARED void mw_align_at(const mw_alignment_plan *plan, mw_alignment_pass pass, int d, int64_t channels,
                           const mw_voxel *voxel) {
  switch (pass) {
  case MW_PASS_PRODUCTS:
    mw_products_at(plan, voxel->at);
    break;
  case MW_PASS_CORRELATION:
    mw_correlation_at(plan, voxel->at);
    break;
  case MW_PASS_CORRELATION_SLOPE:
    mw_correlation_slope_at(plan, voxel->at);
    break;
  case MW_PASS_POINTS:
    mw_point_at(plan, d, voxel);
    break;
  case MW_PASS_GRADIENT:
    mw_displacement_gradient_at(plan, d, channels, voxel);
    break;
  case MW_PASS_COMPOSE:
    mw_compose_at(plan, d, voxel);
  }
}

#endif
