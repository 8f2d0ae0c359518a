/* Points in rows of text. table_layout.c works out where they are, table.c reads them, and table_writer.c
 * writes them. */
#ifndef MW_IO_POINTS_TABLE_H
#define MW_IO_POINTS_TABLE_H

#include "io/points/formats.h"
#include "io/text/cells.h"
#include "io/text/number.h"
#include "io/text/outfile.h"

enum { MW_NO_COLUMN = -1 };

typedef struct mw_table_layout {
  char separator;
  int64_t first_row; /* where the points begin among the first rows */
  int axes, column[3];
  int width; /* a number beyond this many cells means that the row is shifted; 0 allows any */
  int label_column;
  int status_column; /* a point is missing unless this cell is empty or holds `placed` */
  double placed;
  int64_t promised; /* the number of points that the file announces, or 0 */
  bool is_lps;
  bool has_doubtful_z;  /* its name says more than that of x does, as "z-score" beside "x" */
  bool may_have_totals; /* last rows that are labelled like a sum or a mean are not points */
} mw_table_layout;

typedef struct mw_table {
  mw_reader reader;
  int64_t line_count;
  mw_row *rows; /* the first rows of the file, until the points are read */
  int64_t row_count;
} mw_table;

/* `MW_TABLE(table);` declares one that is closed at the end of its scope. */
#define MW_TABLE(name) __attribute__((cleanup(mw_table_close))) mw_table name = {.reader = MW_CLOSED_READER}

mw_status mw_table_open(const char *path, mw_table *table);
void mw_table_close(mw_table *table);

/* Replaces `rows` with those that follow. A count of 0 is the end of the file. */
mw_status mw_table_read_on(mw_table *table);

/* Adds a cell's text and a NUL. */
mw_status mw_table_add_text(mw_column *texts, mw_span cell);

/* `leading` says that without a header the coordinates are the first three numbers. */
mw_status mw_table_find_layout(const mw_table *table, const mw_geometry_opts *opts, bool leading,
                               mw_table_layout *layout);

mw_status mw_table_read_points(mw_table *table, const mw_table_layout *layout, const mw_geometry_opts *opts,
                               mw_geometry *geometry);

/* A row without its comment, and the text of a row that is all comment (`at` is NULL for any other). */
mw_span mw_table_content(mw_span row);
mw_span mw_table_comment(mw_span row);

typedef enum mw_cell_kind { MW_CELL_EMPTY, MW_CELL_MISSING, MW_CELL_NUMBER, MW_CELL_TEXT } mw_cell_kind;

/* Reads a number however people spell it. Any other kind gives NaN. */
mw_cell_kind mw_read_cell(mw_span cell, mw_number *number);

/* A point's coordinates with `separator` between them. */
void mw_write_point(mw_outfile *file, const mw_part *vertices, int64_t row, int axes, const char *separator,
                    bool to_lps);

/* elastix names its files .txt, so the reader of tables asks. */
bool mw_is_elastix(const mw_table *table);
mw_status mw_elastix_read_table(mw_table *table, const mw_geometry_opts *opts, mw_geometry *geometry);

#endif
