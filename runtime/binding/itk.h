/* ITK's binary transform files. */
#ifndef MW_BINDING_ITK_H
#define MW_BINDING_ITK_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

enum { MW_ITK_NAME_BYTES = 128 };

/** A .mat file holds one transform: its type, such as "AffineTransform_double_3_3", its parameters and its fixed
 * parameters. The last two are vectors, which are read as float64 and must be so to be written. */
mw_status mw_itk_mat_read(const char *path, char type[MW_ITK_NAME_BYTES], mw_tensor *out[2]);
mw_status mw_itk_mat_write(const char *path, const char *type, const mw_tensor *parameters, const mw_tensor *fixed);

MW_END_API

#endif
