#include "io/images/payload.h"

#include "io/gzip.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The names of the data files, in order. */
typedef struct file_names {
  mw_input *header;
  const char *files, *percent; /* `percent` is the pattern's, or NULL */
  int64_t count, first, step;
  int64_t list_bytes; /* what remained of the header where a list starts */
} file_names;

/* One file of voxels, or the rest of the header's own. */
typedef struct part {
  char path[PATH_MAX];
  mw_input file;
  mw_inflater inflater;
  mw_decoder decoder;
  mw_source *plain;
} part;

/* All the parts as one source. */
typedef struct parts {
  mw_source source;
  const mw_payload *payload;
  mw_dtype dtype;
  file_names names;
  part current;
  int64_t opened, part_bytes, left_in_part;
} parts;

bool mw_is_file_list(const char *files) {
  return strcmp(mw_word(files, 0).text, "LIST") == 0;
}

static mw_status next_listed(mw_input *header, mw_line *line) {
  do
    MW_TRY(mw_read_line(header, line));
  while (!line->text[0] && header->source.remaining > 0);
  return MW_OK;
}

/* The length of a conversion such as "%03d" at `percent`; 0 if there is none. */
static int conversion_length(const char *percent) {
  int digits = (int)strspn(percent + 1, "0123456789");
  return digits <= 3 && percent[1 + digits] && strchr("diu", percent[1 + digits]) ? digits + 2 : 0;
}

static mw_status count_files(file_names *names) {
  names->count = 1;
  if (!names->files)
    return MW_OK;
  if (mw_is_file_list(names->files)) {
    mw_line line;
    names->list_bytes = names->header->source.remaining;
    for (names->count = 0;; names->count++) {
      MW_TRY(next_listed(names->header, &line));
      if (!line.text[0])
        return MW_OK;
    }
  }
  const char *percent = strchr(names->files, '%'), *at = percent ? strpbrk(percent, " \t") : NULL;
  int64_t numbers[3] = {0, 0, 1}, found = 0;
  for (char *end; at && *at && found < 3; at = end == at ? NULL : end, found += at != NULL)
    numbers[found] = mw_max(mw_min(strtoll(at, &end, 10), INT32_MAX), INT32_MIN);
  if (found >= 2 && conversion_length(percent) > 0) {
    names->percent = percent;
    names->first = numbers[0];
    names->step = numbers[2];
    names->count = names->step ? (numbers[1] - numbers[0]) / names->step + 1 : 0;
  }
  return MW_OK;
}

/* A header's pattern is never given to printf. */
static void fill_pattern(const file_names *names, int64_t index, mw_line *name) {
  const char *rest = names->percent + conversion_length(names->percent);
  int before = (int)(names->percent - names->files), width = (int)strtol(names->percent + 1, NULL, 10);
  snprintf(name->text, sizeof name->text, names->percent[1] == '0' ? "%.*s%0*" PRId64 "%.*s" : "%.*s%*" PRId64 "%.*s",
           before, names->files, width, names->first + index * names->step, (int)strcspn(rest, " \t"), rest);
}

static mw_status name_file(const file_names *names, int64_t index, char path[PATH_MAX]) {
  mw_line name;
  if (mw_is_file_list(names->files)) {
    if (index == 0)
      MW_TRY(mw_input_move(names->header, names->header->source.remaining - names->list_bytes));
    MW_TRY(next_listed(names->header, &name));
  } else if (names->percent) {
    fill_pattern(names, index, &name);
  } else {
    snprintf(name.text, sizeof name.text, "%s", names->files);
  }
  const char *header = names->header->source.name, *slash = strrchr(header, '/');
  int folder_length = slash && name.text[0] != '/' ? (int)(slash + 1 - header) : 0;
  if (snprintf(path, PATH_MAX, "%.*s%s", folder_length, header, name.text) >= PATH_MAX)
    return mw_fail(MW_ERR_FORMAT, "the name of a data file is too long");
  return MW_OK;
}

static void close_part(parts *all) {
  mw_decoder_close(&all->current.decoder);
  mw_inflater_close(&all->current.inflater);
  mw_input_close(&all->current.file);
}

static mw_status skip_to_voxels(const parts *all, mw_input *file) {
  mw_line line;
  for (int64_t i = 0; i < all->payload->skip_lines && file->source.remaining > 0; i++)
    MW_TRY(mw_read_line(file, &line));
  if (all->payload->skip_bytes >= 0)
    return mw_input_move(file, all->payload->skip_bytes);
  if (all->payload->encoding != MW_RAW)
    return mw_fail(MW_ERR_FORMAT, "%s: only raw voxels can be counted from the end of a file", file->source.name);
  return mw_input_move(file, mw_max(file->source.remaining - all->part_bytes, 0));
}

/* Opens the next part, and checks that it can hold its share. */
static mw_status open_part(parts *all) {
  part *next = &all->current;
  mw_input *file = all->names.files ? &next->file : all->names.header;
  close_part(all);
  if (all->names.files) {
    MW_TRY(name_file(&all->names, all->opened, next->path));
    MW_TRY(mw_input_open(next->path, file));
  }
  MW_TRY(skip_to_voxels(all, file));
  mw_encoding encoding = all->payload->encoding;
  next->plain = encoding == MW_RAW        ? &file->source
                : encoding == MW_DEFLATED ? &next->inflater.source
                                          : &next->decoder.source;
  if (encoding == MW_DEFLATED)
    MW_TRY(mw_inflater_open(&file->source, &next->inflater));
  else if (encoding != MW_RAW)
    MW_TRY(mw_decoder_open(&file->source, encoding, all->dtype, &next->decoder));
  MW_TRY(mw_source_skip(next->plain, all->payload->skip_decoded));
  all->opened++;
  all->left_in_part = all->part_bytes;
  return mw_source_expect(next->plain, all->part_bytes);
}

static mw_status read_from_part(parts *all, void *into, int64_t bytes) {
  MW_TRY(mw_source_read(all->current.plain, into, bytes));
  all->left_in_part -= bytes;
  if (all->left_in_part > 0)
    return MW_OK;
  MW_TRY(mw_inflater_finish(&all->current.inflater));
  return mw_decoder_finish(&all->current.decoder);
}

static int64_t read_parts(mw_source *source, void *into, int64_t bytes) {
  parts *all = (parts *)source;
  if (all->left_in_part == 0 && open_part(all) != MW_OK)
    return -1;
  bytes = mw_min(bytes, all->left_in_part);
  return read_from_part(all, into, bytes) == MW_OK ? bytes : -1;
}

/* Every file is tried before memory is taken. */
static mw_status read_all_parts(parts *all, const mw_stored_voxels *stored, mw_tensor **out) {
  while (all->opened < all->names.count)
    MW_TRY(open_part(all));
  if (all->names.count > 1)
    all->opened = all->left_in_part = 0;
  return mw_read_voxels(&all->source, stored, out);
}

mw_status mw_read_payload(mw_input *header, const mw_payload *payload, const mw_stored_voxels *stored,
                          mw_tensor **out) {
  const char *path = header->source.name;
  int64_t bytes = mw_stored_bytes(stored);
  __attribute__((cleanup(close_part))) parts all = {.source = {.name = path, .remaining = bytes, .read = read_parts},
                                                    .payload = payload,
                                                    .dtype = stored->dtype,
                                                    .names = {.header = header, .files = payload->files},
                                                    .current.file.descriptor = -1};
  MW_TRY(count_files(&all.names));
  int64_t rows = mw_shape_span(&stored->shape, 0, stored->shape.rank) / stored->shape.size[stored->shape.rank - 2];
  if (all.names.count < 1 || rows % all.names.count != 0)
    return mw_fail(MW_ERR_FORMAT, "%s names %" PRId64 " data files, which cannot hold equal parts of %s", path,
                   mw_max(all.names.count, 0), mw_shape_text(&stored->shape).text);
  all.part_bytes = bytes / all.names.count;
  mw_stored_voxels decoded = *stored;
  decoded.big_endian &= payload->encoding != MW_DECIMAL;
  mw_status status = read_all_parts(&all, &decoded, out);
  return payload->files ? mw_blame_file(status, path, all.current.path) : status;
}

mw_status mw_name_payload(mw_input *header, const mw_payload *payload, FILE *names) {
  file_names all = {.header = header, .files = payload->files};
  char path[PATH_MAX];
  MW_TRY(count_files(&all));
  for (int64_t index = 0; all.files && index < all.count; index++) {
    MW_TRY(name_file(&all, index, path));
    if (access(path, F_OK) != 0)
      break;
    mw_add_file_name(names, path);
  }
  return MW_OK;
}

static void name_raw_file(const char *path, char data_path[PATH_MAX]) {
  snprintf(data_path, PATH_MAX, "%.*s.raw", (int)(strrchr(path, '.') - path), path);
}

mw_status mw_name_detached(const char *path, FILE *names) {
  char data_path[PATH_MAX];
  name_raw_file(path, data_path);
  mw_add_file_name(names, data_path);
  return MW_OK;
}

mw_status mw_write_attached(const char *path, const mw_draft *header, const mw_tensor *data, bool gzip) {
  MW_OUTPUT(file);
  mw_sink sink;
  MW_TRY(mw_output_open(path, &file));
  MW_TRY(mw_draft_write(header, &file));
  MW_TRY(mw_sink_open(&file, gzip, &sink));
  MW_TRY(mw_sink_write(&sink, data->data, mw_bytes(data)));
  MW_TRY(mw_sink_finish(&sink));
  return mw_output_commit(&file);
}

mw_status mw_write_detached(const char *path, mw_draft *header, const mw_tensor *data) {
  MW_OUTPUT(header_file);
  MW_OUTPUT(data_file);
  char data_path[PATH_MAX];
  MW_TRY(mw_output_open(path, &header_file));
  name_raw_file(path, data_path);
  const char *slash = strrchr(data_path, '/'), *name = slash ? slash + 1 : data_path;
  if (strpbrk(name, "\r\n%") || isspace((unsigned char)*name) || mw_is_file_list(name))
    return mw_fail(MW_ERR_ARGUMENT, "cannot write %s: a header cannot name the data file \"%s\"", path, name);
  /* ITK takes any name that begins with LIST for a list of files. */
  mw_draft_add(header, "%s%s\n", strncmp(name, "LIST", 4) == 0 ? "./" : "", name);
  MW_TRY(mw_draft_write(header, &header_file));
  MW_TRY(mw_output_open(data_path, &data_file));
  MW_TRY(mw_output_write(&data_file, data->data, mw_bytes(data)));
  MW_TRY(mw_output_commit(&data_file));
  return mw_output_commit(&header_file);
}
