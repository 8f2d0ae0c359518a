/* The rows of a table. The file streams through a window, whose rows are parsed in parallel straight into the result.
 */
#include "io/points/table.h"

#include "core/memory.h"
#include "core/pool.h"

#include <inttypes.h>
#include <math.h>

enum {
  BATCH_ROWS = 1 << 16,
  ROWS_PER_CHUNK = 512,
  MOST_TOTALS = 256 /* rows at the end, empty ones too, among which sums are looked for */
};

typedef enum row_kind { ROW_POINT, ROW_EMPTY, ROW_HOLDS_TEXT, ROW_TOO_SHORT, ROW_TOO_LONG } row_kind;

/* The decimal marks of a row. A doubtful comma, as in "1,234", might group thousands. */
enum { POINT = 1, COMMA = 2, DOUBTFUL_COMMA = 4 };

typedef struct outcome {
  uint8_t kind, marks;
  int column; /* of the cell at fault */
} outcome;

typedef struct batch {
  const mw_table_layout *layout;
  const mw_row *rows;
  double *points; /* one for each row */
  outcome *outcomes;
} batch;

/* What the rows so far have shown. */
typedef struct findings {
  int64_t point, comma, doubtful_comma; /* the first line with each decimal mark, or 0 */
  int64_t totals, totals_line;          /* how many of the last rows sum the others up, and where they begin */
} findings;

mw_status mw_table_open(const char *path, mw_table *table) {
  MW_TRY(mw_reader_open_text(path, &table->reader, &table->line_count));
  MW_TRY(MW_NEW(&table->rows, mw_min(table->line_count, BATCH_ROWS)));
  return mw_table_read_on(table);
}

mw_status mw_table_read_on(mw_table *table) {
  return mw_read_rows(&table->reader, table->rows, mw_min(table->line_count, BATCH_ROWS), &table->row_count);
}

void mw_table_close(mw_table *table) {
  mw_reader_close(&table->reader);
  mw_scratch_free(&table->rows);
}

static inline int axis_of(const mw_table_layout *layout, int column) {
  for (int axis = 0; axis < layout->axes; axis++)
    if (layout->column[axis] == column)
      return axis;
  return -1;
}

static inline uint8_t marks_of(mw_span cell, mw_number number, char separator) {
  if (number.mark != ',')
    return number.mark ? POINT : 0;
  bool like_thousands =
      mw_span_length(cell) >= 5 && cell.end[-4] == ',' && fabs(number.value) >= 1 && fabs(number.value) < 1000;
  return like_thousands && (separator == ',' || separator == ' ') ? DOUBTFUL_COMMA : COMMA;
}

/* Most cells are a plain number, and are read without first looking for their end. No number runs past a row's end, so
 * the scan may look as far as `readable_end`, which lets it load whole words. */
static inline mw_cell_kind take_cell(mw_span *rest, const char *readable_end, char separator, mw_span *cell,
                                     mw_number *number) {
  *cell = (mw_span){rest->at, mw_scan_number((mw_span){rest->at, readable_end}, separator != ',', number)};
  if (cell->end && mw_end_cell(rest, cell->end, separator))
    return MW_CELL_NUMBER;
  *cell = mw_next_cell(rest, separator);
  return mw_read_cell(*cell, number);
}

static outcome parse_row(const mw_table_layout *layout, mw_span row, const char *readable_end, double *point) {
  outcome result = {.kind = ROW_EMPTY};
  int found = 0;
  bool is_placed = true;
  mw_span rest = mw_table_content(row), cell;
  for (int column = 0; rest.at; column++) {
    int axis = axis_of(layout, column);
    bool is_extra = layout->width && column >= layout->width;
    if (axis < 0 && !is_extra && column != layout->status_column) {
      if (mw_span_length(mw_next_cell(&rest, layout->separator)) > 0)
        result.kind = ROW_POINT;
      continue;
    }
    mw_number number;
    mw_cell_kind kind = take_cell(&rest, readable_end, layout->separator, &cell, &number);
    if (kind != MW_CELL_EMPTY)
      result.kind = ROW_POINT;
    if (axis >= 0) {
      if (kind == MW_CELL_TEXT)
        return (outcome){.kind = ROW_HOLDS_TEXT, .column = column};
      point[axis] = layout->is_lps && axis < 2 ? 0 - number.value : number.value;
      result.marks |= marks_of(cell, number, layout->separator);
      found++;
    } else if (kind == MW_CELL_NUMBER) {
      if (is_extra)
        return (outcome){.kind = ROW_TOO_LONG, .column = column};
      is_placed = number.value == layout->placed;
    }
  }
  if (!is_placed)
    point[0] = NAN;
  return result.kind == ROW_POINT && found < layout->axes ? (outcome){.kind = ROW_TOO_SHORT} : result;
}

static void parse_rows(const void *context, mw_chunk chunk) {
  const batch *job = context;
  const char *readable_end = job->rows[chunk.end - 1].text.end;
  for (int64_t i = chunk.begin; i < chunk.end; i++)
    job->outcomes[i] = parse_row(job->layout, job->rows[i].text, readable_end, job->points + i * job->layout->axes);
}

static mw_span cell_at(mw_span row, char separator, int column) {
  mw_span rest = mw_table_content(row);
  for (; rest.at && column > 0; column--)
    mw_next_cell(&rest, separator);
  return rest.at ? mw_next_cell(&rest, separator) : (mw_span){row.at, row.at};
}

static mw_status refuse_row(const mw_reader *reader, const mw_table_layout *layout, mw_row row, outcome result) {
  mw_text shown = mw_quoted(mw_trim(row.text));
  if (result.kind == ROW_TOO_SHORT)
    return mw_fail_at(reader, row.line, "%s has too few cells for %d coordinates; is the file cut short?", shown.text,
                      layout->axes);
  if (result.kind == ROW_TOO_LONG)
    return mw_fail_at(reader, row.line,
                      "%s has more than the table's %d cells; put quotes round a label or a decimal comma that holds "
                      "the separator",
                      shown.text, layout->width);
  return mw_fail_at(reader, row.line, "%s is not a number, but it stands where %c should be",
                    mw_quoted(cell_at(row.text, layout->separator, result.column)).text,
                    "xyz"[axis_of(layout, result.column)]);
}

static void note_marks(findings *seen, uint8_t marks, int64_t line) {
  if (!seen->point && marks & POINT)
    seen->point = line;
  if (!seen->comma && marks & COMMA)
    seen->comma = line;
  if (!seen->doubtful_comma && marks & DOUBTFUL_COMMA)
    seen->doubtful_comma = line;
}

static mw_status check_marks(const mw_reader *reader, findings seen) {
  int64_t comma = seen.comma ? seen.comma : seen.doubtful_comma;
  if (comma && seen.point)
    return mw_fail_at(reader, mw_max(comma, seen.point),
                      "line %" PRId64 " has a decimal comma and line %" PRId64 " a decimal point, so one of them may "
                      "group thousands; save the table with one decimal mark and no thousands marks",
                      comma, seen.point);
  if (comma && !seen.comma)
    return mw_fail_at(reader, comma,
                      "a comma before three digits may be a decimal mark or group thousands; save the table with "
                      "semicolons between the cells, or without thousands marks");
  return MW_OK;
}

/* Without a column of labels, the word stands in the first, among the ids. */
static void note_totals(findings *seen, const mw_table_layout *layout, mw_row row) {
  mw_span label = cell_at(row.text, layout->separator, layout->label_column == MW_NO_COLUMN ? 0 : layout->label_column);
  if (mw_span_is_any(label, "total totals sum mean average") || (seen->totals && mw_span_is_any(label, "sd min max")))
    seen->totals_line = seen->totals++ ? seen->totals_line : row.line;
  else
    seen->totals = 0;
}

mw_status mw_table_add_text(mw_column *texts, mw_span cell) {
  char *text;
  MW_TRY(mw_column_extend(texts, mw_span_length(cell) + 1, &text));
  char *end = mw_copy_cell(cell, text);
  *end = '\0';
  texts->count -= mw_span_length(cell) - (end - text);
  return MW_OK;
}

/* Goes through a parsed batch in order, closing the gaps that empty rows left. `labels` may be NULL. */
static mw_status gather_batch(const mw_reader *reader, const batch *job, int64_t count, mw_column *points,
                              mw_column *labels, findings *seen) {
  const mw_table_layout *layout = job->layout;
  int64_t kept = 0;
  for (int64_t i = 0; i < count; i++) {
    if (job->outcomes[i].kind == ROW_EMPTY)
      continue;
    if (job->outcomes[i].kind != ROW_POINT)
      return refuse_row(reader, layout, job->rows[i], job->outcomes[i]);
    note_marks(seen, job->outcomes[i].marks, job->rows[i].line);
    if (layout->may_have_totals && count - i <= MOST_TOTALS)
      note_totals(seen, layout, job->rows[i]);
    else
      seen->totals = 0;
    if (labels)
      MW_TRY(mw_table_add_text(labels, cell_at(job->rows[i].text, layout->separator, layout->label_column)));
    if (kept < i)
      memcpy(job->points + kept * layout->axes, job->points + i * layout->axes, layout->axes * sizeof(double));
    kept++;
  }
  points->count -= (count - kept) * layout->axes;
  return MW_OK;
}

mw_status mw_table_read_points(mw_table *table, const mw_table_layout *layout, const mw_geometry_opts *opts,
                               mw_geometry *geometry) {
  int64_t most_rows = mw_min(table->line_count, BATCH_ROWS);
  bool has_labels = opts->labels && layout->label_column != MW_NO_COLUMN;
  findings seen = {0};
  MW_SCRATCH outcome *outcomes = NULL;
  MW_COLUMN(points, MW_FLOAT64);
  MW_COLUMN(labels, MW_UINT8);
  MW_TRY(MW_NEW(&outcomes, most_rows));
  MW_TRY(mw_column_reserve(&points, table->line_count * layout->axes));
  for (int64_t first = layout->first_row; table->row_count > 0; first = 0) {
    int64_t count = table->row_count - first;
    batch job = {.layout = layout, .rows = table->rows + first, .outcomes = outcomes};
    MW_TRY(mw_column_extend(&points, count * layout->axes, &job.points));
    MW_TRY(mw_parallel_for(count, ROWS_PER_CHUNK, 0, parse_rows, &job));
    MW_TRY(gather_batch(&table->reader, &job, count, &points, has_labels ? &labels : NULL, &seen));
    MW_TRY(mw_table_read_on(table));
  }
  MW_TRY(check_marks(&table->reader, seen));
  if (points.count / layout->axes < layout->promised)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short: its header promises %" PRId64 " points, but it holds %" PRId64,
                   table->reader.name, layout->promised, points.count / layout->axes);
  if (seen.totals && seen.totals * layout->axes < points.count) {
    points.count -= seen.totals * layout->axes;
    mw_warn("left out the rows from line %" PRId64 " on, whose labels say that they sum up the others",
            seen.totals_line);
  }
  MW_TRY(mw_geometry_add_column(geometry, "", "vertices", &points, layout->axes));
  return has_labels ? mw_geometry_add_column(geometry, "", "labels", &labels, 0) : MW_OK;
}

static mw_status read_table(const char *path, const mw_geometry_opts *opts, bool leading, mw_geometry *geometry) {
  MW_TABLE(table);
  mw_table_layout layout;
  MW_TRY(mw_table_open(path, &table));
  if (mw_is_elastix(&table))
    return mw_elastix_read_table(&table, opts, geometry);
  MW_TRY(mw_table_find_layout(&table, opts, leading, &layout));
  return mw_table_read_points(&table, &layout, opts, geometry);
}

mw_status mw_table_read(const char *path, const mw_geometry_opts *opts, mw_geometry *geometry) {
  return read_table(path, opts, false, geometry);
}

mw_status mw_xyz_read(const char *path, const mw_geometry_opts *opts, mw_geometry *geometry) {
  return read_table(path, opts, true, geometry);
}
