/* What an image's values are, settled in one place for all formats. */
#ifndef MW_IO_IMAGES_VALUES_H
#define MW_IO_IMAGES_VALUES_H

#include "io/images/format.h"

/* NIfTI's intent codes. The components of ITK's vectors are LPS, and those of displacements are RAS. */
enum { MW_INTENT_LABELS = 1002, MW_INTENT_TENSORS = 1005, MW_INTENT_RAS_VECTORS, MW_INTENT_LPS_VECTORS };

/* After a reader: looks up the colours of a palette. */
mw_status mw_settle_read_values(const char *path, mw_image *image);

/* Before a writer: checks the fields, and states `values`. The caller releases the two tensors, which `image` uses. */
mw_status mw_settle_written_values(mw_image *image, mw_tensor **palette, mw_tensor **notes);

#endif
