/* Reductions of [outer, length, inner]. Long ones are cut into segments of a fixed size, whose results are then folded
 * in order, so the threads do not change the answer. */
#include "ops/reduce.h"

#include "cpu/block.h"

#include <string.h>

/* One value of the plan's `compute` type. */
typedef union cell {
  double real;
  int64_t whole;
  uint64_t natural;
} cell;

/* A single column is folded this many rows abreast, which the compiler turns into vectors. */
enum { ABREAST = 16 };

/* Running results, and for argmin and argmax the rows that they came from. */
typedef struct totals {
  cell *value;
  int64_t *row;
} totals;

#define FOLD(field, step)                                                                                              \
  for (int64_t row = 0; row < rows; row++, values += width) {                                                          \
    for (int64_t column = 0; column < width; column++) {                                                               \
      __typeof__(value->field) x = values[column].field, total = value[column].field;                                  \
      step;                                                                                                            \
      value[column].field = total;                                                                                     \
    }                                                                                                                  \
  }                                                                                                                    \
  break;

#define TAKE_IF(better)                                                                                                \
  if (total == total && ((better) || x != x)) {                                                                        \
    total = x;                                                                                                         \
    into.row[column] = first_row + row;                                                                                \
  }

/* `ring` is the field to add and multiply in: integers wrap, so both kinds use the unsigned one. */
#define DEFINE_FOLD(name, field, ring)                                                                                 \
  static void name(mw_reduction reduction, totals into, const cell *restrict values, int64_t first_row, int64_t rows,  \
                   int64_t width) {                                                                                    \
    cell *restrict value = into.value;                                                                                 \
    switch (reduction) {                                                                                               \
    case MW_PROD:                                                                                                      \
      FOLD(ring, total *= x)                                                                                           \
    case MW_MIN:                                                                                                       \
      FOLD(field, total = ((x < total) | (x != x)) ? x : total)                                                        \
    case MW_MAX:                                                                                                       \
      FOLD(field, total = ((x > total) | (x != x)) ? x : total)                                                        \
    case MW_ARGMIN:                                                                                                    \
      FOLD(field, TAKE_IF(x < total))                                                                                  \
    case MW_ARGMAX:                                                                                                    \
      FOLD(field, TAKE_IF(x > total))                                                                                  \
    default:                                                                                                           \
      FOLD(ring, total += x)                                                                                           \
    }                                                                                                                  \
  }

DEFINE_FOLD(fold_real, real, real)
DEFINE_FOLD(fold_whole, whole, natural)
DEFINE_FOLD(fold_natural, natural, natural)

typedef struct reduction_job {
  const mw_reduce_plan *plan;
  void (*fold)(mw_reduction, totals, const cell *, int64_t first_row, int64_t rows, int64_t width);
  bool finds_rows;
  int64_t width, strips; /* the columns are cut into strips that fit a block */
  int64_t segment_rows, segments;
  totals partial; /* [outer, segments, inner], if there are several segments */
} reduction_job;

/* Folds [rows, width] values in. With `start`, their first row starts the totals. */
static void fold_block(const reduction_job *job, totals into, const cell *values, int64_t first_row, int64_t rows,
                       int64_t width, bool start) {
  mw_reduction reduction = job->plan->reduction;
  for (int64_t column = 0; start && column < width; column++) {
    into.value[column] = values[column];
    into.row[column] = first_row;
  }
  values += start * width;
  rows -= start;
  if (width == 1 && !job->finds_rows && rows >= 2 * (int64_t)ABREAST) {
    cell lanes[ABREAST];
    memcpy(lanes, values, sizeof lanes);
    job->fold(reduction, (totals){lanes, NULL}, values + ABREAST, 0, rows / ABREAST - 1, ABREAST);
    job->fold(reduction, into, lanes, 0, ABREAST, 1);
    values += rows - rows % ABREAST;
    rows %= ABREAST;
  }
  job->fold(reduction, into, values, first_row + start, rows, width);
}

static void write_results(const reduction_job *job, totals results, int64_t begin, int64_t count) {
  const mw_reduce_plan *plan = job->plan;
  for (int64_t i = 0; plan->reduction == MW_MEAN && i < count; i++)
    results.value[i].real /= (double)plan->length;
  if (job->finds_rows)
    mw_write_block(&plan->out, begin, count, MW_INT64, results.row);
  else
    mw_write_block(&plan->out, begin, count, plan->compute, results.value);
}

/* When a whole [length, inner] slab fits a block: several slabs are read at once. */
static void reduce_slabs(const void *context, mw_chunk chunk) {
  const reduction_job *job = context;
  const mw_reduce_plan *plan = job->plan;
  int64_t slab = plan->length * plan->inner, row[MW_BLOCK];
  cell value[MW_BLOCK];
  mw_block room;
  for (int64_t at = chunk.begin, count; at < chunk.end; at += count) {
    count = mw_min(MW_BLOCK / slab, chunk.end - at);
    const cell *values = mw_read_block(&plan->in, at * slab, count * slab, plan->compute, &room);
    for (int64_t i = 0; i < count; i++) {
      totals into = {value + i * plan->inner, row + i * plan->inner};
      fold_block(job, into, values + i * slab, 0, plan->length, plan->inner, true);
    }
    write_results(job, (totals){value, row}, at * plan->inner, count * plan->inner);
  }
}

/* An item is one strip of one segment of one slab. */
static void reduce_segments(const void *context, mw_chunk chunk) {
  const reduction_job *job = context;
  const mw_reduce_plan *plan = job->plan;
  int64_t row[MW_BLOCK];
  cell value[MW_BLOCK];
  mw_block room;
  for (int64_t item = chunk.begin; item < chunk.end; item++) {
    int64_t segment = item / job->strips, slab = segment / job->segments, column = item % job->strips * job->width;
    int64_t first = segment % job->segments * job->segment_rows, end = mw_min(first + job->segment_rows, plan->length);
    int64_t width = mw_min(job->width, plan->inner - column), place = segment * plan->inner + column;
    totals into = {value, row};
    if (job->segments > 1)
      into = (totals){job->partial.value + place, job->partial.row + place};

    for (int64_t at = first, rows; at < end; at += rows) {
      rows = mw_min(MW_BLOCK / job->width, end - at);
      int64_t begin = (slab * plan->length + at) * plan->inner + column;
      fold_block(job, into, mw_read_block(&plan->in, begin, rows * width, plan->compute, &room), at, rows, width,
                 at == first);
    }
    if (job->segments == 1)
      write_results(job, into, place, width);
  }
}

/* An item is one strip of one slab. */
static void join_segments(const void *context, mw_chunk chunk) {
  const reduction_job *job = context;
  int64_t inner = job->plan->inner, row[MW_BLOCK];
  cell value[MW_BLOCK];
  for (int64_t item = chunk.begin; item < chunk.end; item++) {
    int64_t slab = item / job->strips, column = item % job->strips * job->width;
    int64_t width = mw_min(job->width, inner - column), first = slab * job->segments * inner + column;
    for (int64_t segment = 0; segment < job->segments; segment++)
      fold_block(job, (totals){value, row}, job->partial.value + first + segment * inner, segment, 1, width,
                 segment == 0);
    for (int64_t i = 0; job->finds_rows && i < width; i++)
      row[i] = job->partial.row[first + row[i] * inner + i];
    write_results(job, (totals){value, row}, slab * inner + column, width);
  }
}

mw_status MW_CPU_KERNEL(reduce)(const mw_reduce_plan *plan) {
  reduction_job job = {.plan = plan, .finds_rows = plan->reduction == MW_ARGMIN || plan->reduction == MW_ARGMAX};
  job.fold = plan->compute == MW_FLOAT64 ? fold_real : plan->compute == MW_INT64 ? fold_whole : fold_natural;
  if (plan->length * plan->inner <= MW_BLOCK)
    return mw_parallel_for(plan->outer, MW_GRAIN / (plan->length * plan->inner), 0, reduce_slabs, &job);

  job.width = mw_min(plan->inner, MW_BLOCK);
  job.strips = mw_ceil_div(plan->inner, job.width);
  job.segment_rows = mw_min(plan->length, mw_max(MW_BLOCK, MW_GRAIN / job.width));
  job.segments = mw_ceil_div(plan->length, job.segment_rows);
  MW_SCRATCH cell *values = NULL;
  MW_SCRATCH int64_t *rows = NULL;
  if (job.segments > 1) {
    MW_TRY(MW_NEW(&values, plan->outer * job.segments * plan->inner));
    MW_TRY(MW_NEW(&rows, plan->outer * job.segments * plan->inner));
    job.partial = (totals){values, rows};
  }
  int64_t strips = plan->outer * job.strips;
  MW_TRY(mw_parallel_for(strips * job.segments, MW_GRAIN / (job.segment_rows * job.width), 0, reduce_segments, &job));
  return job.segments > 1 ? mw_parallel_for(strips, MW_GRAIN / (job.segments * job.width), 0, join_segments, &job)
                          : MW_OK;
}
