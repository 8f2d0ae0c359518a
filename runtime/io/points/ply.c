/* PLY. Text and both byte orders are read; little-endian binary is written. */
#include "io/points/records.h"

#include "core/memory.h"
#include "io/text/number.h"

#include <math.h>

enum { MOST_ELEMENTS = 64 };

static const struct {
  mw_dtype dtype;
  const char *name, *alias;
} types[] = {{MW_INT8, "char", "int8"},        {MW_UINT8, "uchar", "uint8"},      {MW_INT16, "short", "int16"},
             {MW_UINT16, "ushort", "uint16"},  {MW_INT32, "int", "int32"},        {MW_UINT32, "uint", "uint32"},
             {MW_FLOAT32, "float", "float32"}, {MW_FLOAT64, "double", "float64"}, {MW_INT64, "int64", "int64"},
             {MW_UINT64, "uint64", "uint64"}};

typedef struct header {
  bool has_format;
  mw_record_encoding encoding;
  int64_t element_count, field_count;
  mw_records elements[MOST_ELEMENTS];
  mw_record_field fields[MW_MOST_PARTS];
} header;

static mw_status parse_type(const mw_reader *reader, mw_span word, mw_dtype *out) {
  for (int i = 0; i < MW_LENGTH(types); i++) {
    *out = types[i].dtype;
    if (mw_span_is(word, types[i].name) || mw_span_is(word, types[i].alias))
      return MW_OK;
  }
  return mw_fail_at(reader, reader->line, "%s is not a type of PLY", mw_quoted(word).text);
}

static mw_status parse_format(const mw_reader *reader, mw_span line, header *head) {
  static const char *const names[] = {
      [MW_TEXT] = "ascii", [MW_LITTLE_ENDIAN] = "binary_little_endian", [MW_BIG_ENDIAN] = "binary_big_endian"};
  mw_span word = mw_next_word(&line);
  head->has_format = true;
  for (head->encoding = 0; head->encoding < MW_LENGTH(names); head->encoding++)
    if (mw_span_is(word, names[head->encoding]))
      return MW_OK;
  return mw_fail_at(reader, reader->line, "%s is not a format of PLY", mw_quoted(word).text);
}

static mw_status parse_element(const mw_reader *reader, mw_span line, header *head) {
  if (head->element_count == MOST_ELEMENTS)
    return mw_fail_at(reader, reader->line, "there are more than the limit of %d elements", MOST_ELEMENTS);
  mw_records *element = &head->elements[head->element_count++];
  *element = (mw_records){.fields = head->fields + head->field_count};
  MW_TRY(mw_copy_name(reader, mw_next_word(&line), element->element));
  if (!mw_parse_integer(mw_trim(line), &element->rows) || element->rows < 0)
    return mw_fail_at(reader, reader->line, "%s is not a count", mw_quoted(mw_trim(line)).text);
  return MW_OK;
}

static mw_status parse_property(const mw_reader *reader, mw_span line, header *head) {
  if (head->element_count == 0)
    return mw_fail_at(reader, reader->line, "a property comes before any element");
  if (head->field_count == MW_MOST_PARTS)
    return mw_fail_at(reader, reader->line, "there are more than the limit of %d properties", MW_MOST_PARTS);
  mw_record_field *field = &head->fields[head->field_count++];
  head->elements[head->element_count - 1].field_count++;
  mw_span word = mw_next_word(&line);
  *field = (mw_record_field){.width = !mw_span_is(word, "list")};
  if (!field->width) {
    MW_TRY(parse_type(reader, mw_next_word(&line), &field->size_type));
    if (!mw_is_integer(field->size_type) || mw_element_bytes(field->size_type) == 8)
      return mw_fail_at(reader, reader->line, "the length of a list must have an integer type of up to 32 bits");
    word = mw_next_word(&line);
  }
  MW_TRY(parse_type(reader, word, &field->dtype));
  return mw_copy_name(reader, mw_next_word(&line), field->name);
}

static mw_status read_header(mw_reader *reader, header *head, mw_column *comments) {
  mw_span line;
  do
    MW_TRY(mw_reader_line(reader, &line));
  while (line.at && line.at == line.end);
  if (!mw_span_is(line, "ply"))
    return mw_fail(MW_ERR_FORMAT, "%s is not a PLY file, which begins with \"ply\"", reader->name);
  while (true) {
    MW_TRY(mw_reader_line(reader, &line));
    if (!line.at)
      return mw_fail(MW_ERR_FORMAT, "%s is cut short: its header has no end_header", reader->name);
    mw_span rest = line, keyword = mw_next_word(&rest);
    if (mw_span_is(keyword, "end_header"))
      return head->has_format ? MW_OK : mw_fail_at(reader, reader->line, "the header names no format");
    if (mw_span_is(keyword, "format"))
      MW_TRY(parse_format(reader, rest, head));
    else if (mw_span_is(keyword, "element"))
      MW_TRY(parse_element(reader, rest, head));
    else if (mw_span_is(keyword, "property"))
      MW_TRY(parse_property(reader, rest, head));
    else if (mw_span_is_any(keyword, "comment obj_info"))
      MW_TRY(mw_column_append_line(comments, line));
    else if (line.at < line.end)
      return mw_fail_at(reader, reader->line, "%s does not belong in a PLY header", mw_quoted(line).text);
  }
}

mw_status mw_ply_read(const char *path, const mw_geometry_opts *opts, mw_geometry *geometry) {
  MW_READER(reader);
  MW_COLUMN(comments, MW_UINT8);
  MW_SCRATCH header *head = NULL;
  MW_TRY(MW_NEW(&head, 1));
  head->has_format = false;
  head->element_count = head->field_count = 0;
  MW_TRY(mw_reader_open(path, &reader));
  MW_TRY(read_header(&reader, head, &comments));
  for (int64_t i = 0; i < head->element_count; i++)
    MW_TRY(mw_records_read(&reader, &head->elements[i], head->encoding, opts, geometry));
  MW_TRY(mw_records_end(&reader));
  return mw_geometry_add_column(geometry, "", "ply_header", &comments, 0);
}

/* A part on its way into the file. */
typedef struct property {
  const char *element;
  const mw_part *part;
  const char *const *triple; /* the names of its three columns, or NULL */
  const char *name;
  bool is_list;
  mw_dtype dtype, size_type;
  int64_t next; /* the first value that is not yet written */
} property;

/* Few programs read 64-bit integers from PLY, so they are written only where no other type holds the values. */
static mw_dtype stored_type(const mw_part *part) {
  if (mw_is_real(part->values->dtype) || mw_element_bytes(part->values->dtype) < 8)
    return part->values->dtype;
  double greatest = 0;
  for (int64_t i = 0, count = mw_count(part->values); i < count; i++)
    greatest = fmax(greatest, fabs(mw_part_value(part, i)));
  return greatest <= INT32_MAX ? MW_INT32 : greatest < 0x1p53 ? MW_FLOAT64 : part->values->dtype;
}

static property make_property(const char *element, const mw_part *part, const char *name, const char *const *triple) {
  property made = {element, part, triple, name, .dtype = stored_type(part), .size_type = MW_UINT8};
  made.is_list = !triple && (part->sizes || part->values->shape.rank == 2);
  for (int64_t row = 0; made.is_list && row < mw_part_rows(part); row++)
    if (mw_part_row_length(part, row) > UINT8_MAX)
      made.size_type = MW_UINT32;
  return made;
}

/* Each element's properties stand together, and the vertices come first. */
static int64_t list_properties(mw_geometry *geometry, property *list) {
  static const char *const position[] = {"x", "y", "z"}, *const normal[] = {"nx", "ny", "nz"};
  static const struct {
    const char *part, *element, *const *triple;
  } known[] = {{"vertices", "vertex", position},
               {"normals", "vertex", normal},
               {"faces", "face", NULL},
               {"face_normals", "face", normal}};
  int64_t count = 0;
  for (int i = 0; i < MW_LENGTH(known); i++) {
    const mw_part *part = mw_geometry_use(geometry, known[i].part);
    if (part)
      list[count++] = make_property(known[i].element, part, "vertex_indices", known[i].triple);
  }
  for (mw_part *part = geometry->parts; part < geometry->parts + geometry->count; part++) {
    if (!*part->element)
      continue;
    int64_t at = count;
    while (at > 0 && strcmp(list[at - 1].element, part->element) != 0)
      at--;
    at = at ? at : count;
    memmove(list + at + 1, list + at, (count++ - at) * sizeof *list);
    list[at] = make_property(part->element, part, part->name, NULL);
    part->written = true;
  }
  return count;
}

static void write_type(mw_outfile *file, mw_dtype dtype) {
  for (int i = 0; i < MW_LENGTH(types); i++)
    if (types[i].dtype == dtype)
      mw_write_text(file, types[i].name);
  mw_write_text(file, " ");
}

static void write_header(mw_outfile *file, mw_span comments, const property *list, int64_t count) {
  mw_write_text(file, "ply\nformat binary_little_endian 1.0\n");
  mw_write_span(file, comments);
  for (const property *p = list; p < list + count; p++) {
    if (p == list || strcmp(p->element, p[-1].element) != 0) {
      mw_write_text(file, "element ");
      mw_write_text(file, p->element);
      mw_write_number(file, " ", (double)mw_part_rows(p->part));
      mw_write_text(file, "\n");
    }
    for (int column = 0; column < (p->triple ? 3 : 1); column++) {
      mw_write_text(file, p->is_list ? "property list " : "property ");
      if (p->is_list)
        write_type(file, p->size_type);
      write_type(file, p->dtype);
      mw_write_text(file, p->triple ? p->triple[column] : p->name);
      mw_write_text(file, "\n");
    }
  }
  mw_write_text(file, "end_header\n");
}

static void write_row(mw_outfile *file, property *p, int64_t row) {
  if (p->triple) {
    mw_write_triple(file, p->part, row, p->dtype);
    return;
  }
  int64_t size = mw_part_row_length(p->part, row);
  if (p->is_list)
    mw_write_bytes(file, &size, mw_element_bytes(p->size_type));
  mw_write_values(file, p->part, p->next, size, p->dtype);
  p->next += size;
}

mw_status mw_ply_write(const char *path, mw_geometry *geometry) {
  MW_OUTFILE(file);
  MW_SCRATCH property *list = NULL;
  MW_TRY(MW_NEW(&list, geometry->count));
  int64_t count = list_properties(geometry, list);
  MW_TRY(mw_outfile_open(path, &file));
  write_header(&file, mw_part_text(mw_geometry_use(geometry, "ply_header")), list, count);
  for (int64_t first = 0, end = 0; first < count; first = end) {
    while (end < count && strcmp(list[end].element, list[first].element) == 0)
      end++;
    for (int64_t row = 0; row < mw_part_rows(list[first].part) && file.status == MW_OK; row++)
      for (int64_t i = first; i < end; i++)
        write_row(&file, &list[i], row);
  }
  return mw_outfile_commit(&file);
}
