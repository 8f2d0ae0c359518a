#include "io/text/cells.h"

static const char *find(const char *at, const char *end, char wanted) {
  const char *found = memchr(at, wanted, end - at);
  return found ? found : end;
}

static bool divides_cells(char c) {
  return mw_is_blank(c) || strchr(MW_SEPARATORS, c);
}

/* The quote that answers the one at `opening`, or `end`. */
static const char *closing_quote(const char *opening, const char *end) {
  const char *at = find(opening + 1, end, '"');
  while (end - at >= 2 && at[1] == '"')
    at = find(at + 2, end, '"');
  return at;
}

/* Where a row ends that holds a quote before `line_end`; NULL if the window is too short to tell. Only a pair of
 * quotes round a whole cell hides line breaks, so a stray one swallows no rows. */
static const char *quoted_row_end(const mw_reader *reader, const char *line_end) {
  const char *start = reader->rest.at, *end = reader->rest.end;
  for (const char *at = find(start, line_end, '"'); at < line_end; at = find(at + 1, line_end, '"')) {
    if (at > start && !divides_cells(at[-1]))
      continue;
    const char *closing = closing_quote(at, end);
    if (end - closing < 2 && !reader->at_end && mw_span_length(reader->rest) < MW_WINDOW_BYTES / 2)
      return NULL;
    if (closing == end || (closing + 1 < end && !divides_cells(closing[1])))
      continue;
    at = closing;
    if (closing > line_end)
      line_end = find(closing, end, reader->newline);
  }
  return line_end;
}

static int64_t take_rows(mw_reader *reader, mw_row *rows, int64_t most) {
  const char *end = reader->rest.end, *quote = find(reader->rest.at, end, '"');
  int64_t count = 0;
  while (count < most && reader->rest.at < end) {
    const char *start = reader->rest.at, *line_end = find(start, end, reader->newline), *row_end = line_end;
    if (quote < line_end) {
      row_end = *start == '#' ? line_end : quoted_row_end(reader, line_end);
      quote = find(row_end ? row_end : end, end, '"');
    }
    if (!row_end || (row_end == end && !reader->at_end))
      break;
    rows[count++] = (mw_row){{start, row_end}, ++reader->line};
    for (const char *at = line_end; at < row_end; at++)
      reader->line += *at == reader->newline;
    reader->rest.at = row_end + (row_end < end);
  }
  return count;
}

mw_status mw_read_rows(mw_reader *reader, mw_row *rows, int64_t most, int64_t *count) {
  while ((*count = take_rows(reader, rows, most)) == 0 && !reader->at_end)
    MW_TRY(mw_reader_fill(reader));
  return *count ? mw_reader_check_text(reader, (mw_span){rows[0].text.at, rows[*count - 1].text.end}) : MW_OK;
}

mw_span mw_next_cell(mw_span *rest, char separator) {
  const char *start = rest->at, *end = rest->end;
  while (start < end && mw_is_blank(*start) && (*start != separator || separator == ' '))
    start++;
  if (start < end && *start == '"') {
    const char *closing = closing_quote(start, end);
    if (closing < end && mw_end_cell(rest, closing + 1, separator))
      return mw_trim((mw_span){start + 1, closing});
  }
  const char *stop = separator == ' ' ? mw_next_word(&(mw_span){start, end}).end : find(start, end, separator);
  mw_end_cell(rest, stop, separator);
  return mw_trim((mw_span){start, stop});
}
