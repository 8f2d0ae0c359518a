/* Rows and cells of delimited text, whatever the cells hold. A separator of ' ' stands for any run of blanks. */
#ifndef MW_IO_TEXT_CELLS_H
#define MW_IO_TEXT_CELLS_H

#include "io/text/reader.h"

/* In the order of preference, for text that several of them would split. */
#define MW_SEPARATORS "\t;|, "

/* A line, or several if a quoted cell holds line breaks. */
typedef struct mw_row {
  mw_span text;
  int64_t line;
} mw_row;

/* Up to `most` rows, which live until the next call. A count of 0 is the end of the file. */
mw_status mw_read_rows(mw_reader *reader, mw_row *rows, int64_t most, int64_t *count);

/* The separator that a row such as "sep=;" names, or 0. */
char mw_named_separator(mw_span row);

/* Takes the next cell, trimmed and without its quotes. After the last, `rest->at` is NULL. */
mw_span mw_next_cell(mw_span *rest, char separator);

/* If only blanks lie between `at` and the end of its cell, moves `rest` to the next cell. */
static inline bool mw_end_cell(mw_span *rest, const char *at, char separator) {
  const char *next = at;
  while (next < rest->end && mw_is_blank(*next) && (*next != separator || separator == ' '))
    next++;
  if (next == rest->end)
    rest->at = NULL;
  else if (separator == ' ' ? next > at : *next == separator)
    rest->at = next + (separator != ' ');
  else
    return false;
  return true;
}

/* Fills up to `most` cells, and gives their count without the empty ones at the end. */
int mw_split_cells(mw_span row, char separator, mw_span *cells, int most);

/* A cell's text as its author meant it: doubled quotes and the guard of mw_write_cell are undone. Gives the end. */
char *mw_copy_cell(mw_span cell, char *out);

/* Whether a spreadsheet would run text that begins so. */
static inline bool mw_starts_formula(char first) {
  return first == '=' || first == '+' || first == '-' || first == '@' || first == '\t' || first == '\r';
}

#endif
