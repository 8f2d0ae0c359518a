/* The inner loops of pooling: folding several rows into one, and folding a row along itself. */
#ifndef MW_CPU_POOLING_FOLD_H
#define MW_CPU_POOLING_FOLD_H

#include "cpu/simd.h"
#include "cpu/writer.h"
#include "ops/pooling.h"

/* Always a constant, so that each fold compiles to loops of its own. */
typedef enum fold { SUM, WEIGHTED_SUM, MAXIMUM, WINNER } fold;

/* A fold in progress. Only WINNER has `place`: where in its window each value stands. */
typedef struct lanes {
  mw_vec value;
  mw_mask place;
} lanes;

/* A row in scratch. It may be read and written in whole vectors. */
typedef struct line {
  mw_real *values;
  mw_bits *places;
} line;

/* A row to be folded: one of a tensor, or a line. */
typedef struct source {
  const mw_real *values;
  const mw_bits *places; /* lines only */
  mw_bits place;         /* added to those */
  mw_real weight;
} source;

/* So many rows are folded in one pass. */
enum { GROUP = 4 };

MW_INLINE mw_mask load_places(const mw_bits *from) {
  return (mw_mask)v_load((const mw_real *)from);
}

MW_INLINE lanes load_lanes(fold kind, line from, int64_t at, mw_bits place) {
  return (lanes){v_load(from.values + at), kind == WINNER ? load_places(from.places + at) + place : (mw_mask){0}};
}

MW_INLINE void store_lanes(fold kind, line to, int64_t at, lanes folded) {
  v_store(to.values + at, folded.value);
  if (kind == WINNER)
    v_store((mw_real *)to.places + at, (mw_vec)folded.place);
}

/* `in_order` promises that `next` stands later in its window, so that it loses a tie. A NaN in a MAXIMUM is carried as
 * all ones, which takes one instruction less than keeping it. */
MW_INLINE lanes merge(fold kind, lanes best, lanes next, bool in_order) {
  if (kind == SUM || kind == WEIGHTED_SUM)
    return (lanes){.value = best.value + next.value};
  mw_mask is_nan = next.value != next.value;
  mw_vec value = (mw_vec)((mw_mask)v_max(next.value, best.value) | is_nan);
  if (kind == MAXIMUM)
    return (lanes){.value = value};
  mw_mask wins = (next.value > best.value) | is_nan;
  if (!in_order)
    wins |= (next.value == best.value) & (next.place < best.place);
  return (lanes){value, (mw_mask)v_select(wins, (mw_vec)next.place, (mw_vec)best.place)};
}

/* Padding, which changes no fold. */
MW_INLINE void fill_padding(fold kind, line to, int64_t begin, int64_t end) {
  lanes padding = {v_splat(kind == MAXIMUM || kind == WINNER ? -INFINITY : 0), (mw_mask){0} + MW_WIDEST_WINDOW};
  for (int64_t at = begin; at < end; at += MW_LANES)
    store_lanes(kind, to, at, padding);
}

MW_INLINE void fold_vector(fold kind, bool of_lines, const source *rows, int count, bool onto, line to, int64_t at,
                           int64_t width) {
  lanes folded = {0};
#pragma GCC unroll GROUP
  for (int i = 0; i < count; i++) {
    const mw_real *from = rows[i].values + at;
    lanes next = {of_lines || width == MW_LANES ? v_load(from) : v_load_part(from, width),
                  (mw_mask){0} + rows[i].place};
    if (kind == WEIGHTED_SUM)
      next.value *= rows[i].weight;
    if (kind == WINNER && of_lines)
      next.place += load_places(rows[i].places + at);
    folded = i == 0 ? next : merge(kind, folded, next, !of_lines);
  }
  store_lanes(kind, to, at, onto ? merge(kind, load_lanes(kind, to, at, 0), folded, !of_lines) : folded);
}

MW_INLINE void fold_some_rows(fold kind, bool of_lines, const source *group, int count, bool onto, line to,
                              int64_t length, int64_t ahead) {
  enum { STEP = MW_LINE / sizeof(mw_real) };
  source rows[GROUP]; /* a copy, which no store can change, stays in registers */
#pragma GCC unroll GROUP
  for (int i = 0; i < count; i++)
    rows[i] = group[i];

  int64_t at = 0;
  for (; !of_lines && at + STEP <= length; at += STEP) {
#pragma GCC unroll GROUP
    for (int i = 0; i < count; i++)
      __builtin_prefetch(rows[i].values + at + ahead);
#pragma GCC unroll 4
    for (int part = 0; part < STEP; part += MW_LANES)
      fold_vector(kind, of_lines, rows, count, onto, to, at + part, MW_LANES);
  }
  for (; at < length; at += MW_LANES)
    fold_vector(kind, of_lines, rows, count, onto, to, at, mw_min(length - at, MW_LANES));
}

/* Folds 1 to GROUP rows into `to`, or `onto` what it holds. Rows of a tensor come in the window's order, and the values
 * `ahead` of them are fetched meanwhile. */
MW_INLINE void fold_rows(fold kind, bool of_lines, const source *rows, int count, bool onto, line to, int64_t length,
                         int64_t ahead) {
  if (count == 1)
    fold_some_rows(kind, of_lines, rows, 1, onto, to, length, ahead);
  else if (count == 2)
    fold_some_rows(kind, of_lines, rows, 2, onto, to, length, ahead);
  else if (count == 3)
    fold_some_rows(kind, of_lines, rows, 3, onto, to, length, ahead);
  else
    fold_some_rows(kind, of_lines, rows, GROUP, onto, to, length, ahead);
}

/* Lanes 0, 2, 4, ... of the two vectors together, or lanes 1, 3, 5, ... */
MW_INLINE mw_vec alternate_lanes(mw_vec low, mw_vec high, int first) {
  mw_vec result;
#pragma GCC unroll 16
  MW_EACH_LANE (lane)
    result[lane] = lane < MW_LANES / 2 ? low[2 * lane + first] : high[2 * lane + first - MW_LANES];
  return result;
}

MW_INLINE lanes load_alternate(fold kind, line from, int64_t at, int64_t tap) {
  int64_t even = at + (tap & -2);
  lanes low = load_lanes(kind, from, even, 0), high = load_lanes(kind, from, even + MW_LANES, 0);
  mw_vec value = tap % 2 ? alternate_lanes(low.value, high.value, 1) : alternate_lanes(low.value, high.value, 0);
  mw_vec place = tap % 2 ? alternate_lanes((mw_vec)low.place, (mw_vec)high.place, 1)
                         : alternate_lanes((mw_vec)low.place, (mw_vec)high.place, 0);
  return (lanes){value, (mw_mask)place + (mw_bits)tap};
}

/* Folds `taps` vectors, `step` apart, from `at` on. With `alternate`, a vector takes every other value. */
MW_INLINE lanes fold_taps(fold kind, line from, int64_t at, int64_t taps, int64_t step, bool alternate) {
  lanes folded = alternate ? load_alternate(kind, from, at, 0) : load_lanes(kind, from, at, 0);
  for (int64_t tap = 1; tap < taps; tap++) {
    lanes next =
        alternate ? load_alternate(kind, from, at, tap) : load_lanes(kind, from, at + tap * step, (mw_bits)tap);
    folded = merge(kind, folded, next, false);
  }
  return folded;
}

/* The windows of one strip of a row. */
typedef struct row_windows {
  int64_t count, taps, stride, channels;
  const mw_real *cells; /* SUM divides each result by this, times `rows` */
  mw_real rows;
} row_windows;

MW_INLINE void store_result(fold kind, const row_windows *windows, line to, int64_t at, lanes folded) {
  if (kind == SUM)
    folded.value /= v_load(windows->cells + at) * windows->rows;
  if (kind == MAXIMUM || kind == WINNER)
    folded.value = v_select(folded.value != folded.value, v_splat(NAN), folded.value);
  store_lanes(kind, to, at, folded);
}

MW_INLINE void fold_some_windows(fold kind, row_windows windows, int64_t taps, line from, line to) {
  int64_t channels = windows.channels, length = windows.count * channels;
  if (windows.stride == 1) {
    for (int64_t at = 0; at < length; at += MW_LANES)
      store_result(kind, &windows, to, at, fold_taps(kind, from, at, taps, channels, false));
  } else if (windows.stride == 2 && channels == 1) {
    for (int64_t at = 0; at < length; at += MW_LANES)
      store_result(kind, &windows, to, at, fold_taps(kind, from, 2 * at, taps, 1, true));
  } else {
    /* What a vector spills past a cell's last channel, the next cell overwrites. */
    for (int64_t cell = 0; cell < length; cell += channels)
      for (int64_t c = 0; c < channels; c += MW_LANES)
        store_result(kind, &windows, to, cell + c,
                     fold_taps(kind, from, cell * windows.stride + c, taps, channels, false));
  }
}

/* `from` starts at the first window, and holds its padding. */
MW_INLINE void fold_windows(fold kind, row_windows windows, line from, line to) {
  if (windows.taps == 2)
    fold_some_windows(kind, windows, 2, from, to);
  else if (windows.taps == 3)
    fold_some_windows(kind, windows, 3, from, to);
  else
    fold_some_windows(kind, windows, windows.taps, from, to);
}

#endif
