#include "ops/cloud.h"

#include "cpu/kernel.h"

enum { CHUNK_ITEMS = 128 };

/* Inlining everything gives the search for a single neighbour a form of its own. */
__attribute__((flatten)) static void write_items(const void *context, mw_chunk chunk) {
  const mw_cloud_plan plan = *(const mw_cloud_plan *)context;
  for (int64_t item = chunk.begin; item < chunk.end; item++)
    mw_cloud_write(&plan, plan.task, item);
}

mw_status MW_CPU_KERNEL(cloud)(const mw_cloud_plan *plan) {
  return mw_parallel_for(plan->items, CHUNK_ITEMS, 0, write_items, plan);
}
