#include "ops/partition.h"

#include "cpu/block.h"
#include "cpu/simd_words.h"
#include "cpu/slice.h"

#include <stdatomic.h>

/* Up to this many parts, a vector pass for each part beats one scalar pass for all. */
enum { FEW_PARTS = MW_WORDS / 2 + 1 };

/* Ids `begin` to `begin + count - 1`. One that int32_t cannot hold comes out negative. */
static const int32_t *read_ids(const mw_operand *ids, int64_t begin, int64_t count, mw_block *room) {
  if (mw_element_bytes(ids->dtype) <= 4)
    return mw_read_block(ids, begin, count, MW_INT32, room);
  mw_block wide_room;
  const uint64_t *wide = mw_read_block(ids, begin, count, MW_UINT64, &wide_room);
  int32_t *narrow = (int32_t *)room->bytes;
  for (int64_t i = 0; i < count; i++)
    narrow[i] = wide[i] <= INT32_MAX ? (int32_t)wide[i] : -1;
  return narrow;
}

/* Adds the ids to `counts`, or else gives false: one of them names no part. */
static bool count_block(const int32_t *ids, int64_t count, int64_t parts, int64_t *counts) {
  uint32_t greatest = 0, ones = 0;
  for (int64_t i = 0; i < count; i++) {
    greatest = (uint32_t)ids[i] > greatest ? (uint32_t)ids[i] : greatest;
    ones += ids[i] == 1;
  }
  if (greatest >= parts)
    return false;
  if (greatest >= 2 * FEW_PARTS) {
    for (int64_t i = 0; i < count; i++)
      counts[ids[i]]++;
    return true;
  }

  int64_t zeros = count;
  for (int32_t k = 1; k <= (int32_t)greatest; k++) {
    uint32_t found = k == 1 ? ones : 0;
    for (int64_t i = 0; k > 1 && i < count; i++)
      found += ids[i] == k;
    counts[k] += found;
    zeros -= found;
  }
  counts[0] += zeros;
  return true;
}

static void note_bad_id(const mw_partition_plan *plan, const int32_t *ids, int64_t begin) {
  int64_t place = begin;
  while ((uint32_t)ids[place - begin] < plan->parts)
    place++;
  _Atomic int64_t *first_bad = (_Atomic int64_t *)plan->first_bad;
  for (int64_t known = *first_bad; place < known && !atomic_compare_exchange_weak(first_bad, &known, place);)
    continue;
}

/* Counts in scratch, because the rows of two threads' runs may share a cache line. */
static void count_runs(const void *context, mw_chunk chunk) {
  const mw_partition_plan *plan = context;
  int64_t *counts = chunk.scratch;
  mw_block room;
  for (int64_t run = chunk.begin; run < chunk.end; run++) {
    memset(counts, 0, plan->parts * sizeof *counts);
    int64_t end = mw_min((run + 1) * plan->run_length, plan->count);
    for (int64_t at = run * plan->run_length; at < end; at += MW_BLOCK) {
      int64_t count = mw_min(MW_BLOCK, end - at);
      const int32_t *ids = read_ids(&plan->ids, at, count, &room);
      if (!count_block(ids, count, plan->parts, counts)) {
        note_bad_id(plan, ids, at);
        return;
      }
    }
    memcpy(plan->before + (run + 1) * plan->parts, counts, plan->parts * sizeof *counts);
  }
}

mw_status MW_CPU_KERNEL(partition_count)(const mw_partition_plan *plan) {
  *plan->first_bad = plan->count;
  MW_TRY(mw_parallel_for(plan->runs, MW_GRAIN / plan->run_length, plan->parts * 8, count_runs, plan));
  for (int64_t cell = plan->parts; cell < (plan->runs + 1) * plan->parts; cell++)
    plan->before[cell] += plan->before[cell - plan->parts];
  return MW_OK;
}

/* What is left of one run's share of one part. */
typedef struct cursor {
  char *next, *end;
} cursor;

MW_INLINE void deal(const int32_t *ids, int64_t count, const char *whole, cursor *cursors, int64_t bytes) {
  for (int64_t i = 0; i < count; i++) {
    char *to = cursors[ids[i]].next;
    cursors[ids[i]].next = to + bytes;
    mw_copy_slice(to, whole + i * bytes, bytes);
  }
}

MW_INLINE void collect(const int32_t *ids, int64_t count, char *whole, cursor *cursors, int64_t bytes) {
  for (int64_t i = 0; i < count; i++) {
    char *from = cursors[ids[i]].next;
    cursors[ids[i]].next = from + bytes;
    mw_copy_slice(whole + i * bytes, from, bytes);
  }
}

/* The id of each word of a vector of slices that have `words` words each. */
MW_INLINE mw_words ids_by_word(const int32_t *ids, int words) {
  mw_words result;
  for (int lane = 0; lane < MW_WORDS; lane++)
    result[lane] = ids[lane / words];
  return words == 1 ? w_load(ids) : result;
}

/* Deals a whole block a vector at a time. What a store spills past its slices, later ones overwrite. */
MW_INLINE void deal_vectors(const int32_t *ids, const char *whole, cursor *cursors, int32_t parts, int words) {
  for (int32_t k = 0; k < parts; k++) {
    char *next = cursors[k].next, *end = cursors[k].end;
    for (int64_t i = 0; i < MW_BLOCK; i += MW_WORDS / words) {
      int found;
      mw_words packed = w_compress(w_load(whole + i * words * 4), ids_by_word(ids + i, words), k, &found);
      if (__builtin_expect(end - next >= MW_VECTOR_BYTES, true)) {
        w_store(next, packed);
      } else if (found > 0) {
        mw_words last = packed;
        memcpy(next, &last, found * sizeof(int32_t));
      }
      next += found * sizeof(int32_t);
    }
    cursors[k].next = next;
  }
}

static void move_block(const mw_partition_plan *plan, const int32_t *ids, int64_t count, char *whole, cursor *cursors) {
  int64_t bytes = plan->slice_bytes;
  bool by_vectors = MW_FAST_COMPRESS && count == MW_BLOCK && plan->parts * (bytes / 4) <= FEW_PARTS;
  if (plan->reversed)
    MW_BY_SLICE_BYTES(bytes, collect, ids, count, whole, cursors);
  else if (by_vectors && bytes == 4)
    deal_vectors(ids, whole, cursors, (int32_t)plan->parts, 1);
  else if (by_vectors && bytes == 8)
    deal_vectors(ids, whole, cursors, (int32_t)plan->parts, 2);
  else
    MW_BY_SLICE_BYTES(bytes, deal, ids, count, whole, cursors);
}

static void move_run(const void *context, mw_chunk chunk) {
  const mw_partition_plan *plan = context;
  int64_t run = plan->runs - 1 - chunk.index; /* the ids that were counted last are still in the cache */
  const int64_t *before = plan->before + run * plan->parts, *after = before + plan->parts;
  cursor *cursors = chunk.scratch;
  for (int64_t k = 0; k < plan->parts; k++) {
    cursors[k].next = plan->part_data[k] + before[k] * plan->slice_bytes;
    cursors[k].end = plan->part_data[k] + after[k] * plan->slice_bytes;
  }

  mw_block room;
  int64_t end = mw_min((run + 1) * plan->run_length, plan->count);
  for (int64_t at = run * plan->run_length; at < end; at += MW_BLOCK) {
    int64_t count = mw_min(MW_BLOCK, end - at);
    move_block(plan, read_ids(&plan->ids, at, count, &room), count, plan->whole + at * plan->slice_bytes, cursors);
  }
}

mw_status MW_CPU_KERNEL(partition_move)(const mw_partition_plan *plan) {
  return mw_parallel_for(plan->runs, 1, plan->parts * (int64_t)sizeof(cursor), move_run, plan);
}
