/* Tensors between ranks. They travel as bytes through host memory, so any MPI will do for any type and device. */
#include "cluster/job.h"
#include "core/check.h"
#include "moonwarp/cluster.h"

static const char *const combinations[] = {
    [MW_SUM] = "add", [MW_PROD] = "mul", [MW_MIN] = "minimum", [MW_MAX] = "maximum"};

/* A row-major, untracked copy on the host, and what the others need to know to receive it. */
static mw_status stage(const char *op, const mw_tensor *tensor, mw_intent *intent, mw_tensor **staged) {
  MW_TRY(mw_check_inputs(op, MW_TENSORS(tensor)));
  intent->dtype = tensor->dtype;
  intent->is_on_card = tensor->device != MW_CPU;
  intent->shape = tensor->shape;
  MW_TRY(mw_empty(&tensor->shape, tensor->dtype, MW_CPU, staged));
  return mw_to_host(tensor, (*staged)->data);
}

/* Moves a received tensor to the card of this rank's own argument, or else to "cuda", if it was sent from a card. */
static mw_status deliver(const mw_tensor *received, const mw_intent *sent, const mw_tensor *own, mw_tensor **out) {
  mw_device device = sent->is_on_card && own ? own->device : MW_CPU;
  if (sent->is_on_card && device == MW_CPU)
    MW_TRY(mw_device_parse("cuda", &device));
  return mw_to(received, device, out);
}

static mw_status check_root(const char *op, int32_t root, int32_t *rank) {
  int32_t size;
  MW_TRY(mw_cluster_join(rank, &size));
  if (root < 0 || root >= size)
    return mw_fail(MW_ERR_ARGUMENT, "%s: the root must be a rank from 0 to %d, got %d", op, size - 1, root);
  return MW_OK;
}

static mw_status make_room(const mw_intent *sent, mw_tensor **room) {
  return mw_empty(&sent->shape, sent->dtype, MW_CPU, room);
}

/* `*tensor` is the root's, and NULL or of its shape elsewhere. */
static mw_status spread(const mw_meeting *meeting, int32_t root, mw_tensor **tensor) {
  if (!*tensor)
    MW_TRY(make_room(&meeting->intents[root], tensor));
  return meeting->transport ? meeting->transport->broadcast((*tensor)->data, mw_bytes(*tensor), root) : MW_OK;
}

static mw_status receive(const mw_meeting *meeting, int32_t from, mw_tensor **tensor) {
  MW_TRY(make_room(&meeting->intents[from], tensor));
  return meeting->transport->receive((*tensor)->data, mw_bytes(*tensor), from);
}

mw_status mw_cluster_barrier(void) {
  mw_meeting meeting;
  return mw_meet(&(mw_intent){.call = MW_CALL_BARRIER}, &meeting);
}

mw_status mw_cluster_broadcast(const mw_tensor *tensor, int32_t root, mw_tensor **out) {
  MW_REQUIRE(out);
  int32_t rank;
  MW_TRY(check_root("cluster.broadcast", root, &rank));
  mw_intent intent = {.call = MW_CALL_BROADCAST, .argument = root};
  MW_OWNED mw_tensor *staged = NULL;
  if (rank == root)
    MW_TRY(stage("cluster.broadcast", tensor, &intent, &staged));
  mw_meeting meeting;
  MW_TRY(mw_meet(&intent, &meeting));
  MW_TRY(mw_end_meeting(spread(&meeting, root, &staged)));
  return mw_end_meeting(deliver(staged, &meeting.intents[root], tensor, out));
}

static mw_status check_alike(const mw_meeting *meeting) {
  const mw_intent *first = &meeting->intents[0];
  for (int32_t rank = 1; rank < meeting->size; rank++) {
    const mw_intent *other = &meeting->intents[rank];
    if (other->dtype != first->dtype || !mw_same_shape(&other->shape, &first->shape))
      return mw_fail(MW_ERR_SHAPE, "cluster.all_reduce: rank 0 has %s %s and rank %d has %s %s; they must be alike",
                     mw_dtype_name(first->dtype), mw_shape_text(&first->shape).text, rank, mw_dtype_name(other->dtype),
                     mw_shape_text(&other->shape).text);
  }
  return MW_OK;
}

/* A binary tree by rank, whose result every rank gets. MPI's own reduction picks its order by length and topology. */
static mw_status combine(const mw_meeting *meeting, int32_t function, mw_tensor **partial) {
  for (int64_t step = 1; step < meeting->size; step *= 2) {
    if (meeting->rank & step) {
      MW_TRY(meeting->transport->send((*partial)->data, mw_bytes(*partial), (int32_t)(meeting->rank - step)));
      break;
    }
    if (meeting->rank + step >= meeting->size)
      continue;
    MW_OWNED mw_tensor *mine = mw_take(partial);
    MW_OWNED mw_tensor *theirs = NULL;
    MW_TRY(receive(meeting, (int32_t)(meeting->rank + step), &theirs));
    MW_TRY(mw_elementwise(function, mine, theirs, NULL, partial));
  }
  return spread(meeting, 0, partial);
}

mw_status mw_cluster_all_reduce(const mw_tensor *tensor, mw_reduction reduction, mw_tensor **out) {
  MW_REQUIRE(out);
  if (reduction < 0 || reduction >= MW_LENGTH(combinations) || !combinations[reduction])
    return mw_fail(MW_ERR_ARGUMENT, "cluster.all_reduce: the reduction must be MW_SUM, MW_PROD, MW_MIN or MW_MAX");
  int32_t function;
  MW_TRY(mw_elementwise_find(combinations[reduction], &function));
  mw_intent intent = {.call = MW_CALL_ALL_REDUCE, .argument = reduction};
  MW_OWNED mw_tensor *staged = NULL;
  MW_TRY(stage("cluster.all_reduce", tensor, &intent, &staged));
  if (mw_is_complex(tensor->dtype) && (reduction == MW_MIN || reduction == MW_MAX))
    return mw_fail(MW_ERR_TYPE, "cluster.all_reduce: complex numbers have no %s", combinations[reduction]);
  mw_meeting meeting;
  MW_TRY(mw_meet(&intent, &meeting));
  MW_TRY(check_alike(&meeting));
  MW_TRY(mw_end_meeting(combine(&meeting, function, &staged)));
  return mw_end_meeting(deliver(staged, &intent, tensor, out));
}

static mw_status collect(const mw_meeting *meeting, int32_t root, const mw_tensor *staged, const mw_tensor *own,
                         mw_tensor **pieces) {
  if (root != MW_EVERY_RANK && root != meeting->rank)
    return meeting->transport->send(staged->data, mw_bytes(staged), root);
  for (int32_t from = 0; from < meeting->size; from++) {
    MW_OWNED mw_tensor *piece = from == meeting->rank ? mw_retain(staged) : NULL;
    if (root == MW_EVERY_RANK)
      MW_TRY(spread(meeting, from, &piece));
    else if (!piece)
      MW_TRY(receive(meeting, from, &piece));
    MW_TRY(deliver(piece, &meeting->intents[from], own, &pieces[from]));
  }
  return MW_OK;
}

mw_status mw_cluster_gather(const mw_tensor *tensor, int32_t root, mw_tensor **out) {
  MW_REQUIRE(out);
  int32_t rank;
  if (root != MW_EVERY_RANK)
    MW_TRY(check_root("cluster.gather", root, &rank));
  mw_intent intent = {.call = MW_CALL_GATHER, .argument = root};
  MW_OWNED mw_tensor *staged = NULL;
  MW_TRY(stage("cluster.gather", tensor, &intent, &staged));
  mw_meeting meeting;
  MW_TRY(mw_meet(&intent, &meeting));

  for (int32_t from = 0; from < meeting.size; from++)
    out[from] = NULL;
  mw_status status = mw_end_meeting(collect(&meeting, root, staged, tensor, out));
  for (int32_t from = 0; status != MW_OK && from < meeting.size; from++)
    mw_drop(&out[from]);
  return status;
}
