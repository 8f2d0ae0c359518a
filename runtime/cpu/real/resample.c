#include "cpu/simd.h"
#include "ops/taps.h"

enum { GRAIN = 1024 };

static void sample_points(const void *context, mw_chunk chunk) {
  const mw_resample_plan *plan = context;
  for (int64_t i = chunk.begin; i < chunk.end; i++) {
    int64_t item = i / plan->count;
    const mw_real *data = (const mw_real *)plan->data + item * plan->grid.elements;
    mw_sample_point(plan, item, i % plan->count, data, (mw_real *)plan->out + i * plan->grid.channels);
  }
}

mw_status MW_CPU_KERNEL(resample)(const mw_resample_plan *plan) {
  return mw_parallel_for(plan->batch * plan->count, GRAIN, 0, sample_points, plan);
}

static void point_gradients(const void *context, mw_chunk chunk) {
  const mw_resample_plan *plan = context;
  for (int64_t i = chunk.begin; i < chunk.end; i++) {
    int64_t item = i / plan->count;
    const mw_real *data = (const mw_real *)plan->data + item * plan->grid.elements;
    const mw_real *upstream = (const mw_real *)plan->upstream + i * plan->grid.channels;
    mw_point_gradient(plan, item, i % plan->count, data, upstream, (mw_real *)plan->grad_points + i * plan->grid.rank);
  }
}

static void data_gradients(const void *context, mw_chunk chunk) {
  const mw_resample_plan *plan = context;
  const mw_grid *grid = &plan->grid;
  mw_real *out = (mw_real *)plan->grad_data + chunk.begin * grid->elements;
  memset(out, 0, grid->elements * sizeof *out);
  for (int64_t point = 0; point < plan->count; point++) {
    const mw_real *upstream = (const mw_real *)plan->upstream + (chunk.begin * plan->count + point) * grid->channels;
    mw_taps taps[MW_MAX_AXES];
    mw_corner corner;
    bool more = mw_find_taps(plan, chunk.begin, point, taps) && mw_first_corner(grid, taps, &corner);
    for (; more; more = mw_next_corner(grid, taps, &corner))
      for (int64_t c = 0; c < grid->channels; c++)
        out[corner.offset + c] += (mw_real)corner.weight * upstream[c];
  }
}

mw_status MW_CPU_KERNEL(resample_grad)(const mw_resample_plan *plan) {
  if (plan->grad_points)
    MW_TRY(mw_parallel_for(plan->batch * plan->count, GRAIN, 0, point_gradients, plan));
  return plan->grad_data ? mw_parallel_for(plan->batch, 1, 0, data_gradients, plan) : MW_OK;
}
