#include "ops/field.h"

#include "cpu/kernel.h"

enum { CHUNK_POINTS = 1024 };

MW_INLINE void write_task(const mw_field_plan *plan, mw_chunk chunk) {
  for (int64_t row = chunk.begin; row < chunk.end; row++)
    mw_field_write(plan, plan->task, row);
}

/* With everything inlined, each task drops the parts of a sample that it does not use. The two branches look alike, but
 * the first is compiled for the usual field alone, which is nearly twice as fast. */
__attribute__((flatten)) static void write_rows(const void *context, mw_chunk chunk) {
  mw_field_plan plan = *(const mw_field_plan *)context;
  if (plan.dimension == 3 && !plan.wide_vectors) {
    plan.dimension = 3;
    plan.wide_vectors = false;
    write_task(&plan, chunk);
  } else {
    write_task(context, chunk);
  }
}

mw_status MW_CPU_KERNEL(field)(const mw_field_plan *plan) {
  return mw_parallel_for(plan->count, CHUNK_POINTS, 0, write_rows, plan);
}
