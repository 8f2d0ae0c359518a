/* STL. Its triangles repeat their corners, which are joined into shared vertices. It is written as binary, unless that
 * would lose the division into solids or the digits of far-off coordinates. */
#include "io/points/records.h"

#include "io/points/surface.h"
#include "io/text/number.h"

#include <inttypes.h>

enum { TITLE_BYTES = 80, HEADER_BYTES = TITLE_BYTES + 4, RECORDS_AT_ONCE = 256 };

typedef struct __attribute__((packed)) record {
  float normal[3], corners[9];
  uint16_t attribute; /* a colour, for some programs */
} record;

static mw_status add_triangles(mw_column *corners, mw_geometry *geometry) {
  MW_COLUMN(ids, MW_INT64);
  MW_TRY(mw_weld(corners, &ids));
  MW_TRY(mw_geometry_add_column(geometry, "", "vertices", corners, 3));
  return mw_geometry_add_column(geometry, "", "faces", &ids, 3);
}

static mw_status read_binary(mw_source *source, const char *title, int64_t count, mw_geometry *geometry) {
  MW_COLUMN(corners, MW_FLOAT32);
  MW_COLUMN(attributes, MW_UINT16);
  MW_COLUMN(header, MW_UINT8);
  float *corner;
  uint16_t *attribute, any_attribute = 0;
  MW_TRY(mw_column_extend(&corners, 9 * count, &corner));
  MW_TRY(mw_column_extend(&attributes, count, &attribute));
  for (int64_t done = 0, piece; done < count; done += piece) {
    record records[RECORDS_AT_ONCE];
    piece = mw_min(count - done, RECORDS_AT_ONCE);
    MW_TRY(mw_source_read(source, records, piece * (int64_t)sizeof(record)));
    for (int64_t i = 0; i < piece; i++) {
      corner = mempcpy(corner, records[i].corners, sizeof records[i].corners);
      any_attribute |= attribute[done + i] = records[i].attribute;
    }
  }
  MW_TRY(add_triangles(&corners, geometry));
  if (any_attribute)
    MW_TRY(mw_geometry_add_column(geometry, "face", "attribute", &attributes, 0));
  MW_TRY(mw_column_append(&header, title, TITLE_BYTES));
  return mw_geometry_add_column(geometry, "", "stl_header", &header, 0);
}

typedef struct text_state {
  mw_column *corners, *names, *solid_ends; /* a name on a line, and a count of faces so far, for each solid */
  bool in_solid;
  int64_t facet_start; /* the count of corner values when the facet began */
} text_state;

static mw_status read_statement(const mw_reader *reader, mw_span line, text_state *state) {
  mw_span rest = line, keyword = mw_next_word(&rest);
  if (state->in_solid && mw_span_is(keyword, "vertex")) {
    double *corner;
    MW_TRY(mw_column_extend(state->corners, 3, &corner));
    for (int axis = 0; axis < 3; axis++)
      if (!mw_parse_number(mw_next_word(&rest), &corner[axis]))
        return mw_fail_at(reader, reader->line, "%s does not hold three numbers", mw_quoted(line).text);
  } else if (state->in_solid && mw_span_is(keyword, "endfacet")) {
    if (state->corners->count != state->facet_start + 9)
      return mw_fail_at(reader, reader->line, "the facet does not have three vertices");
    state->facet_start = state->corners->count;
  } else if (!state->in_solid && mw_span_starts(keyword, "solid")) {
    state->in_solid = true;
    MW_TRY(mw_column_append_line(state->names, mw_trim(rest)));
  } else if (state->in_solid && mw_span_starts(keyword, "endsolid") && state->facet_start == state->corners->count) {
    state->in_solid = false;
    MW_TRY(mw_column_append(state->solid_ends, &(int64_t){state->corners->count / 9}, 1));
  } else if (line.at < line.end && *line.at != MW_END_MARK && !mw_span_is_any(keyword, "facet outer endloop color")) {
    return mw_fail_at(reader, reader->line, "%s does not belong here in an STL file", mw_quoted(line).text);
  }
  return MW_OK;
}

static mw_status read_text(const char *path, mw_geometry *geometry) {
  MW_READER(reader);
  MW_COLUMN(corners, MW_FLOAT64);
  MW_COLUMN(names, MW_UINT8);
  MW_COLUMN(solid_ends, MW_INT64);
  text_state state = {.corners = &corners, .names = &names, .solid_ends = &solid_ends};
  mw_span line;
  MW_TRY(mw_reader_open(path, &reader));
  do {
    MW_TRY(mw_reader_line(&reader, &line));
    MW_TRY(read_statement(&reader, line, &state));
  } while (line.at);
  if (state.in_solid)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short: its last solid has no endsolid", path);
  MW_TRY(add_triangles(&corners, geometry));
  if (solid_ends.count > 1)
    MW_TRY(mw_geometry_add_column(geometry, "", "stl_solids", &solid_ends, 0));
  return mw_geometry_add_column(geometry, "", "stl_header", &names, 0);
}

/* A binary file may begin with "solid" too, so its size decides; failing that, the zero byte in its count. */
mw_status mw_stl_read(const char *path, MW_UNUSED const mw_geometry_opts *opts, mw_geometry *geometry) {
  MW_INPUT(file);
  char header[HEADER_BYTES];
  uint32_t count;
  MW_TRY(mw_input_open(path, &file));
  if (file.source.remaining < HEADER_BYTES)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short: it is too small to hold a triangle", path);
  MW_TRY(mw_source_read(&file.source, header, HEADER_BYTES));
  memcpy(&count, header + TITLE_BYTES, sizeof count);
  int64_t spare = file.source.remaining - count * (int64_t)sizeof(record);
  bool is_utf16 = memcmp(header, "\xFF\xFE", 2) == 0 || memcmp(header, "\xFE\xFF", 2) == 0;
  if (spare != 0 && (is_utf16 || !memchr(header, '\0', HEADER_BYTES)))
    return read_text(path, geometry);
  if (spare < 0 || spare >= (int64_t)sizeof(record))
    return mw_fail(MW_ERR_FORMAT, "%s is %s: its header promises %" PRIu32 " triangles, but it holds %" PRId64, path,
                   spare < 0 ? "cut short" : "damaged", count, file.source.remaining / (int64_t)sizeof(record));
  return read_binary(&file.source, header, count, geometry);
}

/* A mesh on its way into the file. */
typedef struct soup {
  const mw_part *vertices, *faces;
  mw_part triangles;
  mw_span header;
} soup;

static void unit_normal(const soup *mesh, int64_t triangle, double normal[3]) {
  mw_polygon_normal(mesh->vertices, &mesh->triangles, 3 * triangle, 3, normal);
  mw_normalize(normal);
}

static int64_t triangles_of(const soup *mesh, int64_t face) {
  return mw_max(mw_part_row_length(mesh->faces, face) - 2, 0);
}

static void write_binary(mw_outfile *file, const soup *mesh, const mw_part *attributes) {
  char title[TITLE_BYTES] = {0};
  memcpy(title, mesh->header.at, mw_min(mw_span_length(mesh->header), TITLE_BYTES));
  if (mw_span_starts((mw_span){title, title + TITLE_BYTES}, "solid")) /* which some programs take for text */
    memset(title, ' ', strlen("solid"));
  mw_write_bytes(file, title, TITLE_BYTES);
  mw_write_bytes(file, &(uint32_t){(uint32_t)mw_part_rows(&mesh->triangles)}, sizeof(uint32_t));
  for (int64_t face = 0, triangle = 0; face < mw_part_rows(mesh->faces) && file->status == MW_OK; face++) {
    for (int64_t end = triangle + triangles_of(mesh, face); triangle < end; triangle++) {
      double normal[3];
      unit_normal(mesh, triangle, normal);
      mw_write_bytes(file, (float[]){(float)normal[0], (float)normal[1], (float)normal[2]}, 3 * sizeof(float));
      for (int corner = 0; corner < 3; corner++)
        mw_write_triple(file, mesh->vertices, (int64_t)mw_part_value(&mesh->triangles, 3 * triangle + corner),
                        MW_FLOAT32);
      if (attributes)
        mw_write_values(file, attributes, face, 1, MW_UINT16);
      else
        mw_write_bytes(file, &(uint16_t){0}, sizeof(uint16_t));
    }
  }
}

static void write_facet(mw_outfile *file, const soup *mesh, int64_t triangle) {
  double normal[3];
  unit_normal(mesh, triangle, normal);
  for (int axis = 0; axis < 3; axis++)
    mw_write_number(file, axis ? " " : "\nfacet normal ", normal[axis]);
  mw_write_text(file, "\n  outer loop");
  for (int corner = 0; corner < 3; corner++) {
    int64_t vertex = (int64_t)mw_part_value(&mesh->triangles, 3 * triangle + corner);
    for (int axis = 0; axis < 3; axis++)
      mw_write_number(file, axis ? " " : "\n    vertex ", mw_part_coordinate(mesh->vertices, vertex, axis));
  }
  mw_write_text(file, "\n  endloop\nendfacet");
}

static void write_text(mw_outfile *file, const soup *mesh, const mw_part *solid_ends) {
  int64_t solids = solid_ends ? mw_count(solid_ends->values) : 1, count = mw_part_rows(&mesh->triangles);
  mw_span names = mesh->header;
  for (int64_t solid = 0, triangle = 0; solid < solids; solid++) {
    mw_span name = mw_next_piece(&names, '\n');
    name = mw_next_piece(&name, '\0');
    mw_write_text(file, "solid ");
    mw_write_span(file, name);
    double end = solid + 1 < solids ? mw_part_value(solid_ends, solid) : (double)count;
    for (; (double)triangle < end && triangle < count && file->status == MW_OK; triangle++)
      write_facet(file, mesh, triangle);
    mw_write_text(file, "\nendsolid ");
    mw_write_span(file, name);
    mw_write_text(file, "\n");
  }
}

mw_status mw_stl_write(const char *path, mw_geometry *geometry) {
  MW_OWNED mw_tensor *triangles = NULL;
  MW_TRY(mw_geometry_triangles(geometry, &triangles));
  if (mw_size(triangles, 0) == 0 || mw_size(triangles, 0) > UINT32_MAX)
    return mw_fail(MW_ERR_ARGUMENT, "STL holds from 1 to 2^32 - 1 triangles and no bare points; PLY holds either");
  soup mesh = {.vertices = mw_geometry_use(geometry, "vertices"),
               .faces = mw_geometry_use(geometry, "faces"),
               .triangles = {.values = triangles},
               .header = mw_part_text(mw_geometry_use(geometry, "stl_header"))};
  const mw_part *solid_ends = mw_geometry_use(geometry, "stl_solids");
  mw_geometry_use(geometry, "face_normals");

  MW_OUTFILE(file);
  MW_TRY(mw_outfile_open(path, &file));
  if (solid_ends || !mw_fits_float32(mesh.vertices->values))
    write_text(&file, &mesh, solid_ends);
  else
    write_binary(&file, &mesh, mw_geometry_use_values(geometry, "face", "attribute"));
  return mw_outfile_commit(&file);
}
