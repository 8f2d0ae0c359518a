/* Works out from a table's first rows how its cells are divided, where its points begin and which columns hold them. */
#include "io/points/table_header.h"

#include "core/memory.h"

#include <inttypes.h>
#include <math.h>

enum { SAMPLE_ROWS = 200 };

/* What the rows of points hold in one column. */
typedef struct column_facts {
  int numbers, texts, missing;
  int fractions; /* numbers with a decimal mark */
  int rises;     /* numbers greater than the one above */
  double first, last;
} column_facts;

typedef struct sample {
  const mw_table *table;
  int64_t end; /* rows before this one are looked at */
  char separator;
  const char *wanted[3]; /* header names */
  mw_cells cells;        /* of the row that was last split */
  column_facts columns[MW_MOST_COLUMNS];
  int width_counts[MW_MOST_COLUMNS + 1];
} sample;

typedef struct row_facts {
  int width, numbers, texts; /* a missing value counts as a number */
  bool badly_split;          /* a cell seems to hold several numbers */
} row_facts;

static bool holds_several_numbers(mw_span cell) {
  int digits = 0, dividers = 0;
  for (const char *at = cell.at; at < cell.end; at++) {
    if (!strchr("0123456789+-.eE" MW_SEPARATORS, *at))
      return false;
    digits += mw_is_digit(*at);
    dividers += strchr(MW_SEPARATORS, *at) != NULL;
  }
  return digits && dividers;
}

/* "3.5mm" and "(3.5)" are not labels, and must not turn a cloud flat in silence. The date "1.2.2024" is one. */
static bool is_faulty_number(mw_span cell) {
  mw_number number;
  bool is_bracketed = mw_span_take(&cell, "(") || mw_span_take(&cell, "[");
  const char *end = mw_scan_number(cell, true, &number);
  if (!end || (!number.mark && !is_bracketed))
    return holds_several_numbers(cell);
  return cell.end - end < 2 || *end != '.' || !mw_is_digit(end[1]);
}

static row_facts split_row(sample *s, int64_t row) {
  s->cells.count =
      mw_split_cells(mw_table_content(s->table->rows[row].text), s->separator, s->cells.at, MW_MOST_COLUMNS);
  row_facts facts = {.width = s->cells.count};
  for (int column = 0; column < facts.width; column++) {
    mw_cell_kind kind = mw_read_cell(s->cells.at[column], &(mw_number){0});
    facts.numbers += kind == MW_CELL_NUMBER || kind == MW_CELL_MISSING;
    facts.texts += kind == MW_CELL_TEXT;
    facts.badly_split |= kind == MW_CELL_TEXT && holds_several_numbers(s->cells.at[column]);
  }
  return facts;
}

/* Of the row that was last split. */
static mw_cell_kind kind_at(const sample *s, int column) {
  return column < s->cells.count ? mw_read_cell(s->cells.at[column], &(mw_number){0}) : MW_CELL_EMPTY;
}

static int count_coordinates(const sample *s, const mw_table_layout *layout) {
  int count = 0;
  for (int axis = 0; axis < layout->axes; axis++) {
    mw_cell_kind kind = kind_at(s, layout->column[axis]);
    count += kind == MW_CELL_NUMBER || kind == MW_CELL_MISSING;
  }
  return count;
}

/* The first row from `row` on that has cells, or the sample's end. */
static int64_t skip_empty_rows(sample *s, int64_t row) {
  while (row < s->end && split_row(s, row).width == 0)
    row++;
  return row;
}

static int64_t find_sample_end(const mw_table *table) {
  int64_t end = 0;
  for (int taken = 0; end < table->row_count && taken < SAMPLE_ROWS; end++)
    taken += mw_span_length(mw_trim(mw_table_content(table->rows[end].text))) > 0;
  return end;
}

/* The separator that finds numbers in the most rows, and leaves the fewest stuck together. */
static char find_separator(sample *s) {
  char best = ',';
  int best_score = 0;
  for (const char *candidate = MW_SEPARATORS; *candidate; candidate++) {
    int score = 0;
    s->separator = *candidate;
    for (int64_t row = 0; row < s->end; row++) {
      if (mw_named_separator(s->table->rows[row].text))
        return mw_named_separator(s->table->rows[row].text);
      row_facts facts = split_row(s, row);
      score += facts.numbers < 2 ? 0 : facts.badly_split ? 1 : 2;
    }
    /* Blanks split anything, a title or a label too, so they must win by more than a few rows. */
    if (score > best_score + (*candidate == ' ' ? best_score / 2 : 0)) {
      best = *candidate;
      best_score = score;
    }
  }
  return best;
}

static mw_header_match match_row(sample *s, mw_span text, mw_table_layout *layout) {
  mw_split_header(text, s->separator, &s->cells);
  return mw_match_header(&s->cells, s->wanted, layout);
}

/* NumPy and CloudCompare put the header into a comment, and some name their first column "#". */
static mw_header_match match_comment(sample *s, int64_t row, mw_table_layout *layout) {
  int64_t next = skip_empty_rows(s, row + 1);
  row_facts below = next < s->end ? split_row(s, next) : (row_facts){0};
  mw_span forms[] = {mw_table_comment(s->table->rows[row].text), s->table->rows[row].text};
  for (int form = 0; form < MW_LENGTH(forms) && below.numbers >= 2; form++) {
    mw_header_match match = match_row(s, forms[form], layout);
    if (match && layout->width == below.width && (form == 0 || mw_span_is(s->cells.at[0], "#")))
      return match;
  }
  return MW_NOT_A_HEADER;
}

/* The last row that names the coordinates before the points begin; a title may name them too. */
static mw_header_match find_header(sample *s, mw_table_layout *layout) {
  mw_header_match found = MW_NOT_A_HEADER;
  for (int64_t row = 0; row < s->end; row++) {
    mw_span text = s->table->rows[row].text;
    row_facts facts = split_row(s, row);
    if (found && facts.numbers >= 2 && count_coordinates(s, layout) == layout->axes)
      break;
    mw_table_layout candidate = *layout;
    mw_header_match match = mw_table_comment(text).at ? match_comment(s, row, &candidate)
                            : facts.numbers < 2       ? match_row(s, text, &candidate)
                                                      : MW_NOT_A_HEADER;
    if (match) {
      found = match;
      *layout = candidate;
      layout->first_row = row + 1;
    }
  }
  return found;
}

/* Looks at the rows of the commonest width among those with numbers, and gives that width; 0 if there are none. */
static int survey_columns(sample *s, int64_t first_row) {
  int width = 0;
  memset(s->width_counts, 0, sizeof s->width_counts);
  for (int64_t row = first_row; row < s->end; row++) {
    row_facts facts = split_row(s, row);
    if (facts.numbers >= 2 && ++s->width_counts[facts.width] > s->width_counts[width] - (facts.width > width))
      width = facts.width;
  }
  memset(s->columns, 0, sizeof s->columns);
  for (int64_t row = first_row; row < s->end; row++) {
    row_facts facts = split_row(s, row);
    for (int column = 0; facts.numbers >= 2 && facts.width == width && column < width; column++) {
      column_facts *tally = &s->columns[column];
      mw_number number;
      mw_cell_kind kind = mw_read_cell(s->cells.at[column], &number);
      if (kind == MW_CELL_NUMBER) {
        tally->rises += tally->numbers && number.value > tally->last;
        tally->first = tally->numbers++ ? tally->first : number.value;
        tally->last = number.value;
        tally->fractions += number.value != floor(number.value);
      }
      bool is_faulty = kind == MW_CELL_TEXT && is_faulty_number(s->cells.at[column]);
      tally->missing += kind == MW_CELL_MISSING || is_faulty;
      tally->texts += kind == MW_CELL_TEXT && !is_faulty;
    }
  }
  return width;
}

static bool is_numeric(const column_facts *column) {
  return column->numbers + column->missing >= mw_max(column->texts, 1);
}

/* Whole numbers that go up by one; or by more, if the next column's fractions set them apart. */
static bool counts_rows(const column_facts *column) {
  if (column->numbers == 0 || column->fractions || column->rises != column->numbers - 1)
    return false;
  if (column->numbers == 1)
    return column->first == 0 || column->first == 1;
  return column->last - column->first == column->rises || (column->numbers > 2 && column[1].fractions);
}

static void find_label_column(const sample *s, int width, mw_table_layout *layout) {
  for (int column = 0; column < width && layout->label_column == MW_NO_COLUMN; column++)
    if (s->columns[column].texts && !is_numeric(&s->columns[column]))
      layout->label_column = column;
}

/* R leaves the column of row names out of its header. */
static void shift_past_row_names(mw_table_layout *layout) {
  for (int axis = 0; axis < layout->axes; axis++)
    layout->column[axis]++;
  layout->label_column += layout->label_column != MW_NO_COLUMN;
  layout->status_column += layout->status_column != MW_NO_COLUMN;
  layout->width++;
}

/* Of the row that was last split. */
static bool is_row_of_units(const sample *s, const mw_table_layout *layout) {
  bool is_unlabelled = layout->label_column != MW_NO_COLUMN && kind_at(s, layout->label_column) == MW_CELL_EMPTY;
  bool has_unit = false;
  for (int column = 0; column < s->cells.count; column++) {
    if (kind_at(s, column) == MW_CELL_NUMBER)
      return false;
    if (column != layout->label_column)
      has_unit |= mw_is_unit(s->cells.at[column]) || (is_unlabelled && mw_span_is(s->cells.at[column], "-"));
  }
  return has_unit;
}

/* Beside x and y, a column of numbers that is neither an id nor a label may be z under another name. */
static void warn_of_unnamed_z(sample *s, int64_t header_row, int width, const mw_table_layout *layout) {
  if (layout->axes != 2 || s->wanted[0])
    return;
  mw_span header = s->table->rows[header_row].text, comment = mw_table_comment(header);
  mw_split_header(comment.at ? comment : header, s->separator, &s->cells);
  int unnamed = (int)mw_max(layout->width - s->cells.count, 0);
  for (int column = unnamed; column < mw_min(width, layout->width); column++) {
    mw_span name = s->cells.at[column - unnamed];
    bool is_used = column == layout->column[0] || column == layout->column[1] || column == layout->label_column;
    if (!is_used && s->columns[column].numbers && is_numeric(&s->columns[column]) && !mw_is_id_name(name)) {
      mw_warn("the points are 2-D; if the column %s is their z, name it z, or give the option columns",
              mw_quoted(name).text);
      return;
    }
  }
}

static mw_status follow_header(sample *s, mw_table_layout *layout) {
  const mw_table *table = s->table;
  int64_t header_row = layout->first_row - 1, header_line = table->rows[header_row].line;
  for (int64_t row = 0; row < header_row; row++)
    if (split_row(s, row).width == layout->width && count_coordinates(s, layout) == layout->axes)
      return mw_fail_at(&table->reader, table->rows[row].line,
                        "this looks like a point, but the header comes later, on line %" PRId64
                        "; move the header to the top, or begin this line with #",
                        header_line);

  int64_t below = skip_empty_rows(s, layout->first_row);
  if (below < s->end && is_row_of_units(s, layout))
    layout->first_row = below + 1;
  int width = survey_columns(s, layout->first_row);
  const column_facts *first = &s->columns[0];
  if (width == layout->width + 1 && s->separator != ',' &&
      (!is_numeric(first) || (first->first == 1 && counts_rows(first))))
    shift_past_row_names(layout);
  find_label_column(s, width, layout);
  warn_of_unnamed_z(s, header_row, width, layout);
  return MW_OK;
}

/* Without a header, the points begin at the first row that is at all like one, so that a typo there is reported and not
 * taken for a title. */
static int64_t find_first_point(sample *s, const mw_table_layout *layout, int width) {
  int text_columns = 0;
  for (int column = 0; column < width; column++)
    text_columns += !is_numeric(&s->columns[column]);
  for (int64_t row = 0; row < s->end; row++) {
    row_facts facts = split_row(s, row);
    int coordinates = count_coordinates(s, layout);
    if (coordinates == layout->axes || (facts.numbers >= 2 && facts.texts == 0) ||
        (coordinates > 0 && facts.width == width && facts.texts <= text_columns + 1))
      return row;
  }
  return s->end;
}

/* pandas names columns 0, 1, 2 unless it is told otherwise. */
static bool numbers_the_columns(const sample *s, int first_column) {
  int64_t number;
  for (int column = first_column; column < s->cells.count; column++)
    if (!mw_parse_integer(s->cells.at[column], &number) || number != column - first_column)
      return false;
  return s->cells.count >= first_column + 2;
}

static bool has_id_column(sample *s, int64_t first_row, int column, int width) {
  for (int64_t row = first_row - 1; row >= 0; row--) {
    row_facts facts = split_row(s, row);
    if (facts.width > 0)
      return facts.width == width && mw_is_id_name(s->cells.at[column]);
  }
  return false;
}

static mw_status choose_columns(sample *s, int width, bool leading, mw_table_layout *layout) {
  int numeric[MW_MOST_COLUMNS], count = 0;
  for (int column = 0; column < width; column++)
    if (is_numeric(&s->columns[column]))
      numeric[count++] = column;
  layout->axes = (int)mw_min(count, 3);
  memcpy(layout->column, numeric, layout->axes * sizeof *numeric);
  int64_t row = find_first_point(s, layout, width);
  if (count < 2 || row == s->end)
    return mw_fail(MW_ERR_FORMAT, "%s holds no points: no two columns hold numbers", s->table->reader.name);

  const column_facts *first = &s->columns[numeric[0]];
  bool has_ids =
      (count > 2 && has_id_column(s, row, numeric[0], width)) || (count == 4 && !leading && counts_rows(first));
  if (count - has_ids > 3 && !leading)
    return mw_fail_at(&s->table->reader, s->table->rows[row].line,
                      "there are %d columns of numbers, and no header says which are the coordinates; name them x, y "
                      "and z in a first row, or give the option columns",
                      count);
  if (count == 3 && !has_ids && !leading && first->numbers > 3 && counts_rows(first) && first[1].fractions)
    mw_warn("the first column counts the rows, but is taken for x; if it holds ids, add the header id, x, y");
  layout->axes = (int)mw_min(count - has_ids, 3);
  memcpy(layout->column, numeric + has_ids, layout->axes * sizeof *numeric);
  return MW_OK;
}

/* Whether `row` and the next begin with the names x and y. */
static bool has_axes_in_rows(sample *s, int64_t row) {
  if (split_row(s, row).width == 0 || !mw_span_is(s->cells.at[0], "x"))
    return false;
  return skip_empty_rows(s, row + 1) < s->end && mw_span_is(s->cells.at[0], "y");
}

static mw_status do_without_header(sample *s, bool leading, mw_table_layout *layout) {
  int64_t top = skip_empty_rows(s, 0);
  if (top == s->end)
    return mw_fail(MW_ERR_FORMAT, "%s holds no points", s->table->reader.name);
  bool has_index_header = mw_span_length(s->cells.at[0]) == 0 && numbers_the_columns(s, 1);
  bool may_be_header = numbers_the_columns(s, 0);
  if (leading && s->cells.count == 1) /* a scanner's .pts begins with its count */
    mw_parse_integer(s->cells.at[0], &layout->promised);
  if (layout->axes == 0 && has_axes_in_rows(s, top))
    return mw_fail_at(&s->table->reader, s->table->rows[top].line,
                      "x and y name rows, but each point must have a row of its own; transpose the table");
  int width = survey_columns(s, top + has_index_header);
  if (has_index_header)
    s->columns[0] = (column_facts){0};
  for (int axis = 0; axis < layout->axes; axis++)
    if (layout->column[axis] >= width)
      return mw_fail(MW_ERR_FORMAT, "%s has no column %d: it has %d, counted from 0", s->table->reader.name,
                     layout->column[axis], width);
  if (layout->axes == 0)
    MW_TRY(choose_columns(s, width, leading, layout));
  layout->first_row = has_index_header ? top + 1 : find_first_point(s, layout, width);
  if (layout->first_row == s->end)
    return mw_fail(MW_ERR_FORMAT, "%s holds no numbers in the chosen columns", s->table->reader.name);
  if (may_be_header && s->columns[0].fractions > 0)
    mw_warn("line %" PRId64 " numbers the columns, but is taken for a point; if it is a header, remove it",
            s->table->rows[top].line);
  layout->width = leading ? 0 : width;
  find_label_column(s, width, layout);
  return MW_OK;
}

/* Columns given by number go into `layout`, and those given by name into the sample. */
static mw_status take_wanted_columns(sample *s, const char *const columns[3], mw_table_layout *layout) {
  if (columns[0] && !columns[1])
    return mw_fail(MW_ERR_ARGUMENT, "two or three columns must be chosen");
  for (int64_t number; layout->axes < 3 && columns[layout->axes]; layout->axes++) {
    if (!mw_parse_integer(mw_span_of(columns[layout->axes]), &number) || number < 0 || number >= MW_MOST_COLUMNS) {
      memcpy(s->wanted, columns, sizeof s->wanted);
      layout->axes = 0;
      break;
    }
    layout->column[layout->axes] = (int)number;
  }
  return MW_OK;
}

mw_status mw_table_find_layout(const mw_table *table, const mw_geometry_opts *opts, bool leading,
                               mw_table_layout *layout) {
  MW_SCRATCH sample *s = NULL;
  MW_TRY(MW_NEW(&s, 1));
  *s = (sample){.table = table, .end = find_sample_end(table)};
  *layout = (mw_table_layout){.label_column = MW_NO_COLUMN, .status_column = MW_NO_COLUMN, .may_have_totals = true};
  MW_TRY(take_wanted_columns(s, opts->columns, layout));
  layout->separator = s->separator = find_separator(s);

  mw_header_match match = layout->axes ? MW_NOT_A_HEADER : find_header(s, layout);
  if (match == MW_AMBIGUOUS_HEADER)
    return mw_fail_at(
        &table->reader, table->rows[layout->first_row - 1].line,
        "the header %s names a coordinate more than once; keep one x, y and z, or give the option columns",
        mw_quoted(mw_trim(table->rows[layout->first_row - 1].text)).text);
  if (match && layout->has_doubtful_z)
    mw_warn("column %d (from 0) is taken for z; if it is something else, give the option columns", layout->column[2]);
  if (match)
    return follow_header(s, layout);
  if (s->wanted[0])
    return mw_fail(MW_ERR_FORMAT, "%s has no header with the chosen columns, from %s on", table->reader.name,
                   mw_quoted(mw_span_of(s->wanted[0])).text);
  return do_without_header(s, leading, layout);
}
