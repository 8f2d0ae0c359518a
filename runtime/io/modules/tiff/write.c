/* Writes a plain TIFF where that says everything; a hyperstack, with channels as pages, for a spacing or a series. */
#include "io/bytes.h"
#include "io/images/format.h"
#include "io/modules/tiff/file.h"

enum { STRIP_BYTES = 256 << 10 };

/* TIFF's palette has a row for every value of the type, and no transparency. */
static mw_status make_colour_map(const mw_image *image, mw_tensor **map) {
  const mw_tensor *palette = image->palette;
  if (!palette || (image->data->dtype != MW_UINT8 && image->data->dtype != MW_UINT16))
    return MW_OK;
  int64_t rows = image->data->dtype == MW_UINT8 ? 1 << 8 : 1 << 16;
  MW_TRY(mw_full(MW_SHAPE(3, rows), 0, MW_UINT16, MW_CPU, map));
  for (int64_t row = 0; row < mw_min(rows, mw_size(palette, 0)); row++)
    for (int i = 0; i < 3; i++)
      ((uint16_t *)(*map)->data)[i * rows + row] = 257 * ((uint8_t *)palette->data)[row * mw_size(palette, 1) + i];
  return MW_OK;
}

static mw_status describe_page(mw_tiff_file *file, mw_page_form form, bool is_colour, const mw_tensor *colour_map) {
  TIFF *tiff = file->tiff;
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, form.width);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, form.height);
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, form.samples);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, form.bits);
  TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, form.sample_format);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, form.photometric);
  if (colour_map) {
    uint16_t *reds = colour_map->data;
    TIFFSetField(tiff, TIFFTAG_COLORMAP, reds, reds + mw_size(colour_map, 1), reds + 2 * mw_size(colour_map, 1));
  }
  /* ImageJ would take uncompressed pages to follow each other without a gap, which libtiff's do not. */
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
  int64_t extra = form.samples - (form.photometric == PHOTOMETRIC_RGB ? 3 : 1);
  MW_OWNED mw_tensor *meanings = NULL;
  MW_TRY(mw_full(MW_SHAPE(extra), is_colour ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED, MW_UINT16, MW_CPU,
                 &meanings));
  return mw_tiff_check(file, extra == 0 || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, (int)extra, meanings->data));
}

static mw_status write_page(mw_tiff_file *file, mw_page_form form, mw_page_place from) {
  int64_t pixel_bytes = form.samples * from.width, rows = mw_max(STRIP_BYTES / (pixel_bytes * form.width), 1);
  MW_OWNED mw_tensor *strip = NULL;
  MW_TRY(mw_empty(MW_SHAPE(rows, form.width, pixel_bytes), MW_UINT8, MW_CPU, &strip));
  TIFFSetField(file->tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)mw_min(rows, form.height));
  for (int64_t top = 0; top < form.height; top += rows) {
    int64_t count = mw_min(rows, form.height - top) * form.width;
    mw_copy_items(strip->data, pixel_bytes, from.first + top * form.width * from.pixel_step, from.pixel_step, count,
                  pixel_bytes);
    MW_TRY(mw_tiff_check(
        file, TIFFWriteEncodedStrip(file->tiff, (uint32_t)(top / rows), strip->data, count * pixel_bytes) >= 0));
  }
  return mw_tiff_check(file, TIFFWriteDirectory(file->tiff));
}

static void state_resolution(TIFF *tiff, int unit, double unit_length, const double size[2]) {
  TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, unit);
  TIFFSetField(tiff, TIFFTAG_XRESOLUTION, unit_length / size[0]);
  TIFFSetField(tiff, TIFFTAG_YRESOLUTION, unit_length / size[1]);
}

mw_status mw_tiff_encode(const mw_output *output, const mw_image *image, const double spacing[3],
                         const double *print_size) {
  const mw_tensor *data = image->data;
  mw_extent extent = mw_extent_of(data);
  if (mw_max(extent.x, extent.y) > UINT32_MAX || extent.channels > UINT16_MAX)
    return mw_fail(MW_ERR_SHAPE, "cannot write %s: the image is too wide for TIFF, or has too many channels",
                   output->path);
  bool is_colour = image->values == MW_VALUES_COLOURS;
  MW_OWNED mw_tensor *colour_map = NULL;
  MW_TRY(make_colour_map(image, &colour_map));
  bool is_hyperstack = extent.t > 1 || spacing[0] != 1 || spacing[1] != 1 || (extent.z > 1 && spacing[2] != 1);
  double unit = spacing[0] < 0.1 ? 1e-3 : 1;
  mw_hyperstack stack = {.channels = is_hyperstack && !is_colour ? extent.channels : 1,
                         .slices = extent.z,
                         .frames = extent.t,
                         .order = "CZT",
                         .unit = unit,
                         .spacing = {spacing[0], spacing[1], spacing[2]},
                         .frame_seconds = image->time_step};
  mw_page_form form = {.width = (uint32_t)extent.x,
                       .height = (uint32_t)extent.y,
                       .samples = (uint16_t)(extent.channels / stack.channels),
                       .bits = (uint16_t)(8 * mw_element_bytes(data->dtype)),
                       .sample_format = mw_tiff_sample_format(data->dtype),
                       .photometric = colour_map            ? PHOTOMETRIC_PALETTE
                                      : mw_is_colour(image) ? PHOTOMETRIC_RGB
                                                            : PHOTOMETRIC_MINISBLACK};

  MW_TIFF_FILE file = {.path = output->path, .verb = "write"};
  MW_TRY(mw_tiff_open(&file, output->descriptor, mw_bytes(data) > 3900000000 ? "w8" : "w"));
  for (int64_t page = 0; page < stack.channels * stack.slices * stack.frames; page++) {
    MW_TRY(describe_page(&file, form, is_colour, colour_map));
    if (is_hyperstack)
      state_resolution(file.tiff, RESUNIT_NONE, unit, spacing);
    else if (print_size)
      state_resolution(file.tiff, RESUNIT_INCH, 25.4, print_size);
    if (is_hyperstack && page == 0)
      TIFFSetField(file.tiff, TIFFTAG_IMAGEDESCRIPTION, mw_imagej_describe(&stack).text);
    MW_TRY(write_page(&file, form, mw_place_of_page(data, &stack, page)));
  }
  return MW_OK;
}
