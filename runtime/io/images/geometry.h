/* Voxel-to-world matrices. Column i is the step along image axis i, and column 3 is the origin. */
#ifndef MW_IO_IMAGES_GEOMETRY_H
#define MW_IO_IMAGES_GEOMETRY_H

#include "io/images/format.h"

/* A file of ours that holds a picture says so in these words, in a place that other programs pass over. */
#define MW_PIXEL_SPACE_NOTE "moonwarp pixel space"

double mw_axis_length(const mw_image *image, int axis);

/* Turns RAS into LPS, and back. */
void mw_flip_ras_lps(mw_image *image);

/* Scales the first `rows` coordinates of the world. */
void mw_scale_world(mw_image *image, int rows, double factor);

/* The image as ITK's formats place it: in LPS, or in its own pixels, which ITK takes for LPS. And the way back. */
mw_image mw_image_to_lps(const mw_image *image);
void mw_image_from_lps(mw_image *image, mw_space space);

/* Gives a single slice whose third axis has no length a unit normal for one. */
void mw_complete_slice(mw_image *image);

/* Whether the matrix is finite, ends in the row 0 0 0 1, and has an inverse. */
bool mw_has_valid_affine(const mw_image *image);

/* Whether a 2-D image lies in the plane z = 0, which is all that a file with a 2-D world can say. */
bool mw_lies_in_plane(const mw_image *image);

#endif
