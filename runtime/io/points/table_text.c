/* A table whose cells are text, such as a list of files. Its header tells which separator it has. */
#include "io/points/table_header.h"

#include "binding/files.h"
#include "core/check.h"
#include "core/memory.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_ROWS_ABOVE_HEADER = 200 };

typedef struct header {
  int64_t row;
  char separator;
  int score;
} header;

/* NumPy and others put the header into a comment. */
static mw_span without_comment_mark(mw_span row) {
  mw_span comment = mw_table_comment(row);
  bool names_first_column = row.end - row.at > 1 && row.at[1] != ' ' && strchr(MW_SEPARATORS, row.at[1]);
  return comment.at && !names_first_column ? comment : row;
}

/* Blanks also split a title into words, so they lose a tie, and any other word counts against them. */
static int score_header(mw_span row, char separator, const char *names, mw_cells *cells) {
  int known = 0;
  cells->count = mw_split_cells(without_comment_mark(row), separator, cells->at, MW_MOST_COLUMNS);
  for (int column = 0; column < cells->count; column++)
    known += mw_span_is_any(cells->at[column], names);
  return separator != ' ' ? 2 * known : known == cells->count ? 2 * known - 1 : known > 1;
}

static header find_header(const mw_table *table, const char *names, mw_cells *cells) {
  header best = {0};
  for (int64_t row = 0; row < mw_min(table->row_count, MOST_ROWS_ABOVE_HEADER); row++) {
    for (const char *separator = MW_SEPARATORS; *separator; separator++) {
      int score = score_header(table->rows[row].text, *separator, names, cells);
      if (score > best.score)
        best = (header){row, *separator, score};
    }
  }
  return best;
}

static mw_status add_row(mw_column *out, mw_row row, char separator, mw_cells *cells) {
  row.text = mw_without_end_mark(row.text);
  cells->count = mw_split_cells(row.text, separator, cells->at, MW_MOST_COLUMNS);
  if (cells->count == 0)
    return MW_OK;
  char number[MW_NUMBER_BYTES];
  snprintf(number, sizeof number, "%" PRId64 "%s", row.line, *mw_trim(row.text).at == '#' ? "#" : "");
  MW_TRY(mw_table_add_text(out, mw_span_of(number)));
  snprintf(number, sizeof number, "%d", cells->count);
  MW_TRY(mw_table_add_text(out, mw_span_of(number)));
  for (int column = 0; column < cells->count; column++)
    MW_TRY(mw_table_add_text(out, cells->at[column]));
  return MW_OK;
}

mw_status mw_file_read_cells(const char *path, const char *names, mw_tensor **out) {
  MW_REQUIRE(path, names, out);
  MW_TABLE(table);
  MW_SCRATCH mw_cells *cells = NULL;
  MW_COLUMN(text, MW_UINT8);
  MW_TRY(mw_table_open(path, &table));
  MW_TRY(MW_NEW(&cells, 1));
  header found = find_header(&table, names, cells);
  if (found.score == 0)
    return mw_fail(MW_ERR_FORMAT, "%s has no header; a first row must name the columns, such as: %s", path, names);
  table.rows[found.row].text = without_comment_mark(table.rows[found.row].text);

  for (int64_t first = found.row; table.row_count > 0; first = 0) {
    for (int64_t row = first; row < table.row_count; row++) {
      if (memchr(table.rows[row].text.at, '\0', mw_span_length(table.rows[row].text)))
        return mw_fail_at(&table.reader, table.rows[row].line, "this is not text");
      MW_TRY(add_row(&text, table.rows[row], found.separator, cells));
    }
    MW_TRY(mw_table_read_on(&table));
  }
  return mw_column_tensor(&text, 0, out);
}
