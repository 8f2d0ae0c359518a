/* The tables of the formats in modules/. Besides what any module may call, these have the public interface. */
#ifndef MW_IO_MODULE_H
#define MW_IO_MODULE_H

#include "binding/hdf5.h"
#include "core/module.h"
#include "core/tensor.h"
#include "io/file.h"
#include "moonwarp/image.h"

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

#endif
