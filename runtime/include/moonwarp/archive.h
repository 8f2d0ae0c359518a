/* Tensors in files. A write goes to a temporary file that then takes the place of the old one. */
#ifndef MOONWARP_ARCHIVE_H
#define MOONWARP_ARCHIVE_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** NumPy's .npy. Either byte order and either axis order is read; float16 becomes float32. */
mw_status mw_npy_read(const char *path, mw_tensor **out);
mw_status mw_npy_write(const char *path, const mw_tensor *tensor);

/** NumPy's .npz, stored or deflated. An entry's name, without ".npy", is valid until the next call on `archive`. */
typedef struct mw_npz mw_npz;
mw_status mw_npz_open(const char *path, mw_npz **archive, int64_t *count);
mw_status mw_npz_read(mw_npz *archive, int64_t index, const char **name, mw_tensor **out);
void mw_npz_close(mw_npz *archive);
mw_status mw_npz_write(const char *path, const char *const *names, const mw_tensor *const *tensors, int64_t count);

MW_END_API

#endif
