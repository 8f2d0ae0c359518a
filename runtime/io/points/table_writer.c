/* Writing points as rows of text. */
#include "io/points/table.h"

void mw_write_point(mw_outfile *file, const mw_part *vertices, int64_t row, int axes, const char *separator,
                    bool to_lps) {
  for (int axis = 0; axis < axes; axis++)
    mw_write_number(file, axis ? separator : "",
                    mw_part_coordinate(vertices, row, axis) * (to_lps && axis < 2 ? -1 : 1));
}

/* Only a table with a header gets labels. */
static mw_status write_table(const char *path, mw_geometry *geometry, const char *separator, bool has_header) {
  const mw_part *vertices = mw_geometry_use(geometry, "vertices");
  const mw_part *labels = has_header ? mw_geometry_use(geometry, "labels") : NULL;
  int axes = (int)mw_size(vertices->values, 1);
  MW_OUTFILE(file);
  MW_TRY(mw_outfile_open(path, &file));
  const char *const names[] = {"label", "x", "y", "z"};
  for (int column = !labels; has_header && column <= axes; column++) {
    mw_write_text(&file, names[column]);
    mw_write_text(&file, column < axes ? separator : "\n");
  }
  mw_span label_text = mw_part_text(labels);
  for (int64_t row = 0; row < mw_part_rows(vertices) && file.status == MW_OK; row++) {
    if (labels) {
      mw_write_cell(&file, mw_next_piece(&label_text, '\0'));
      mw_write_text(&file, separator);
    }
    mw_write_point(&file, vertices, row, axes, separator, false);
    mw_write_text(&file, "\n");
  }
  return mw_outfile_commit(&file);
}

mw_status mw_csv_write(const char *path, mw_geometry *geometry) {
  return write_table(path, geometry, ",", true);
}

mw_status mw_tsv_write(const char *path, mw_geometry *geometry) {
  return write_table(path, geometry, "\t", true);
}

mw_status mw_txt_write(const char *path, mw_geometry *geometry) {
  return write_table(path, geometry, " ", false);
}
