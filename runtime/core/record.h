/* The gradient graph. A result owns its node; a node owns its inputs' nodes and its saved values, never its result. */
#ifndef MW_CORE_RECORD_H
#define MW_CORE_RECORD_H

#include "core/tensor.h"

/* A borrowed list, in which entries may be NULL. MW_TENSORS(a, b) makes one. */
typedef struct mw_tensors {
  const mw_tensor *const *at;
  int64_t count;
} mw_tensors;

#define MW_TENSORS(...)                                                                                                \
  ((mw_tensors){(const mw_tensor *[]){__VA_ARGS__}, MW_LENGTH(((const mw_tensor *[]){__VA_ARGS__}))})

/* What a node knows of one input or result. */
typedef struct mw_port {
  mw_shape shape;
  mw_dtype dtype;
  mw_device device;
  struct mw_node *node; /* inputs only: NULL if it is not tracked */
  int64_t node_output;
  bool stale; /* it had been changed in place since it was computed */
} mw_port;

/* One call of an op's `backward`, which runs with recording off. */
typedef struct mw_backward {
  const void *state;
  mw_tensor *const *saved;
  const mw_port *inputs;
  int64_t input_count, output_count;
  mw_tensor *const *upstream; /* one for each result, of its shape and type but with any strides */
  const bool *wanted;         /* one for each input */

  /* To fill where wanted; NULL counts as zeros. The walk undoes broadcasting and converts to the input's type. */
  mw_tensor **grads;
} mw_backward;

typedef struct mw_op {
  const char *name;
  mw_status (*backward)(const mw_backward *step);
  bool is_view; /* its result shares the first input's storage */

  /* For an op that writes in place: gives an older view of its result a history again. */
  mw_status (*renew_view)(mw_tensor *view);
} mw_op;

/* One call of an op, as mw_record takes it. `saved` may hold results; `state` is copied. */
typedef struct mw_call {
  mw_tensors inputs, outputs, saved;
  const void *state;
  size_t state_bytes;
} mw_call;

#define MW_STATE(value) .state = &(value), .state_bytes = sizeof(value)

/* Whether an op on these inputs would be recorded: for ops that must compute something extra to save. */
bool mw_would_record(mw_tensors inputs);

/* Attaches a node to the real and complex results of `call` if it would be recorded:
 *
 *     MW_TRY(mw_record(&op, &(mw_call){MW_TENSORS(a, b), MW_TENSORS(result), MW_TENSORS(a), MW_STATE(options)}));
 */
mw_status mw_record(const mw_op *op, const mw_call *call);

/* The same, whether or not recording is on. */
mw_status mw_attach(const mw_op *op, const mw_call *call);

/* Brings `tensor->node` up to date after a recorded write to its base. mw_record does so for its inputs. */
mw_status mw_renew(const mw_tensor *tensor);

/* A value that depends on tracked ones through a step without a record has a gap, so that asking for its gradient is an
 * error and not 0. Gaps hold no memory, unlike nodes: a loop may pile gradients into a momentum for ever. */
mw_node_range mw_gap_of(const mw_tensor *tensor);

/* While recording, gives `outputs` the gaps of `inputs`. mw_record does so for its call. */
void mw_pass_on_gaps(mw_tensors inputs, mw_tensors outputs);

/* While recording, notes that `result` came from `source`, which may be NULL, in a way that is not recorded. */
void mw_add_gap(mw_tensor *result, const mw_tensor *source);

typedef struct mw_node {
  _Atomic int64_t references;
  const mw_op *op;         /* NULL for a marked tensor */
  mw_node_range ancestors; /* `last` is its own number */
  int64_t input_count, output_count, saved_count;
  mw_port *inputs, *outputs;
  mw_tensor **saved;
  int64_t *saved_versions;
  void *state;
  struct mw_node *next_to_free;
} mw_node;

void mw_node_release(mw_node *node);

#endif
