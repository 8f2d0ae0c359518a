/* What the names in a table's header say. */
#ifndef MW_IO_POINTS_TABLE_HEADER_H
#define MW_IO_POINTS_TABLE_HEADER_H

#include "io/points/table.h"

enum { MW_MOST_COLUMNS = 1024 };

typedef struct mw_cells {
  int count;
  mw_span at[MW_MOST_COLUMNS];
} mw_cells;

/* Splits a row of names. Where blanks divide the cells, a unit in brackets stays with its name. */
void mw_split_header(mw_span row, char separator, mw_cells *names);

typedef enum mw_header_match { MW_NOT_A_HEADER, MW_HEADER, MW_AMBIGUOUS_HEADER } mw_header_match;

/* Looks for the coordinates, by the names in `wanted` if wanted[0] is not NULL, and fills the columns of `layout`. */
mw_header_match mw_match_header(const mw_cells *names, const char *const wanted[3], mw_table_layout *layout);

/* "mm", or anything in brackets. */
bool mw_is_unit(mw_span cell);

/* The name of a column that numbers or names the rows. */
bool mw_is_id_name(mw_span name);

#endif
