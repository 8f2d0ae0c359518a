/* Formats whose libraries are slow to load live in modules/, each built as libmoonwarp_NAME.so and loaded on first use.
 * A module may call the public interface, mw_set_error and mw_image_warn, and offers one table of functions. */
#ifndef MW_IO_MODULE_H
#define MW_IO_MODULE_H

#include "binding/hdf5.h"
#include "io/images/format.h"

typedef struct mw_hdf5_module {
  __typeof__(mw_hdf5_open) *open;
  __typeof__(mw_hdf5_read) *read;
  __typeof__(mw_hdf5_close) *close;

  /* As mw_hdf5_write, but gives the file's bytes. */
  mw_status (*encode)(const char *path, const char *const *names, const mw_hdf5_kind *kinds,
                      const mw_tensor *const *tensors, int64_t count, mw_tensor **bytes);
} mw_hdf5_module;

typedef struct mw_tiff_module {
  mw_status (*read)(const mw_input *file, mw_image *image);
  mw_status (*write)(const mw_output *file, const mw_image *image, const double spacing[3]);
} mw_tiff_module;

typedef struct mw_module_services {
  const char *version;
  __typeof__(mw_set_error) *set_error;
  __typeof__(mw_image_warn) *warn;
} mw_module_services;

/* Gives the module's table. `path` is the user's file, for the message. */
mw_status mw_module_load(const char *name, const char *path, const void **table);

/* A module's only export, named "mw_module_open". It gives NULL to any release but its own. */
typedef const void *mw_module_entry(const mw_module_services *services);

/* Defined by each module. */
extern const void *const mw_module_table;

#endif
