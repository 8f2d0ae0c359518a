/* The description with which ImageJ turns the pages of a TIFF into channels, slices and frames. */
#ifndef MW_IO_MODULES_IMAGEJ_H
#define MW_IO_MODULES_IMAGEJ_H

#include "core/error.h"

/* Pages run channel fastest, then slice, then frame. */
typedef struct mw_hyperstack {
  int64_t channels, slices, frames;
  double unit[3];       /* millimetres in the unit of x, y and z */
  double slice_spacing; /* in the unit of z */
  double frame_seconds; /* 0 if unknown */
} mw_hyperstack;

bool mw_is_imagej(const char *description);

/* `pages` is how many the file has directories for. */
mw_status mw_imagej_parse(const char *path, const char *description, int64_t pages, mw_hyperstack *stack);

/* The unit of x, which must be 1 or 0.001, is taken for all axes. */
mw_text mw_imagej_describe(const mw_hyperstack *stack);

#endif
