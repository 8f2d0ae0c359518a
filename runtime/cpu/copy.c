#include "ops/copy.h"

#include "cpu/block.h"

#include <string.h>

static void copy_chunk(const void *context, mw_chunk chunk) {
  const mw_copy_plan *plan = context;
  const mw_operand *source = &plan->source, *target = &plan->target;
  if (source->dtype == target->dtype && mw_operand_is_dense(source) && mw_operand_is_dense(target)) {
    int64_t bytes = mw_element_bytes(source->dtype), offset = chunk.begin * bytes;
    memcpy((char *)target->data + offset, (char *)source->data + offset, (chunk.end - chunk.begin) * bytes);
    return;
  }
  mw_block room;
  for (int64_t at = chunk.begin; at < chunk.end; at += MW_BLOCK) {
    int64_t count = mw_min(MW_BLOCK, chunk.end - at);
    mw_write_block(target, at, count, source->dtype, mw_read_block(source, at, count, source->dtype, &room));
  }
}

mw_status MW_CPU_KERNEL(copy)(const mw_copy_plan *plan) {
  return mw_parallel_for(plan->count, MW_GRAIN, 0, copy_chunk, plan);
}
