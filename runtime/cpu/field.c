#include "ops/field.h"

#include "cpu/kernel.h"

enum { CHUNK_POINTS = 1024 };

/* Inlining everything lets each task drop the parts of a sample that it does not use. */
__attribute__((flatten)) static void write_rows(const void *context, mw_chunk chunk) {
  const mw_field_plan plan = *(const mw_field_plan *)context;
  for (int64_t row = chunk.begin; row < chunk.end; row++)
    mw_field_write(&plan, plan.task, row);
}

mw_status MW_CPU_KERNEL(field)(const mw_field_plan *plan) {
  return mw_parallel_for(plan->count, CHUNK_POINTS, 0, write_rows, plan);
}
