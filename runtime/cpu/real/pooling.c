/* Pooling, and the average's gradient, one axis at a time. For each row of the result, the rows that it depends on are
 * folded into a line, and the line is folded along itself. Where windows overlap in height, each row is first folded
 * over depth alone and kept in a ring, so that the work grows with the sum of the window's sides, not their product. */
#include "cpu/real/pooling_fold.h"
#include "cpu/real/pooling_tiles.h"

/* A strip's lines stay in the first-level cache, and the planes of a band in the second. */
enum { STRIP_BYTES = 8 << 10, BAND_BYTES = 256 << 10, PREFETCH_BYTES = 2 << 10 };

typedef struct job {
  tiling tiles;
  int64_t line_length; /* in elements */
  int64_t ring_rows;   /* 0 for no ring */
  int64_t ahead;       /* how far to prefetch, in elements */
} job;

/* The lines of scratch, in order. For WINNER each has its places behind it. */
enum { FOLDED, RESULT, COUNTS, BUFFER, RING };

/* One thread's state. */
typedef struct worker {
  const job *task;
  const mw_pool_plan *plan;
  mw_real *scratch;
  mw_writer writer;
  int64_t item;
  mw_range strip, columns; /* the cells of a row that are written, and those that are read */
  int64_t length;          /* of what is read, in elements */
  int64_t before, after;   /* the padding round that, in elements */
  line folded, padded;     /* the FOLDED line from its first real cell, which is aligned, and from its padding */
  int64_t ring_end;        /* the row after the last in the ring */
} worker;

MW_INLINE line line_at(fold kind, const worker *self, int64_t number) {
  mw_real *values = self->scratch + number * (kind == WINNER ? 2 : 1) * self->task->line_length;
  return (line){values, (mw_bits *)values + self->task->line_length};
}

MW_INLINE line shifted(line whole, int64_t by) {
  return (line){whole.values + by, whole.places + by};
}

MW_INLINE mw_real share_of(const mw_pool_axis *axis, int64_t window) {
  return 1 / (mw_real)mw_range_length(mw_cells_in(axis, window));
}

/* For each window of `windows` and each channel, the number of real cells across, or its reciprocal. */
static void count_cells(const mw_pool_plan *plan, mw_range windows, bool reciprocal, mw_real *counts) {
  for (int64_t w = windows.begin; w < windows.end; w++) {
    mw_real cells = (mw_real)mw_range_length(mw_cells_in(&plan->axis[WIDTH], w));
    for (int64_t c = 0; c < plan->channels; c += MW_LANES)
      v_store(counts + c, v_splat(reciprocal ? 1 / cells : cells));
    counts += plan->channels;
  }
}

MW_INLINE void enter_strip(fold kind, worker *self, mw_range strip) {
  const mw_pool_axis *axis = &self->plan->axis[WIDTH];
  int64_t channels = self->plan->channels;
  bool backward = kind == WEIGHTED_SUM;
  self->strip = strip;
  self->columns = sources_of_span(axis, strip, backward);

  /* With a stride of 1 the gradient is itself a sum over windows, which are mirrored. */
  mw_range reach = self->columns;
  if (!backward)
    reach = (mw_range){mw_window_start(axis, strip.begin), mw_window_start(axis, strip.end - 1) + axis->window};
  else if (axis->stride == 1)
    reach = (mw_range){strip.begin + axis->before - axis->window + 1, strip.end + axis->before};
  self->length = mw_range_length(self->columns) * channels;
  self->before = (self->columns.begin - reach.begin) * channels;
  self->after = (reach.end - self->columns.end) * channels;

  int64_t margin = mw_round_up(self->before, MW_LANES);
  fill_padding(kind, line_at(kind, self, FOLDED), 0, margin);
  self->folded = shifted(line_at(kind, self, FOLDED), margin);
  self->padded = shifted(self->folded, -self->before);
  if (kind == SUM || backward)
    count_cells(self->plan, backward ? self->columns : strip, backward, line_at(kind, self, COUNTS).values);
}

/* Folds the tensor's rows `planes` x `rows` into `to`. `corner` is the place of the first in its window. */
MW_INLINE void fold_tensor_rows(fold kind, const worker *self, mw_range planes, mw_range rows, int64_t corner,
                                bool weigh_rows, line to) {
  const mw_pool_plan *plan = self->plan;
  const mw_real *tensor = kind == WEIGHTED_SUM ? plan->pooled : plan->grid;
  source group[GROUP];
  int count = 0;
  bool onto = false;
  for (int64_t d = planes.begin; d < planes.end; d++) {
    for (int64_t h = rows.begin; h < rows.end; h++) {
      source *row = &group[count++];
      row->values = tensor + cell_offset(self->task->tiles.read, plan->channels, self->item, d, h, self->columns.begin);
      if (kind == WINNER)
        row->place = (mw_bits)((corner + (d - planes.begin) * plan->axis[HEIGHT].window + h - rows.begin) *
                               plan->axis[WIDTH].window);
      if (kind == WEIGHTED_SUM)
        row->weight = share_of(&plan->axis[DEPTH], d) * (weigh_rows ? share_of(&plan->axis[HEIGHT], h) : 1);
      if (count == GROUP || (d == planes.end - 1 && h == rows.end - 1)) {
        fold_rows(kind, false, group, count, onto, to, self->length, self->task->ahead);
        count = 0;
        onto = true;
      }
    }
  }
}

/* The ring's size is a power of two. */
MW_INLINE line ring_line(fold kind, const worker *self, int64_t h) {
  return line_at(kind, self, RING + (h & (self->task->ring_rows - 1)));
}

MW_INLINE void fold_ring_rows(fold kind, const worker *self, mw_range rows, int64_t first_place) {
  const mw_pool_axis *axes = self->plan->axis;
  for (int64_t begin = rows.begin; begin < rows.end; begin += GROUP) {
    source group[GROUP];
    int count = (int)mw_min(GROUP, rows.end - begin);
    for (int i = 0; i < count; i++) {
      line row = ring_line(kind, self, begin + i);
      int64_t place = (first_place + begin + i - rows.begin) * axes[WIDTH].window;
      group[i] = (source){row.values, row.places, (mw_bits)place,
                          kind == WEIGHTED_SUM ? share_of(&axes[HEIGHT], begin + i) : 1};
    }
    fold_rows(kind, true, group, count, begin > rows.begin, self->folded, self->length, 0);
  }
}

/* Fills the FOLDED line from `planes` x `rows`, the first of which stand at `depth` and `height` in their window. */
MW_INLINE void fold_vertically(fold kind, worker *self, mw_range planes, mw_range rows, int64_t depth, int64_t height) {
  int64_t corner = depth * self->plan->axis[HEIGHT].window;
  if (self->task->ring_rows == 0) {
    fold_tensor_rows(kind, self, planes, rows, corner + height, true, self->folded);
  } else {
    for (int64_t h = mw_max(self->ring_end, rows.begin); h < rows.end; h++)
      fold_tensor_rows(kind, self, planes, (mw_range){h, h + 1}, corner, false, ring_line(kind, self, h));
    self->ring_end = rows.end;
    fold_ring_rows(kind, self, rows, height);
  }
  fill_padding(kind, self->folded, self->length, self->length + self->after);
}

static void save_winners(const mw_pool_plan *plan, int64_t offset, const mw_bits *restrict places, int64_t count) {
  if (mw_has_narrow_winners(plan)) {
    uint8_t *restrict winners = (uint8_t *)plan->winners + offset;
    for (int64_t i = 0; i < count; i++)
      winners[i] = (uint8_t)places[i];
  } else {
    int32_t *restrict winners = (int32_t *)plan->winners + offset;
    for (int64_t i = 0; i < count; i++)
      winners[i] = (int32_t)places[i];
  }
}

MW_INLINE void pool_tile(fold kind, worker *self, const tile *box) {
  const mw_pool_plan *plan = self->plan;
  const mw_pool_axis *axes = plan->axis;
  row_windows windows = {mw_range_length(self->strip),
                         axes[WIDTH].window,
                         axes[WIDTH].stride,
                         plan->channels,
                         line_at(kind, self, COUNTS).values,
                         0};
  int64_t length = windows.count * plan->channels;
  for (int64_t d = box->span[DEPTH].begin; d < box->span[DEPTH].end; d++) {
    mw_range planes = mw_cells_in(&axes[DEPTH], d);
    self->ring_end = 0;
    for (int64_t h = box->span[HEIGHT].begin; h < box->span[HEIGHT].end; h++) {
      mw_range rows = mw_cells_in(&axes[HEIGHT], h);
      fold_vertically(kind, self, planes, rows, planes.begin - mw_window_start(&axes[DEPTH], d),
                      rows.begin - mw_window_start(&axes[HEIGHT], h));

      int64_t offset = cell_offset(self->task->tiles.written, plan->channels, self->item, d, h, self->strip.begin);
      line result = {mw_writer_room(&self->writer, (mw_real *)plan->pooled + offset),
                     line_at(kind, self, RESULT).places};
      windows.rows = (mw_real)(mw_range_length(planes) * mw_range_length(rows));
      fold_windows(kind, windows, self->padded, result);
      mw_writer_commit(&self->writer, length * (int64_t)sizeof(mw_real));
      if (kind == WINNER)
        save_winners(plan, offset, result.places, length);
    }
  }
}

/* Gives each cell of the strip the sum of the FOLDED line over the windows that hold it. */
static void spread_along(const worker *self, mw_real *to) {
  const mw_pool_axis axis = self->plan->axis[WIDTH];
  int64_t channels = self->plan->channels;
  if (axis.stride == 1) {
    row_windows mirrored = {mw_range_length(self->strip), axis.window, 1, channels, NULL, 0};
    fold_windows(WEIGHTED_SUM, mirrored, self->padded, (line){.values = to});
    return;
  }

  /* The windows over a cell change only where one starts or ends, so each run of cells between shares one sum. */
  const mw_range strip = self->strip, columns = self->columns;
  const mw_real *from = self->folded.values;
  mw_range over = mw_windows_over(&axis, strip.begin);
  for (int64_t cell = strip.begin; cell < strip.end;) {
    int64_t starts = over.end < columns.end ? mw_window_start(&axis, over.end) : strip.end;
    int64_t ends = over.begin < over.end ? mw_window_start(&axis, over.begin) + axis.window : strip.end;
    int64_t next = mw_min(mw_min(starts, ends), strip.end);
    for (; cell < next; cell += channels == 1 ? mw_min(MW_LANES, next - cell) : 1) {
      for (int64_t c = 0; c < channels; c += MW_LANES) {
        mw_vec sum = {0};
        for (int64_t w = over.begin - columns.begin; w < over.end - columns.begin; w++)
          sum += channels == 1 ? v_splat(from[w]) : v_load(from + w * channels + c);
        v_store(to + (cell - strip.begin) * channels + c, sum);
      }
    }
    over.end += next == starts;
    over.begin += next == ends;
  }
}

/* The end of the run of cells, from `cell` on, that lie in the same windows as it. */
MW_INLINE int64_t end_of_run(const mw_pool_axis *axis, mw_range over, int64_t limit) {
  if (over.end < axis->windows)
    limit = mw_min(limit, mw_window_start(axis, over.end));
  return over.begin < over.end ? mw_min(limit, mw_window_start(axis, over.begin) + axis->window) : limit;
}

static void spread_row(worker *self, mw_range planes, mw_range rows, mw_real *to) {
  if (planes.begin == planes.end || rows.begin == rows.end) {
    memset(to, 0, mw_range_length(self->strip) * self->plan->channels * sizeof *to);
    return;
  }
  fold_vertically(WEIGHTED_SUM, self, planes, rows, 0, 0);
  mw_real *folded = self->folded.values, *shares = line_at(WEIGHTED_SUM, self, COUNTS).values;
  for (int64_t at = 0, length = self->length; at < length; at += MW_LANES)
    v_store(folded + at, v_load(folded + at) * v_load(shares + at));
  spread_along(self, to);
}

/* Rows that lie in the same windows have the same gradient, which is computed once. */
static void spread_tile(worker *self, const tile *box) {
  const mw_pool_plan *plan = self->plan;
  const mw_pool_axis *axes = plan->axis;
  mw_real *result = line_at(WEIGHTED_SUM, self, RESULT).values;
  int64_t bytes = mw_range_length(self->strip) * plan->channels * (int64_t)sizeof(mw_real);
  for (mw_range deep = {0, box->span[DEPTH].begin}; deep.end < box->span[DEPTH].end;) {
    mw_range planes = mw_windows_over(&axes[DEPTH], deep.end);
    deep = (mw_range){deep.end, end_of_run(&axes[DEPTH], planes, box->span[DEPTH].end)};
    self->ring_end = 0;
    for (mw_range high = {0, box->span[HEIGHT].begin}; high.end < box->span[HEIGHT].end;) {
      mw_range rows = mw_windows_over(&axes[HEIGHT], high.end);
      high = (mw_range){high.end, end_of_run(&axes[HEIGHT], rows, box->span[HEIGHT].end)};
      spread_row(self, planes, rows, result);
      for (int64_t d = deep.begin; d < deep.end; d++) {
        for (int64_t h = high.begin; h < high.end; h++) {
          int64_t offset = cell_offset(self->task->tiles.written, plan->channels, self->item, d, h, self->strip.begin);
          mw_writer_copy(&self->writer, (mw_real *)plan->grid + offset, result, bytes);
        }
      }
    }
  }
}

static int64_t scratch_bytes(fold kind, const job *task) {
  return (RING + task->ring_rows) * (kind == WINNER ? 2 : 1) * task->line_length * (int64_t)sizeof(mw_real);
}

MW_INLINE void run_tiles(fold kind, const job *task, mw_chunk chunk) {
  /* Lanes past the end of a line are computed too. Stale bits there could be subnormal, which is slow. */
  worker self = {
      .task = task, .plan = task->tiles.plan, .scratch = memset(chunk.scratch, 0, scratch_bytes(kind, task))};
  self.writer = (mw_writer){.streams = task->tiles.streams, .buffer = (char *)line_at(kind, &self, BUFFER).values};
  for (int64_t number = chunk.begin; number < chunk.end; number++) {
    tile box = tile_at(&task->tiles, number);
    self.item = box.item;
    if (box.span[WIDTH].end != self.strip.end)
      enter_strip(kind, &self, box.span[WIDTH]);
    if (kind == WEIGHTED_SUM)
      spread_tile(&self, &box);
    else
      pool_tile(kind, &self, &box);
  }
  mw_writer_finish(&self.writer);
}

static void average_tiles(const void *task, mw_chunk chunk) {
  run_tiles(SUM, task, chunk);
}

static void gradient_tiles(const void *task, mw_chunk chunk) {
  run_tiles(WEIGHTED_SUM, task, chunk);
}

static void maximum_tiles(const void *task, mw_chunk chunk) {
  run_tiles(MAXIMUM, task, chunk);
}

static void winner_tiles(const void *task, mw_chunk chunk) {
  run_tiles(WINNER, task, chunk);
}

static mw_status run(fold kind, const mw_pool_plan *plan, mw_chunk_fn *work) {
  const mw_pool_axis *axes = plan->axis;
  bool backward = kind == WEIGHTED_SUM;
  job task = {.tiles = start_tiling(plan, backward)};
  tiling *tiles = &task.tiles;
  cut_width(tiles, STRIP_BYTES);

  int64_t cells = backward ? tiles->size[WIDTH] + axes[WIDTH].window : tile_reach(tiles, WIDTH);
  int64_t strip_bytes = cells * plan->channels * (int64_t)sizeof(mw_real),
          overlap = axes[HEIGHT].window - axes[HEIGHT].stride;
  task.line_length = (mw_round_up(strip_bytes, MW_LINE) + 2 * MW_WRITER_SLACK) / (int64_t)sizeof(mw_real);
  int64_t band_rows = BAND_BYTES / (strip_bytes * tiles->across[WIDTH] * axes[DEPTH].window);
  cut_axis(tiles, HEIGHT, mw_max(band_rows, 8 * overlap), 1);
  cut_axis(tiles, DEPTH, backward ? 1 : MW_GRAIN / (strip_bytes * tiles->size[HEIGHT]), 1);
  finish_tiling(tiles);

  if (overlap > 0 && axes[HEIGHT].windows > 1 && axes[DEPTH].window > 1)
    for (task.ring_rows = 2; task.ring_rows < axes[HEIGHT].window;)
      task.ring_rows *= 2;
  int64_t step = (backward || task.ring_rows ? 1 : axes[HEIGHT].stride) * tiles->read[WIDTH] * plan->channels;
  task.ahead = mw_round_up(PREFETCH_BYTES / sizeof(mw_real), step);
  return mw_parallel_for(tiles->count, tiles->grain, scratch_bytes(kind, &task), work, &task);
}

mw_status MW_CPU_KERNEL(avg_pool)(const mw_pool_plan *plan) {
  return run(SUM, plan, average_tiles);
}

mw_status MW_CPU_KERNEL(avg_pool_grad)(const mw_pool_plan *plan) {
  return run(WEIGHTED_SUM, plan, gradient_tiles);
}

mw_status MW_CPU_KERNEL(max_pool)(const mw_pool_plan *plan) {
  return plan->winners ? run(WINNER, plan, winner_tiles) : run(MAXIMUM, plan, maximum_tiles);
}
