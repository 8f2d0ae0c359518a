/* 3D Slicer's .fcsv: comments of the form "# key = value", and then a row for each landmark. */
#include "io/points/table.h"

#include <math.h>

/* Slicer 5 adds a point's status after the columns that its header lists. */
enum { LABEL_COLUMN = 11, STATUS_COLUMN = 14, PLACED = 2 };

/* A spreadsheet that saves the file again quotes comments, pads them with separators and may change the separator. */
static mw_span comment_of(mw_span row) {
  row = mw_trim(row);
  mw_span_take(&row, "\"");
  while (row.at < row.end && strchr("\"" MW_SEPARATORS, row.end[-1]))
    row.end--;
  return row.at == row.end ? row : mw_table_comment(row);
}

static char separator_of(mw_span row) {
  mw_span cells[4];
  for (const char *candidate = MW_SEPARATORS; *candidate != ' '; candidate++)
    if (mw_split_cells(row, *candidate, cells, MW_LENGTH(cells)) == MW_LENGTH(cells) &&
        mw_read_cell(cells[1], &(mw_number){0}) != MW_CELL_TEXT)
      return *candidate;
  return ',';
}

static mw_status read_comments(const mw_table *table, mw_table_layout *layout) {
  for (; layout->first_row < table->row_count; layout->first_row++) {
    mw_row row = table->rows[layout->first_row];
    mw_span value = comment_of(row.text);
    if (!value.at && !mw_named_separator(row.text)) {
      layout->separator = separator_of(row.text);
      break;
    }
    mw_span key = value.at ? mw_trim(mw_next_piece(&value, '=')) : mw_span_of("");
    value = mw_trim(value);
    if (mw_span_is(key, "coordinatesystem")) {
      layout->is_lps = mw_span_is_any(value, "lps 1");
      if (!layout->is_lps && !mw_span_is_any(value, "ras 0"))
        return mw_fail_at(&table->reader, row.line, "the coordinate system %s is neither RAS nor LPS",
                          mw_quoted(value).text);
    } else if (mw_span_is(key, "columns") && mw_span_starts(value, "label")) { /* Slicer 3 */
      layout->label_column = 0;
    } else if (mw_span_is(key, "numpoints")) {
      mw_parse_integer(value, &layout->promised);
    }
  }
  return MW_OK;
}

mw_status mw_fcsv_read(const char *path, const mw_geometry_opts *opts, mw_geometry *geometry) {
  mw_table_layout layout = {.separator = ',',
                            .axes = 3,
                            .column = {1, 2, 3},
                            .label_column = LABEL_COLUMN,
                            .status_column = STATUS_COLUMN,
                            .placed = PLACED};
  MW_TABLE(table);
  MW_TRY(mw_table_open(path, &table));
  MW_TRY(read_comments(&table, &layout));
  return mw_table_read_points(&table, &layout, opts, geometry);
}

mw_status mw_fcsv_write(const char *path, mw_geometry *geometry) {
  const mw_part *vertices = mw_geometry_use(geometry, "vertices"), *labels = mw_geometry_use(geometry, "labels");
  mw_span label_text = mw_part_text(labels);
  MW_OUTFILE(file);
  MW_TRY(mw_outfile_open(path, &file));
  mw_write_text(&file, "# Markups fiducial file version = 5.0\n"
                       "# CoordinateSystem = LPS\n"
                       "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n");
  for (int64_t row = 0; row < mw_part_rows(vertices) && file.status == MW_OK; row++) {
    bool is_placed = true;
    for (int axis = 0; axis < 3; axis++)
      is_placed &= isfinite(mw_part_coordinate(vertices, row, axis));
    mw_write_number(&file, "", (double)row + 1);
    mw_write_text(&file, is_placed ? "," : ",0,0,0");
    mw_write_point(&file, vertices, row, is_placed ? 3 : 0, ",", true);
    mw_write_text(&file, ",0,0,0,1,1,1,0,");
    if (labels)
      mw_write_cell(&file, mw_next_piece(&label_text, '\0'));
    else
      mw_write_number(&file, "F-", (double)row + 1);
    mw_write_number(&file, ",,,", is_placed ? PLACED : 0);
    mw_write_text(&file, ",0\n");
  }
  return mw_outfile_commit(&file);
}
