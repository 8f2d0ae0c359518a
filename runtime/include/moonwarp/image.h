/* Images in files, with their place in the world. */
#ifndef MOONWARP_IMAGE_H
#define MOONWARP_IMAGE_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** RAS millimetres; or, for a picture without anatomy, x right and y down. */
typedef int32_t mw_space;
enum { MW_SPACE_RAS, MW_SPACE_PIXELS };

typedef struct mw_image {
  size_t size;         /* set by the caller to sizeof(mw_image) */
  mw_tensor *data;     /* [y, x, c], [z, y, x, c] or [t, z, y, x, c] */
  double affine[4][4]; /* from the indices (x, y, z, 1) to the world */
  mw_space space;
  int32_t intent;   /* NIfTI's intent code, or 0 */
  double time_step; /* seconds between the volumes of a series; 0 if unknown */
} mw_image;

typedef struct mw_image_options {
  size_t size;
  bool prefer_qform; /* where a NIfTI file has both a qform and an sform */
} mw_image_options;

/** The caller releases `image->data`. `options` may be NULL. After either call, see mw_last_warnings. */
mw_status mw_image_read(const char *path, const mw_image_options *options, mw_image *image);
mw_status mw_image_write(const char *path, const mw_image *image);

MW_END_API

#endif
