/* elastix's point files: "point" or "index", a count, and then LPS coordinates or voxel indices. The
 * outputpoints.txt of transformix is read too. */
#include "io/points/table.h"

#include <inttypes.h>

static int64_t next_filled_row(const mw_table *table, int64_t row, mw_span *text) {
  for (*text = mw_span_of(""); row < table->row_count; row++)
    if (mw_span_length(*text = mw_trim(mw_table_content(table->rows[row].text))) > 0)
      break;
  return row;
}

typedef struct preamble {
  bool is_index;
  int64_t count, end_row;
} preamble;

static bool read_preamble(const mw_table *table, preamble *out) {
  mw_span kind, count;
  out->end_row = next_filled_row(table, next_filled_row(table, 0, &kind) + 1, &count) + 1;
  out->is_index = mw_span_is(kind, "index");
  return (out->is_index || mw_span_is(kind, "point")) && mw_parse_integer(count, &out->count);
}

/* Each row of transformix reads "Point 0 ; ... ; OutputPoint = [ x y z ] ; ...". */
static bool find_output_point(const mw_table *table, mw_table_layout *layout) {
  mw_span row, words[64];
  next_filled_row(table, 0, &row);
  int count = mw_split_cells(row, ' ', words, MW_LENGTH(words));
  for (int at = 1; at + 5 < count && mw_span_is(words[0], "point"); at++) {
    if (mw_span_is(words[at], "outputpoint") && mw_span_is(words[at + 2], "[")) {
      layout->axes = mw_span_is(words[at + 5], "]") ? 2 : 3;
      for (int axis = 0; axis < layout->axes; axis++)
        layout->column[axis] = at + 3 + axis;
      return true;
    }
  }
  return false;
}

bool mw_is_elastix(const mw_table *table) {
  return read_preamble(table, &(preamble){0}) || find_output_point(table, &(mw_table_layout){0});
}

mw_status mw_elastix_read_table(mw_table *table, const mw_geometry_opts *opts, mw_geometry *geometry) {
  const char *name = table->reader.name;
  mw_table_layout layout = {.separator = ' ',
                            .column = {0, 1, 2},
                            .label_column = MW_NO_COLUMN,
                            .status_column = MW_NO_COLUMN,
                            .is_lps = true};
  if (find_output_point(table, &layout))
    return mw_table_read_points(table, &layout, opts, geometry);

  preamble head;
  if (!read_preamble(table, &head))
    return mw_fail(MW_ERR_FORMAT, "%s is not an elastix point file, which begins with \"point\" and a count", name);
  mw_span first, cells[4];
  next_filled_row(table, head.end_row, &first);
  layout.width = layout.axes = mw_split_cells(first, ' ', cells, MW_LENGTH(cells)) == 2 ? 2 : 3;
  layout.first_row = head.end_row;
  layout.is_lps = !head.is_index;
  MW_TRY(mw_table_read_points(table, &layout, opts, geometry));
  int64_t count = mw_part_rows(mw_geometry_find(geometry, "vertices"));
  if (count != head.count)
    return mw_fail(MW_ERR_FORMAT, "%s is %s: its header promises %" PRId64 " points, but it holds %" PRId64, name,
                   count < head.count ? "cut short" : "damaged", head.count, count);
  if (head.is_index)
    mw_warn("these are voxel indices (x, y, z), not positions; an image's affine makes them so");
  return MW_OK;
}

mw_status mw_elastix_read(const char *path, const mw_geometry_opts *opts, mw_geometry *geometry) {
  MW_TABLE(table);
  MW_TRY(mw_table_open(path, &table));
  return mw_elastix_read_table(&table, opts, geometry);
}

mw_status mw_elastix_write(const char *path, mw_geometry *geometry) {
  const mw_part *vertices = mw_geometry_use(geometry, "vertices");
  MW_OUTFILE(file);
  MW_TRY(mw_outfile_open(path, &file));
  mw_write_number(&file, "point\n", (double)mw_part_rows(vertices));
  mw_write_text(&file, "\n");
  for (int64_t row = 0; row < mw_part_rows(vertices) && file.status == MW_OK; row++) {
    mw_write_point(&file, vertices, row, (int)mw_size(vertices->values, 1), " ", true);
    mw_write_text(&file, "\n");
  }
  return mw_outfile_commit(&file);
}
