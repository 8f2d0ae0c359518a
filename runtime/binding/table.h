/* Tables of text. Lua works out a table's layout from its first rows; these functions read and write the rest. Numbers
 * are ASCII, and all other cells pass through as bytes. A separator of ' ' stands for any run of blanks. */
#ifndef MW_BINDING_TABLE_H
#define MW_BINDING_TABLE_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

enum { MW_MOST_COLUMNS = 1024 };

/** The first rows, up to the `most`th that is neither empty nor a comment, as uint8 [bytes]. Each is "LINE LENGTH TEXT"
 * and a NUL, where LENGTH is that of the text before any comment. */
mw_status mw_table_rows(const char *path, int64_t most, mw_tensor **out);

enum { MW_CELL_EMPTY, MW_CELL_MISSING, MW_CELL_NUMBER, MW_CELL_TEXT };

typedef struct mw_cell {
  int start, end; /* in its row, without quotes */
  int kind;
  char mark; /* a number's decimal mark, or 0 */
  double value;
} mw_cell;

/** Fills up to MW_MOST_COLUMNS cells, and gives their count without the empty ones at the end. */
int mw_table_split(const char *row, char separator, mw_cell *cells);

typedef struct mw_table_layout {
  char separator;
  bool has_counts; /* a row of one number announces the points that follow, and is not one of them */
  int64_t first_line;
  int width; /* a number beyond this many cells means that the row is shifted; 0 allows any */
  int label_column;
  int count, axes;            /* numbers to take from a row; it must have cells for the first `axes` of them */
  int slots[MW_MOST_COLUMNS]; /* for each column, which of those it holds, from 1; or 0 */
} mw_table_layout;

/** out[0] gets the numbers as float64 [rows, count], with NaN for a missing one. out[1] gets the row and the line of
 * each gap, a row of nothing but separators, as int64 [gaps, 2]. With `labels`, out[2] gets each row's label and a NUL.
 * `totals` gets the first of the last rows that are labelled like a sum or a mean, or else the count of rows. */
mw_status mw_table_read(const char *path, const mw_table_layout *layout, bool labels, int64_t *totals,
                        mw_tensor *out[3]);

/** Copies the table `source` to `path` with other numbers in its slots, which are written with the decimal `mark`. If
 * `head` is not NULL, it replaces the lines before the first, and `separator` divides the cells. */
mw_status mw_table_rewrite(const char *source, const mw_table_layout *layout, const mw_tensor *numbers, char mark,
                           const char *head, char separator, const char *path);

/** Writes `head`, and then `pattern` for each row of `numbers` [rows, k]. There "#" stands for the row's next number,
 * and
 * "@" for the next of `labels`, which each end in NUL. `labels` may be NULL. */
mw_status mw_table_write(const char *path, const char *head, const char *pattern, const mw_tensor *numbers,
                         const mw_tensor *labels);

MW_END_API

#endif
