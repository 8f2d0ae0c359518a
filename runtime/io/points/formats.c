#include "io/points/formats.h"

#include "core/check.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct file_format {
  const char *name;
  mw_geometry_reader *read;
  mw_geometry_writer *write;
  bool is_table;
  const char *remarks; /* the part in which 3D Slicer may have noted the coordinate system */
} file_format;

static const file_format formats[] = {
    {"ply", mw_ply_read, mw_ply_write, .remarks = "ply_header"},
    {"pcd", mw_pcd_read, mw_pcd_write, .is_table = false},
    {"obj", mw_obj_read, mw_obj_write, .remarks = "obj_header"},
    {"stl", mw_stl_read, mw_stl_write, .remarks = "stl_header"},
    {"npy", mw_array_read, mw_array_write, .is_table = false},
    {"fcsv", mw_fcsv_read, mw_fcsv_write, .is_table = false},
    {"elastix", mw_elastix_read, mw_elastix_write, .is_table = false},
    {"csv", mw_table_read, mw_csv_write, .is_table = true},
    {"tsv", mw_table_read, mw_tsv_write, .is_table = true},
    {"txt", mw_table_read, mw_txt_write, .is_table = true},
    {"xyz", mw_xyz_read, mw_txt_write, .is_table = true},
};

static bool is_marked_lps(const file_format *format, mw_geometry *geometry) {
  static const char mark[] = "SPACE=LPS";
  mw_span remarks = mw_part_text(format->remarks ? mw_geometry_find(geometry, format->remarks) : NULL);
  return memmem(remarks.at, mw_span_length(remarks), mark, strlen(mark));
}

/* From LPS to RAS, or back. The tensors are copied first, since they may be the caller's. */
static mw_status negate_x_and_y(mw_geometry *geometry) {
  for (mw_part *part = geometry->parts; part < geometry->parts + geometry->count; part++) {
    if (!mw_part_is_spatial(part->element, part->name))
      continue;
    mw_tensor *copy;
    MW_TRY(mw_clone(part->values, &copy));
    for (int64_t i = 0, count = mw_count(copy), axes = mw_size(copy, 1); i < count; i++)
      if (i % axes < 2)
        mw_store_value((char *)copy->data + i * mw_element_bytes(copy->dtype), copy->dtype, 0 - mw_part_value(part, i));
    mw_drop(&part->values);
    part->values = copy;
  }
  return MW_OK;
}

static mw_status find_format(const char *name, const file_format **out) {
  for (*out = formats; *out < formats + MW_LENGTH(formats); ++*out)
    if (strcmp((*out)->name, name) == 0)
      return MW_OK;
  return mw_fail(MW_ERR_ARGUMENT, "there is no point format %s", mw_quoted(mw_span_of(name)).text);
}

static bool is_finite_point(const mw_tensor *points, int64_t row) {
  bool finite = true;
  for (int64_t axes = mw_size(points, 1), i = row * axes; i < (row + 1) * axes; i++)
    finite &= points->dtype == MW_FLOAT32 ? isfinite(((const float *)points->data)[i])
                                          : isfinite(((const double *)points->data)[i]);
  return finite;
}

/* In place: nobody else has seen the points yet. */
static mw_status drop_missing_points(const char *path, mw_geometry *geometry) {
  mw_tensor *points = mw_geometry_find(geometry, "vertices")->values;
  int64_t rows = mw_size(points, 0), row_bytes = mw_bytes(points) / rows, count = 0, *kept;
  MW_COLUMN(numbers, MW_INT64);
  MW_TRY(mw_column_extend(&numbers, rows, &kept));
  for (int64_t row = 0; row < rows; row++) {
    if (!is_finite_point(points, row))
      continue;
    if (count < row)
      memcpy((char *)points->data + count * row_bytes, (char *)points->data + row * row_bytes, row_bytes);
    kept[count++] = row;
  }
  if (count == 0)
    return mw_fail(MW_ERR_FORMAT, "%s holds no points: all %" PRId64 " are missing or not finite", path, rows);
  if (count < rows)
    mw_warn("dropped %" PRId64 " of %" PRId64 " points, which are missing or not finite", rows - count, rows);
  points->shape.size[0] = numbers.count = count;
  return mw_geometry_add_column(geometry, "", "kept", &numbers, 0);
}

static mw_status read_into(const char *path, const file_format *format, const mw_geometry_opts *opts,
                           mw_geometry *geometry) {
  if (opts->columns[0] && !format->is_table)
    return mw_fail(MW_ERR_ARGUMENT, "%s is not a table, so it has no columns to choose", path);
  mw_status status = format->read(path, opts, geometry);
  const mw_part *vertices = mw_geometry_find(geometry, "vertices");
  if (status == MW_OK && (!vertices || mw_part_rows(vertices) == 0))
    return mw_fail(MW_ERR_FORMAT, "%s holds no points", path);
  if (status == MW_OK)
    status = mw_geometry_check(geometry);
  if (status == MW_ERR_ARGUMENT || status == MW_ERR_SHAPE || status == MW_ERR_TYPE)
    return mw_fail(MW_ERR_FORMAT, "%s: %s", path, mw_last_error());
  MW_TRY(status);
  if (is_marked_lps(format, geometry))
    MW_TRY(negate_x_and_y(geometry));
  return opts->points_only ? drop_missing_points(path, geometry) : MW_OK;
}

mw_status mw_geometry_read(const char *path, const char *format, const mw_geometry_opts *opts, mw_geometry **out) {
  MW_REQUIRE(path, format, out);
  mw_clear_warnings();
  const file_format *found;
  mw_geometry_opts options = {.size = sizeof options};
  mw_geometry *geometry;
  MW_TRY(find_format(format, &found));
  MW_TRY(mw_read_options("points.read", opts, &options, sizeof options));
  MW_TRY(mw_geometry_new(&geometry));
  mw_status status = read_into(path, found, &options, geometry);
  if (status == MW_OK)
    *out = geometry;
  else
    mw_geometry_free(geometry);
  return status;
}

static void warn_of_losses(const char *format, const mw_geometry *geometry) {
  char lost[200] = "";
  size_t used = 0;
  for (const mw_part *part = geometry->parts; part < geometry->parts + geometry->count; part++) {
    bool is_remark = !*part->element && strstr(part->name, "_header");
    if (!part->written && !is_remark && used < sizeof lost)
      used += snprintf(lost + used, sizeof lost - used, "%s%s%s%s", used ? ", " : "", part->element,
                       *part->element ? "." : "", part->name);
  }
  if (used)
    mw_warn("left out what the %s format cannot hold: %s%s", format, lost, used < sizeof lost ? "" : "...");
}

/* Works on a copy of the list of parts, which it may change. */
static mw_status write_copy(const char *path, const file_format *format, const mw_geometry *geometry,
                            mw_geometry *copy) {
  for (const mw_part *part = geometry->parts; part < geometry->parts + geometry->count; part++)
    MW_TRY(mw_geometry_add(copy, part->element, part->name, part->values, part->sizes));
  MW_TRY(mw_geometry_check(copy));
  if (is_marked_lps(format, copy))
    MW_TRY(negate_x_and_y(copy));
  MW_TRY(format->write(path, copy));
  warn_of_losses(format->name, copy);
  return MW_OK;
}

mw_status mw_geometry_write(const char *path, const char *format, const mw_geometry *geometry) {
  MW_REQUIRE(path, format, geometry);
  mw_clear_warnings();
  const file_format *found;
  mw_geometry *copy;
  MW_TRY(find_format(format, &found));
  MW_TRY(mw_geometry_new(&copy));
  mw_status status = write_copy(path, found, geometry, copy);
  mw_geometry_free(copy);
  if (status == MW_ERR_ARGUMENT || status == MW_ERR_SHAPE || status == MW_ERR_TYPE)
    return mw_fail(status, "cannot write %s: %s", path, mw_last_error());
  return status;
}
