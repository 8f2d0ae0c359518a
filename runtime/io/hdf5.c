/* The way into modules/hdf5.c. */
#include "io/module.h"
#include "moonwarp/archive.h"

/* Set by the first mw_hdf5_open, without which there is no file to read or close. */
static const mw_hdf5_module *_Atomic loaded;

static mw_status load(const char *path) {
  const void *table;
  MW_TRY(mw_module_load("hdf5", path, &table));
  loaded = table;
  return MW_OK;
}

mw_status mw_hdf5_open(const char *path, mw_hdf5 **file, int64_t *count) {
  MW_INPUT(plain_file);
  MW_TRY(mw_input_open(path, &plain_file));
  MW_TRY(load(path));
  return loaded->open(path, file, count);
}

mw_status mw_hdf5_read(mw_hdf5 *file, int64_t index, mw_hdf5_entry *entry) {
  if (!file || entry->size != sizeof *entry)
    return mw_fail(MW_ERR_ARGUMENT, "hdf5_read: give an open file, and set entry.size to the size of the struct");
  return loaded->read(file, index, entry);
}

void mw_hdf5_close(mw_hdf5 *file) {
  if (file)
    loaded->close(file);
}

/* The file is made in memory, because HDF5 does not survive a full disk. */
mw_status mw_hdf5_write(const char *path, const char *const *names, const mw_hdf5_kind *kinds,
                        const mw_tensor *const *tensors, int64_t count) {
  MW_OWNED mw_tensor *bytes = NULL;
  MW_TRY(load(path));
  MW_TRY(loaded->encode(path, names, kinds, tensors, count, &bytes));
  return mw_file_write(path, bytes->data, mw_bytes(bytes));
}
