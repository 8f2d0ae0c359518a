/* The element-wise loop, and the integer and complex forms of the functions. */
#include "cpu/elementwise.h"

typedef struct mapping {
  const mw_elementwise_plan *plan;
  mw_block_fn *compute;
} mapping;

static void map_chunk(const void *context, mw_chunk chunk) {
  static const mw_block unused;
  const mapping *job = context;
  const mw_elementwise_plan *plan = job->plan;
  mw_block rooms[MW_IN_COUNT], result_room;
  const void *in[MW_IN_COUNT] = {&unused, &unused, &unused, &unused, &unused};
  for (int64_t at = chunk.begin; at < chunk.end; at += MW_BLOCK) {
    int64_t count = mw_min(MW_BLOCK, chunk.end - at);
    for (int i = 0; i < MW_IN_COUNT; i++) {
      const mw_operand *operand = &plan->in[i];
      bool is_constant = operand->rank == 1 && operand->stride[0] == 0;
      if (operand->data && (at == chunk.begin || !is_constant))
        in[i] = mw_read_block(operand, at, count, plan->compute, &rooms[i]);
    }
    void *out = mw_block_target(&plan->out, at, count, plan->compute, &result_room);
    job->compute(plan, in, out, count);
    mw_write_block(&plan->out, at, count, plan->compute, out);
  }
}

mw_status mw_map_blocks(const mw_elementwise_plan *plan, mw_block_fn *compute) {
  return mw_parallel_for(plan->count, MW_GRAIN, 0, map_chunk, &(mapping){plan, compute});
}

/* One case of a switch over the functions, for the `element` type of the enclosing function. */
#define SCALAR_CASE(name, value)                                                                                       \
  case MW_FN_##name:                                                                                                   \
    for (int64_t i = 0; i < count; i++) {                                                                              \
      __attribute__((unused)) element a = first[i], b = second[i], c = third[i];                                       \
      ((element *)out)[i] = value;                                                                                     \
    }                                                                                                                  \
    break;

static void signed_block(const mw_elementwise_plan *plan, const void *const in[MW_IN_COUNT], void *out, int64_t count) {
  typedef int64_t element;
  const element *first = in[MW_IN_A], *second = in[MW_IN_B], *third = in[MW_IN_C];
  switch (plan->function) {
#define MW_INTEGER_FORM(name, value) SCALAR_CASE(name, (element)(value))
#define MW_TEST(name, arity, test) SCALAR_CASE(name, (test))
#include "ops/elementwise.def"
  }
}

static void unsigned_block(const mw_elementwise_plan *plan, const void *const in[MW_IN_COUNT], void *out,
                           int64_t count) {
  typedef uint64_t element;
  const element *first = in[MW_IN_A], *second = in[MW_IN_B], *third = in[MW_IN_C];
  switch (plan->function) {
#define MW_INTEGER_FORM(name, value) SCALAR_CASE(name, (element)(value))
#define MW_TEST(name, arity, test) SCALAR_CASE(name, (test))
#include "ops/elementwise.def"
  }
}

static void complex_block(const mw_elementwise_plan *plan, const void *const in[MW_IN_COUNT], void *out,
                          int64_t count) {
  typedef mw_complex element;
  const element *first = in[MW_IN_A], *second = in[MW_IN_B], *third = in[MW_IN_C];
  switch (plan->function) {
#define MW_COMPLEX_FORM(name, stays_complex, value) SCALAR_CASE(name, (value))
#include "ops/elementwise.def"
  }
}

mw_status MW_CPU_KERNEL(elementwise_integer)(const mw_elementwise_plan *plan) {
  return mw_map_blocks(plan, plan->compute == MW_INT64 ? signed_block : unsigned_block);
}

mw_status MW_CPU_KERNEL(elementwise_complex)(const mw_elementwise_plan *plan) {
  return mw_map_blocks(plan, complex_block);
}
