/* The way into modules/tiff.c. */
#include "io/images/geometry.h"
#include "io/module.h"

mw_status mw_tiff_read(const char *path, MW_UNUSED const mw_image_options *options, mw_image *image) {
  MW_INPUT(file);
  const void *module;
  MW_TRY(mw_input_open(path, &file));
  MW_TRY(mw_module_load("tiff", path, &module));
  image->space = MW_SPACE_PIXELS;
  return ((const mw_tiff_module *)module)->read(&file, image);
}

mw_status mw_tiff_write(const char *path, const mw_image *image) {
  MW_OUTPUT(file);
  const void *module;
  double spacing[] = {mw_axis_length(image, 0), mw_axis_length(image, 1), mw_axis_length(image, 2)};
  mw_warn_of_lost_geometry(path, image, true);
  MW_TRY(mw_module_load("tiff", path, &module));
  MW_TRY(mw_output_open(path, &file));
  MW_TRY(((const mw_tiff_module *)module)->write(&file, image, spacing));
  return mw_output_commit(&file);
}
