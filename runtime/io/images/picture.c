#include "io/images/picture.h"

#include "io/images/geometry.h"
#include "moonwarp/view.h"

#include <math.h>

static uint32_t number_at(const uint8_t *exif, size_t at, int bytes) {
  uint32_t number = 0;
  for (int i = 0; i < bytes; i++)
    number = number << 8 | exif[at + (exif[0] == 'M' ? i : bytes - 1 - i)];
  return number;
}

int mw_exif_orientation(const void *exif, size_t length) {
  enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 274, LONG_TYPE = 4 };
  size_t directory = length < HEADER_BYTES ? length : number_at(exif, 4, 4);
  size_t entries = directory + 2 <= length ? number_at(exif, directory, 2) : 0;
  for (size_t at = directory + 2; entries > 0 && at + ENTRY_BYTES <= length; at += ENTRY_BYTES, entries--)
    if (number_at(exif, at, 2) == ORIENTATION_TAG)
      return (int)number_at(exif, at + 8, number_at(exif, at + 2, 2) == LONG_TYPE ? 4 : 2);
  return 1;
}

static void swap(double *a, double *b) {
  double kept = *a;
  *a = *b, *b = kept;
}

mw_status mw_orient_picture(mw_image *image, int orientation) {
  static const struct {
    int64_t x_step, y_step; /* through the stored pixels */
    bool swaps_axes;
  } ways[] = {[2] = {-1, 1, false}, [3] = {-1, -1, false}, [4] = {1, -1, false}, [5] = {1, 1, true},
              [6] = {1, -1, true},  [7] = {-1, -1, true},  [8] = {-1, 1, true}};
  if (orientation < 2 || orientation >= MW_LENGTH(ways))
    return MW_OK;
  image->placement = MW_PLACEMENT_TURNED;
  int rank = image->data->shape.rank;
  int64_t axes[] = {0, 1, 2, 3, 4}, steps[] = {ways[orientation].y_step, ways[orientation].x_step};
  MW_OWNED mw_tensor *view = mw_take(&image->data);
  for (int i = 0; i < 2; i++) {
    MW_OWNED mw_tensor *before = mw_take(&view);
    bool is_forward = steps[i] > 0;
    MW_TRY(mw_slice(before, i - 3, is_forward ? 0 : INT64_MAX, is_forward ? INT64_MAX : INT64_MIN, steps[i], &view));
  }
  if (ways[orientation].swaps_axes) {
    axes[rank - 3] = rank - 2, axes[rank - 2] = rank - 3;
    swap(&image->affine[0][0], &image->affine[1][1]);
    swap(&image->itk_unit[0], &image->itk_unit[1]);
  }
  MW_OWNED mw_tensor *shown = NULL;
  MW_TRY(mw_transpose(view, axes, rank, &shown));
  return mw_contiguous(shown, &image->data);
}

mw_status mw_mix_inks(mw_image *image, bool is_inverted) {
  MW_OWNED mw_tensor *inks = mw_take(&image->data);
  mw_shape shape = inks->shape;
  int64_t channels = shape.size[shape.rank - 1]--, pixels = mw_count(inks) / channels;
  MW_TRY(mw_empty(&shape, inks->dtype, MW_CPU, &image->data));
  image->values = MW_VALUES_COLOURS;
#define MIX(type, most)                                                                                                \
  for (int64_t pixel = 0; pixel < pixels; pixel++) {                                                                   \
    const type *ink = (const type *)inks->data + pixel * channels;                                                     \
    type *light = (type *)image->data->data + pixel * (channels - 1);                                                  \
    uint32_t flip = is_inverted ? 0 : most;                                                                            \
    for (int i = 0; i < channels - 1; i++)                                                                             \
      light[i] = i < 3 ? ((ink[i] ^ flip) * (ink[3] ^ flip) + most / 2) / most : ink[i + 1];                           \
  }
  if (inks->dtype == MW_UINT8)
    MIX(uint8_t, UINT8_MAX)
  else
    MIX(uint16_t, UINT16_MAX)
  return MW_OK;
}

bool mw_itk_pixel_size(const mw_image *image, double size[2]) {
  for (int axis = 0; axis < 2; axis++)
    size[axis] = mw_axis_length(image, axis) / image->itk_unit[axis];
  return (image->itk_unit[0] != 1 || image->itk_unit[1] != 1) && fabs(size[0] - 1) + fabs(size[1] - 1) > 1e-6;
}
