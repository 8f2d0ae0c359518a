/* The way into modules/tiff/, and from the samples that it finds to the values that they mean. */
#include "io/images/geometry.h"
#include "io/images/picture.h"
#include "io/module.h"

#include <math.h>

static mw_status invert(const char *path, mw_image *image, int bits) {
  mw_tensor *data = image->data;
  if (!mw_is_integer(data->dtype))
    return mw_fail(MW_ERR_FORMAT, "%s is min-is-white, but floats have no value for black; save it as min-is-black",
                   path);
  int64_t width = mw_element_bytes(data->dtype), bytes = mw_bytes(data);
  int64_t step = image->values == MW_VALUES_COLOURS ? 2 * width : width; /* alpha stays */
  uint64_t mask = UINT64_MAX >> (64 - bits);
  for (int64_t at = 0; at < bytes; at += step)
    for (int byte = 0; byte < width; byte++)
      ((uint8_t *)data->data)[at + byte] ^= (uint8_t)(mask >> 8 * byte);
  return MW_OK;
}

static mw_status divide_by_alpha(const char *path, mw_tensor *data) {
  int64_t last = mw_size(data, -1) - 1, count = mw_count(data);
#define DIVIDE(type, opaque, fitted)                                                                                   \
  for (type *pixel = data->data; pixel < (type *)data->data + count; pixel += last + 1)                                \
    for (int64_t i = 0; i < last && pixel[last] > 0; i++) {                                                            \
      double value = (double)pixel[i] * opaque / pixel[last];                                                          \
      pixel[i] = (type)(fitted);                                                                                       \
    }
  if (data->dtype == MW_UINT8)
    DIVIDE(uint8_t, UINT8_MAX, fmin(value + 0.5, UINT8_MAX))
  else if (data->dtype == MW_UINT16)
    DIVIDE(uint16_t, UINT16_MAX, fmin(value + 0.5, UINT16_MAX))
  else if (data->dtype == MW_FLOAT32)
    DIVIDE(float, 1, value)
  else
    return mw_fail(MW_ERR_FORMAT, "%s has associated alpha in %s; save it with plain alpha", path,
                   mw_dtype_name(data->dtype));
  return MW_OK;
}

static double calibrated(const mw_calibration *calibration, double x) {
  const double *c = calibration->terms;
  switch (calibration->curve) {
  case MW_CURVE_EXPONENTIAL:
    return c[0] * exp(c[1] * x);
  case MW_CURVE_POWER:
    return x == 0 ? 0 : c[0] * pow(x, c[1]);
  case MW_CURVE_LOG:
    return c[0] * log(c[1] * (x == 0 ? 0.5 : x));
  case MW_CURVE_RODBARD:
    return c[3] + (c[0] - c[3]) / (1 + (x == 0 ? 0 : pow(x / c[2], c[1])));
  default:
    return c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * c[4])));
  }
}

/* ImageJ calibrates only grey of 8 and 16 bits. It holds signed values 32,768 too high, and calibrates that away. */
static mw_status calibrate(mw_image *image, const mw_calibration *calibration) {
  enum { SIGN = 1 << 15 };
  mw_dtype dtype = image->data->dtype;
  if (image->values == MW_VALUES_COLOURS || (dtype != MW_UINT8 && dtype != MW_UINT16 && dtype != MW_INT16))
    return MW_OK;
  bool is_sign = dtype != MW_UINT8 && calibration->curve == MW_CURVE_LINE && calibration->terms[0] == -SIGN &&
                 calibration->terms[1] == 1;
  MW_OWNED mw_tensor *stored = mw_take(&image->data);
  MW_TRY(mw_empty(&stored->shape, is_sign ? MW_INT16 : MW_FLOAT32, MW_CPU, &image->data));
  for (int64_t i = 0, count = mw_count(stored); i < count; i++) {
    int held = dtype == MW_UINT8 ? ((uint8_t *)stored->data)[i] : ((uint16_t *)stored->data)[i];
    held ^= dtype == MW_INT16 ? SIGN : 0;
    if (is_sign)
      ((int16_t *)image->data->data)[i] = (int16_t)(held - SIGN);
    else
      ((float *)image->data->data)[i] = (float)calibrated(calibration, held);
  }
  return MW_OK;
}

mw_status mw_tiff_read(const char *path, MW_UNUSED const mw_image_options *options, mw_image *image) {
  MW_INPUT(file);
  const void *module;
  MW_TRY(mw_input_open(path, &file));
  MW_TRY(mw_module_load("tiff", path, &module));
  image->space = MW_SPACE_PIXELS;
  mw_tiff_notes notes = {.orientation = 1};
  MW_TRY(((const mw_tiff_module *)module)->read(&file, image, &notes));
  if (notes.is_premultiplied)
    MW_TRY(divide_by_alpha(path, image->data));
  if (notes.white_bits > 0)
    MW_TRY(invert(path, image, notes.white_bits));
  if (notes.has_inks)
    MW_TRY(mw_mix_inks(image, false));
  if (notes.calibration.is_given)
    MW_TRY(calibrate(image, &notes.calibration));
  return mw_orient_picture(image, notes.orientation);
}

mw_status mw_tiff_write(const char *path, const mw_image *image) {
  MW_OUTPUT(file);
  const void *module;
  double spacing[] = {mw_axis_length(image, 0), mw_axis_length(image, 1), mw_axis_length(image, 2)};
  double print_size[2];
  mw_warn_of_lost_geometry(path, image, true);
  MW_TRY(mw_module_load("tiff", path, &module));
  MW_TRY(mw_output_open(path, &file));
  MW_TRY(((const mw_tiff_module *)module)
             ->write(&file, image, spacing, mw_itk_pixel_size(image, print_size) ? print_size : NULL));
  return mw_output_commit(&file);
}
