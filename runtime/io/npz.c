/* .npz: a zip of .npy entries. */
#include "binding/files.h"
#include "core/check.h"
#include "core/memory.h"
#include "core/tensor.h"
#include "io/gzip.h"
#include "io/npy.h"
#include "moonwarp/archive.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

static const char suffix[] = ".npy";

struct mw_npz {
  zip_t *zip;
  char name[MW_MOST_ENTRY_NAME_BYTES + 1];
  char path[];
};

typedef struct entry {
  mw_source source;
  zip_file_t *file;
} entry;

static mw_status fail_with_code(const char *verb, const char *path, int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const char *reason = code == ZIP_ER_NOZIP ? "it is cut short, or is not an .npz file" : zip_error_strerror(&error);
  mw_set_error("cannot %s %s: %s", verb, path, reason);
  zip_error_fini(&error);
  return MW_ERR_FORMAT;
}

static mw_status check_entry_count(const char *verb, const char *path, uint64_t count) {
  if (count > MW_MOST_ENTRIES)
    return mw_fail(MW_ERR_FORMAT, "cannot %s %s: it has more than the limit of %d entries", verb, path,
                   MW_MOST_ENTRIES);
  return MW_OK;
}

/* libzip loads the whole list of entries as it opens a file. A long list has its count in a zip64 record at the end. */
static uint64_t announced_entries(const mw_input *file) {
  enum { END_BYTES = 56 + 20 + 22, COUNT_OFFSET = 32 };
  char end[END_BYTES];
  uint64_t count = 0;
  if (pread(file->descriptor, end, END_BYTES, file->source.remaining - END_BYTES) == END_BYTES &&
      memcmp(end, "PK\6\6", 4) == 0)
    memcpy(&count, end + COUNT_OFFSET, sizeof count);
  return count;
}

/* Entries can share their bytes, so it is the sum of their sizes that the file must be able to hold. */
static mw_status check_entries(zip_t *zip, const char *path, int64_t file_bytes) {
  int64_t count = zip_get_num_entries(zip, 0);
  MW_TRY(check_entry_count("read", path, count));
  double bytes = 0;
  for (int64_t index = 0; index < count; index++) {
    zip_stat_t facts;
    if (zip_stat_index(zip, index, 0, &facts) != 0)
      return mw_fail(MW_ERR_FORMAT, "cannot read %s: %s", path, zip_strerror(zip));
    if (strlen(facts.name) > MW_MOST_ENTRY_NAME_BYTES)
      return mw_fail(MW_ERR_FORMAT, "%s has a name longer than the limit of %d bytes", path, MW_MOST_ENTRY_NAME_BYTES);
    bytes += (double)facts.size;
  }
  if (bytes > (double)file_bytes * MW_BEST_DEFLATE_RATIO)
    return mw_fail(MW_ERR_FORMAT, "%s is too small to hold the %.3g bytes that its entries claim", path, bytes);
  return MW_OK;
}

mw_status mw_npz_open(const char *path, mw_npz **archive, int64_t *count) {
  MW_REQUIRE(path, archive, count);
  MW_INPUT(file);
  MW_TRY(mw_input_open(path, &file));
  MW_TRY(check_entry_count("read", path, announced_entries(&file)));
  int code = ZIP_ER_NOZIP;
  zip_t *zip = file.source.remaining > 0 ? zip_open(path, ZIP_RDONLY, &code) : NULL;
  if (!zip)
    return fail_with_code("read", path, code);
  size_t path_bytes = strlen(path) + 1;
  mw_status status = check_entries(zip, path, file.source.remaining);
  mw_npz *opened = status == MW_OK ? malloc(sizeof *opened + path_bytes) : NULL;
  if (!opened) {
    zip_discard(zip);
    return status == MW_OK ? mw_fail(MW_ERR_MEMORY, "out of memory") : status;
  }
  opened->zip = zip;
  memcpy(opened->path, path, path_bytes);
  *archive = opened;
  *count = zip_get_num_entries(zip, 0);
  return MW_OK;
}

void mw_npz_close(mw_npz *archive) {
  if (archive)
    zip_discard(archive->zip);
  free(archive);
}

static int64_t read_entry(mw_source *source, void *into, int64_t bytes) {
  zip_file_t *file = ((entry *)source)->file;
  int64_t count = zip_fread(file, into, bytes);
  if (count < 0)
    mw_set_error("%s is damaged: %s", source->name, zip_file_strerror(file));
  return count;
}

static mw_status decode_entry(entry *from, mw_tensor **out) {
  MW_OWNED mw_tensor *tensor = NULL;
  MW_TRY(mw_npy_decode(&from->source, &tensor));
  /* The checksum is compared on reading past the end. */
  char spare;
  int64_t extra = read_entry(&from->source, &spare, 1);
  if (extra != 0)
    return extra < 0 ? MW_ERR_FORMAT : mw_fail(MW_ERR_FORMAT, "%s is longer than its header says", from->source.name);
  *out = mw_take(&tensor);
  return MW_OK;
}

mw_status mw_npz_read(mw_npz *archive, int64_t index, const char **name, mw_tensor **out) {
  MW_REQUIRE(archive, name, out);
  zip_stat_t facts;
  if (zip_stat_index(archive->zip, index, 0, &facts) != 0)
    return mw_fail(MW_ERR_FORMAT, "cannot read %s: %s", archive->path, zip_strerror(archive->zip));
  char label[PATH_MAX];
  snprintf(label, sizeof label, "%s (entry %s)", archive->path, facts.name);

  entry from = {{.name = label, .remaining = (int64_t)facts.size, .read = read_entry},
                zip_fopen_index(archive->zip, index, 0)};
  if (!from.file)
    return mw_fail(MW_ERR_FORMAT, "cannot read %s: %s", label, zip_strerror(archive->zip));
  mw_status status = decode_entry(&from, out);
  zip_fclose(from.file);
  MW_TRY(status);

  size_t length = strlen(facts.name), suffix_length = strlen(suffix);
  if (length >= suffix_length && strcmp(facts.name + length - suffix_length, suffix) == 0)
    length -= suffix_length;
  snprintf(archive->name, sizeof archive->name, "%.*s", (int)length, facts.name);
  *name = archive->name;
  return MW_OK;
}

/* libzip reads the entries only when the archive is closed, so they are kept until then. */
typedef struct pending_entry {
  mw_npy_header header;
  mw_tensor *values;
} pending_entry;

static mw_status add_entry(zip_t *zip, const char *path, const char *name, const mw_tensor *tensor,
                           pending_entry *kept) {
  char file_name[MW_MOST_ENTRY_NAME_BYTES + 1];
  if (snprintf(file_name, sizeof file_name, "%s%s", name, suffix) >= (int)sizeof file_name)
    return mw_fail(MW_ERR_ARGUMENT, "cannot write %s: the name \"%.40s...\" is too long", path, name);
  MW_TRY(mw_npy_encode(tensor, &kept->header, &kept->values));
  zip_buffer_fragment_t parts[] = {{(uint8_t *)kept->header.bytes, kept->header.length},
                                   {kept->values->data, mw_bytes(kept->values)}};
  zip_source_t *source = zip_source_buffer_fragment(zip, parts, MW_LENGTH(parts), 0);
  int64_t index = source ? zip_file_add(zip, file_name, source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) {
    zip_source_free(source);
    bool bad_name = zip_error_code_zip(zip_get_error(zip)) == ZIP_ER_INVAL;
    return mw_fail(MW_ERR_IO, "cannot write %s (entry %s): %s", path, name,
                   bad_name ? "a name must be UTF-8 without control characters" : zip_strerror(zip));
  }
  /* A fixed date, in 2000, makes equal contents equal files. */
  zip_file_set_mtime(zip, index, 946771200, 0);
  zip_set_file_compression(zip, index, ZIP_CM_STORE, 0);
  return MW_OK;
}

mw_status mw_npz_write(const char *path, const char *const *names, const mw_tensor *const *tensors, int64_t count) {
  MW_REQUIRE(path, names, tensors);
  MW_TRY(mw_check_names("npz_write", names, count));
  /* libzip would delete an archive without entries; this is its end record. */
  static const char empty_archive[22] = "PK\5\6";
  if (count == 0)
    return mw_file_write(path, empty_archive, sizeof empty_archive);

  MW_TRY(check_entry_count("write", path, count));
  MW_SCRATCH pending_entry *kept = NULL;
  MW_OUTPUT(file);
  MW_TRY(MW_NEW(&kept, count));
  MW_TRY(mw_output_open(path, &file));
  int code = ZIP_ER_SEEK;
  zip_t *zip = file.temporary[0] ? zip_open(file.temporary, ZIP_CREATE | ZIP_TRUNCATE, &code) : NULL;
  if (!zip)
    return fail_with_code("write", path, code);

  mw_status status = MW_OK;
  int64_t added = 0;
  for (; status == MW_OK && added < count; added++) {
    kept[added].values = NULL;
    status = add_entry(zip, path, names[added], tensors[added], &kept[added]);
  }
  if (status == MW_OK && zip_close(zip) != 0)
    status = mw_fail(MW_ERR_IO, "cannot write %s: %s", path, zip_strerror(zip));
  if (status != MW_OK)
    zip_discard(zip);
  while (added-- > 0)
    mw_release(kept[added].values);
  return status == MW_OK ? mw_output_commit(&file) : status;
}
