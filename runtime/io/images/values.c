#include "io/images/values.h"

#include "core/check.h"
#include "moonwarp/index.h"
#include "moonwarp/math.h"
#include "moonwarp/view.h"
#include "ops/copy.h"

#include <math.h>

static mw_status extreme(mw_reduction which, const mw_tensor *data, double *out) {
  MW_OWNED mw_tensor *found = NULL, *real = NULL;
  MW_TRY(mw_reduce(which, data, NULL, 0, false, &found));
  MW_TRY(mw_astype(found, MW_FLOAT64, &real));
  return mw_to_host(real, out);
}

static mw_status has_rows_for(const mw_tensor *palette, const mw_tensor *indices, bool *out) {
  double least, most;
  MW_TRY(extreme(MW_MIN, indices, &least));
  MW_TRY(extreme(MW_MAX, indices, &most));
  *out = least >= 0 && most < (double)mw_size(palette, 0);
  return MW_OK;
}

mw_status mw_settle_read_values(const char *path, mw_image *image) {
  if (!image->palette)
    return MW_OK;
  bool fits;
  MW_TRY(has_rows_for(image->palette, image->data, &fits));
  if (!fits)
    return mw_fail(MW_ERR_FORMAT, "%s is damaged: a pixel names a colour that its palette lacks", path);
  if (image->values == MW_VALUES_LABELS)
    return MW_OK;
  MW_OWNED mw_tensor *rows = NULL;
  MW_TRY(mw_select(image->data, -1, 0, &rows));
  image->indices = mw_take(&image->data);
  image->values = MW_VALUES_COLOURS;
  return mw_gather(image->palette, rows, 0, &image->data);
}

static mw_values implied_values(const mw_image *image) {
  int64_t channels = mw_size(image->data, -1);
  switch (image->intent) {
  case 0:
    return image->data->dtype == MW_UINT8 && (channels == 3 || channels == 4) ? MW_VALUES_COLOURS
                                                                              : MW_VALUES_INTENSITIES;
  case MW_INTENT_LABELS:
    return MW_VALUES_LABELS;
  case MW_INTENT_TENSORS:
    return MW_VALUES_TENSORS;
  case MW_INTENT_RAS_VECTORS:
  case MW_INTENT_LPS_VECTORS:
    return MW_VALUES_VECTORS;
  default:
    return MW_VALUES_INTENSITIES;
  }
}

static mw_status settle_palette(mw_image *image, mw_tensor **palette) {
  const mw_tensor *given = image->palette;
  image->palette = image->indices = NULL;
  if (!given || image->values != MW_VALUES_LABELS || mw_size(image->data, -1) != 1 || !mw_is_exact(image->data->dtype))
    return MW_OK;
  MW_TRY(mw_check_inputs("image.write", MW_TENSORS(given)));
  if (given->dtype != MW_UINT8 || given->shape.rank != 2 || (mw_size(given, 1) != 3 && mw_size(given, 1) != 4))
    return mw_fail(MW_ERR_ARGUMENT, "image.write: a palette is uint8 [n, 3 or 4], got %s %s",
                   mw_dtype_name(given->dtype), mw_shape_text(&given->shape).text);
  bool fits;
  MW_TRY(has_rows_for(given, image->data, &fits));
  MW_TRY(mw_dense_on_host(given, MW_UINT8, palette));
  image->palette = fits ? *palette : NULL;
  return MW_OK;
}

mw_status mw_settle_written_values(mw_image *image, mw_tensor **palette, mw_tensor **notes) {
  if (image->values < MW_VALUES_UNSTATED || image->values > MW_VALUES_TENSORS)
    return mw_fail(MW_ERR_ARGUMENT, "image.write: there is no kind of values %d", image->values);
  if (image->values == MW_VALUES_UNSTATED)
    image->values = implied_values(image);
  if (image->values == MW_VALUES_COLOURS && mw_size(image->data, -1) > 4)
    return mw_fail(MW_ERR_SHAPE, "image.write: colours have at most 4 channels, got %s",
                   mw_shape_text(&image->data->shape).text);
  double *units[] = {&image->unit, &image->itk_unit[0], &image->itk_unit[1], &image->itk_unit[2]};
  for (int i = 0; i < MW_LENGTH(units); i++)
    *units[i] = *units[i] > 0 && isfinite(*units[i]) ? *units[i] : 1;
  image->intent_name[sizeof image->intent_name - 1] = '\0';
  if (image->notes) {
    MW_TRY(mw_check_inputs("image.write", MW_TENSORS(image->notes)));
    MW_TRY(mw_dense_on_host(image->notes, MW_UINT8, notes));
    image->notes = *notes;
  }
  return settle_palette(image, palette);
}
