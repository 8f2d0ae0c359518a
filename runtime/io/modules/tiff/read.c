/* Reads TIFF pictures, stacks and hyperstacks, by libtiff. */
#include "io/bytes.h"
#include "io/images/format.h"
#include "io/modules/tiff/file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* Zstandard and LZMA have no useful best ratio, so compressed pages are believed up to a size and a generous ratio. */
static const double always_believed_bytes = 1 << 30, believed_ratio = 4096;

static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t value) {
  TIFFGetField(tiff, tag, &value);
  return value;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag, uint32_t value) {
  TIFFGetField(tiff, tag, &value);
  return value;
}

static mw_page_form form_of(TIFF *tiff) {
  return (mw_page_form){long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0),
                        long_tag(tiff, TIFFTAG_IMAGELENGTH, 0),
                        short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
                        short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1),
                        short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT),
                        short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)};
}

static mw_status choose_dtype(const mw_tiff_file *file, mw_page_form form, mw_dtype *dtype) {
  int format = form.sample_format == SAMPLEFORMAT_VOID ? SAMPLEFORMAT_UINT : form.sample_format;
  int64_t bits = format == SAMPLEFORMAT_UINT && form.bits < 16 ? mw_round_up(form.bits, 8) : form.bits;
  for (*dtype = MW_INT8; *dtype < MW_DTYPE_COUNT; ++*dtype)
    if (mw_tiff_sample_format(*dtype) == format && 8 * mw_element_bytes(*dtype) == bits)
      return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "%s has samples of %d bits in format %d, which are not supported", file->path,
                 form.bits, format);
}

static bool is_thumbnail(TIFF *tiff) {
  return long_tag(tiff, TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

/* Moves to the next page, if there is one. libtiff takes a directory that is cut off in its last field for the last. */
static mw_status next_page(mw_tiff_file *file, bool *found) {
  for (*found = false; !*found && !TIFFLastDirectory(file->tiff); *found = !is_thumbnail(file->tiff))
    MW_TRY(mw_tiff_check(file, TIFFReadDirectory(file->tiff)));
  if (*found || TIFFIsBigTIFF(file->tiff))
    return MW_OK;
  uint16_t tags = 0;
  int64_t start = (int64_t)TIFFCurrentDirOffset(file->tiff);
  MW_TRY(mw_tiff_check(file, pread(TIFFFileno(file->tiff), &tags, sizeof tags, start) == sizeof tags));
  return mw_tiff_check(file, start + 2 + 12 * (TIFFIsByteSwapped(file->tiff) ? __builtin_bswap16(tags) : tags) + 4 <=
                                 file->bytes);
}

static mw_status check_page(mw_tiff_file *file, mw_page_form form, int64_t page) {
  TIFF *tiff = file->tiff;
  mw_page_form own = form_of(tiff);
  if (memcmp(&own, &form, sizeof form) != 0)
    return mw_fail(MW_ERR_FORMAT, "%s is no stack: page %" PRId64 " (%u x %u) differs from the first in size or type",
                   file->path, page + 1, own.width, own.height);
  if (long_tag(tiff, TIFFTAG_IMAGEDEPTH, 1) != 1)
    return mw_fail(MW_ERR_FORMAT, "%s has pages with depth, which are not supported", file->path);
  uint32_t blocks = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  for (uint32_t block = 0; block < blocks; block++) {
    uint64_t start = TIFFGetStrileOffset(tiff, block), length = TIFFGetStrileByteCount(tiff, block);
    if (length == 0 || start > (uint64_t)file->bytes || length > file->bytes - start)
      return mw_fail(MW_ERR_FORMAT, "%s is cut short: part of page %" PRId64 " is missing", file->path, page + 1);
  }
  return MW_OK;
}

static bool has_palette(mw_page_form form) {
  return form.photometric == PHOTOMETRIC_PALETTE && form.samples == 1 && form.bits <= 16 &&
         form.sample_format == SAMPLEFORMAT_UINT;
}

/* As uint8 [n, 3]. Old programs wrote colours of 8 bits where 16 are due. */
static mw_status read_palette(const mw_tiff_file *file, mw_page_form form, mw_tensor **palette) {
  uint16_t *colours[3], most = 0;
  int64_t rows = 1 << form.bits;
  MW_TRY(mw_tiff_check(file, TIFFGetField(file->tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2])));
  MW_TRY(mw_empty(MW_SHAPE(rows, 3), MW_UINT8, MW_CPU, palette));
  for (int64_t i = 0; i < 3 * rows; i++)
    most |= colours[i % 3][i / 3];
  for (int64_t i = 0; i < 3 * rows; i++)
    ((uint8_t *)(*palette)->data)[i] = colours[i % 3][i / 3] >> (most > UINT8_MAX ? 8 : 0);
  return MW_OK;
}

/* Drops `*palette`, the first page's, if another page has another. */
static mw_status count_pages(mw_tiff_file *file, mw_page_form form, int64_t *pages, mw_tensor **palette) {
  *pages = 0;
  for (bool found = true; found; ++*pages) {
    MW_OWNED mw_tensor *own = NULL;
    MW_TRY(check_page(file, form, *pages));
    if (*palette)
      MW_TRY(read_palette(file, form, &own));
    if (own && memcmp(own->data, (*palette)->data, mw_bytes(own)) != 0)
      mw_drop(palette);
    MW_TRY(next_page(file, &found));
  }
  return mw_tiff_check(file, TIFFSetDirectory(file->tiff, 0));
}

static mw_status check_room(const mw_tiff_file *file, double bytes) {
  bool is_plain = short_tag(file->tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE;
  if (bytes <= (is_plain ? (double)file->bytes : always_believed_bytes + believed_ratio * (double)file->bytes))
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it is too small to hold the %.3g bytes that it claims",
                 file->path, bytes);
}

/* Sample `index` of a row of up to 16 bits each. Those that are not whole bytes are packed from the high bit down. */
static uint16_t sample_at(const uint8_t *row, int64_t index, int bits) {
  if (bits % 8 == 0)
    return bits == 8 ? row[index] : ((const uint16_t *)row)[index];
  unsigned value = 0;
  for (int64_t bit = index * bits; bit < (index + 1) * bits; bit++)
    value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  return (uint16_t)value;
}

/* A row of `count` pixels with `samples` each. With a `palette`, their colours are placed. */
static void place_row(const uint8_t *row, int64_t count, int samples, int bits, const mw_tensor *palette,
                      mw_page_place to) {
  if (!palette && bits % 8 == 0) {
    mw_copy_items(to.first, to.pixel_step, row, samples * to.width, count, samples * to.width);
    return;
  }
  for (int64_t x = 0; x < count; x++) {
    for (int i = 0; i < (palette ? 3 : samples); i++) {
      uint16_t value =
          palette ? ((uint8_t *)palette->data)[3 * sample_at(row, x, bits) + i] : sample_at(row, x * samples + i, bits);
      memcpy(to.first + x * to.pixel_step + i * to.width, &value, to.width);
    }
  }
}

/* A strip is handled as a tile as wide as the page. */
static mw_status read_page(mw_tiff_file *file, mw_page_form form, bool use_palette, mw_page_place to) {
  TIFF *tiff = file->tiff;
  MW_OWNED mw_tensor *palette = NULL;
  if (use_palette)
    MW_TRY(read_palette(file, form, &palette));
  if (form.photometric == PHOTOMETRIC_YCBCR && (short_tag(tiff, TIFFTAG_COMPRESSION, 0) != COMPRESSION_JPEG ||
                                                !TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB)))
    return mw_fail(MW_ERR_FORMAT, "%s holds YCbCr colours outside JPEG; save it as RGB or grey", file->path);
  bool tiled = TIFFIsTiled(tiff), separate = short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
  int64_t width = tiled ? long_tag(tiff, TIFFTAG_TILEWIDTH, 0) : form.width;
  int64_t height = tiled ? long_tag(tiff, TIFFTAG_TILELENGTH, 0) : long_tag(tiff, TIFFTAG_ROWSPERSTRIP, form.height);
  int samples = separate ? 1 : form.samples;
  int64_t row_bytes = mw_ceil_div(width * samples * form.bits, 8), rows = tiled ? height : mw_min(height, form.height);
  MW_OWNED mw_tensor *buffer = NULL;
  MW_TRY(mw_tiff_check(file, width > 0 && height > 0));
  MW_TRY(check_room(file, (double)row_bytes * (double)rows));
  MW_TRY(mw_empty(MW_SHAPE(rows, row_bytes), MW_UINT8, MW_CPU, &buffer));

  uint32_t block = 0;
  for (int plane = 0; plane < form.samples; plane += samples) {
    for (int64_t top = 0; top < form.height; top += height) {
      for (int64_t left = 0; left < form.width; left += width, block++) {
        int64_t used_rows = mw_min(height, form.height - top);
        int64_t got = (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, block, buffer->data, mw_bytes(buffer));
        MW_TRY(mw_tiff_check(file, got >= used_rows * row_bytes));
        for (int64_t y = 0; y < used_rows; y++) {
          mw_page_place row = to;
          row.first += ((top + y) * form.width + left) * to.pixel_step + plane * to.width;
          place_row((uint8_t *)buffer->data + y * row_bytes, mw_min(width, form.width - left), samples, form.bits,
                    palette, row);
        }
      }
    }
  }
  return MW_OK;
}

/* Past 4 GB ImageJ writes one directory, and the other pages straight after its own. */
static mw_status read_unlisted_page(mw_tiff_file *file, mw_page_form form, int64_t page, mw_dtype dtype,
                                    mw_page_place to) {
  MW_OWNED mw_tensor *row = NULL;
  MW_TRY(mw_empty(MW_SHAPE(form.width, form.samples), dtype, MW_CPU, &row));
  int64_t bytes = mw_bytes(row), start = (int64_t)TIFFGetStrileOffset(file->tiff, 0) + page * form.height * bytes;
  for (int64_t y = 0; y < form.height; y++, to.first += form.width * to.pixel_step) {
    MW_TRY(mw_tiff_check(file, pread(TIFFFileno(file->tiff), row->data, bytes, start + y * bytes) == bytes));
    if (TIFFIsByteSwapped(file->tiff))
      mw_swap_byte_order(row->data, mw_count(row), dtype);
    place_row(row->data, form.width, form.samples, form.bits, NULL, to);
  }
  return MW_OK;
}

static bool may_have_unlisted_pages(TIFF *tiff, mw_page_form form) {
  return short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE && !TIFFIsTiled(tiff) &&
         form.bits % 8 == 0 && (form.samples == 1 || short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) != PLANARCONFIG_SEPARATE);
}

static mw_status follow_description(const mw_tiff_file *file, mw_page_form form, mw_tiff_pages *pages,
                                    mw_hyperstack *stack, mw_tiff_notes *notes) {
  TIFFGetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, &pages->description);
  for (int axis = 0; axis < 2; axis++) {
    float resolution = 0;
    TIFFGetField(file->tiff, axis == 0 ? TIFFTAG_XRESOLUTION : TIFFTAG_YRESOLUTION, &resolution);
    pages->resolution[axis] = resolution > 0 && isfinite(resolution) ? resolution : 0;
  }
  *stack = (mw_hyperstack){.channels = 1, .slices = pages->count, .frames = 1, .order = "CZT", .spacing = {1, 1, 1}};
  MW_TRY(mw_follow_imagej(pages, stack, &notes->calibration));
  MW_TRY(mw_follow_ome(pages, stack));
  MW_TRY(mw_follow_tifffile(pages, stack));
  /* tifffile marks every array of booleans as min-is-white. */
  stack->is_measured |= form.bits == 1 && pages->description[0] == '{';
  int64_t planes = stack->channels * stack->slices * stack->frames;
  if (stack->ranks || planes == pages->count || (pages->count == 1 && may_have_unlisted_pages(file->tiff, form)))
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it has %" PRId64 " pages of %" PRId64, file->path,
                 pages->count, planes);
}

/* ITK knows nothing of the description, and takes a pixel's size from the print resolution alone. */
static void place(TIFF *tiff, const mw_tiff_pages *pages, const mw_hyperstack *stack, mw_image *image) {
  int unit = short_tag(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
  bool is_printable = unit > RESUNIT_NONE && pages->resolution[0] > 0 && pages->resolution[1] > 0;
  for (int axis = 0; axis < (stack->slices > 1 || stack->frames > 1 ? 3 : 2); axis++) {
    double theirs = is_printable && axis < 2 ? (unit == RESUNIT_INCH ? 25.4 : 10) / pages->resolution[axis] : 1;
    image->affine[axis][axis] = stack->spacing[axis];
    image->itk_unit[axis] = stack->spacing[axis] / theirs;
  }
  image->itk_unit[2] = image->affine[2][2];
  image->unit = stack->unit;
  image->time_step = stack->frame_seconds;
}

static mw_status note_colours(const mw_tiff_file *file, mw_page_form form, const mw_hyperstack *stack, mw_image *image,
                              mw_tiff_notes *notes) {
  uint16_t extras = 0, *meanings = NULL;
  TIFFGetField(file->tiff, TIFFTAG_EXTRASAMPLES, &extras, &meanings);
  bool has_alpha = extras == 1 && meanings[0] != EXTRASAMPLE_UNSPECIFIED, is_plain = stack->channels == 1;
  bool is_unsigned = form.sample_format == SAMPLEFORMAT_UINT && (form.bits == 8 || form.bits == 16);
  int colours = form.samples - has_alpha, kind = form.photometric;
  if (kind == PHOTOMETRIC_SEPARATED &&
      (colours != 4 || !is_plain || !is_unsigned || short_tag(file->tiff, TIFFTAG_INKSET, INKSET_CMYK) != INKSET_CMYK))
    return mw_fail(MW_ERR_FORMAT, "%s holds inks other than CMYK of 8 or 16 bits; save it as RGB or grey", file->path);
  if ((kind >= PHOTOMETRIC_CIELAB && kind <= PHOTOMETRIC_ITULAB) || kind == PHOTOMETRIC_LOGL ||
      kind == PHOTOMETRIC_LOGLUV || (kind == PHOTOMETRIC_PALETTE && !has_palette(form) && !stack->is_measured))
    return mw_fail(MW_ERR_FORMAT, "%s holds Lab or LogLuv colours, or a palette with alpha; save it as RGB or grey",
                   file->path);
  notes->white_bits = kind == PHOTOMETRIC_MINISWHITE && !stack->is_measured ? form.bits : 0;
  notes->has_inks = kind == PHOTOMETRIC_SEPARATED;
  bool is_rgb = (kind == PHOTOMETRIC_RGB || kind == PHOTOMETRIC_YCBCR) && colours == 3;
  if (is_plain && (is_rgb || notes->has_inks || (colours == 1 && has_alpha)))
    image->values = MW_VALUES_COLOURS;
  else if (!is_plain || form.samples > 1)
    image->values = MW_VALUES_INTENSITIES;
  notes->is_premultiplied = image->values == MW_VALUES_COLOURS && has_alpha && meanings[0] == EXTRASAMPLE_ASSOCALPHA;
  return MW_OK;
}

static void free_hyperstack(mw_hyperstack *stack) {
  mw_drop(&stack->ranks);
}

mw_status mw_tiff_decode(const mw_input *input, mw_image *image, mw_tiff_notes *notes) {
  MW_TIFF_FILE file = {.path = input->source.name, .verb = "read", .bytes = input->source.remaining};
  MW_TRY(mw_tiff_open(&file, input->descriptor, "rm"));
  mw_page_form form = form_of(file.tiff);
  mw_tiff_pages pages = {file.path, "", .width = form.width, .height = form.height, .samples = form.samples};
  __attribute__((cleanup(free_hyperstack))) mw_hyperstack stack = {.ranks = NULL};
  mw_dtype dtype;
  MW_TRY(choose_dtype(&file, form, &dtype));
  if (has_palette(form))
    MW_TRY(read_palette(&file, form, &image->palette));
  MW_TRY(count_pages(&file, form, &pages.count, &image->palette));
  MW_TRY(follow_description(&file, form, &pages, &stack, notes));
  MW_TRY(note_colours(&file, form, &stack, image, notes));
  place(file.tiff, &pages, &stack, image);
  notes->orientation = short_tag(file.tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);

  /* Pages with palettes of their own can only be joined as colours. */
  bool is_raw = stack.is_measured || stack.channels > 1, use_palettes = has_palette(form) && !image->palette && !is_raw;
  if (is_raw)
    mw_drop(&image->palette);
  int64_t planes = stack.channels * stack.slices * stack.frames;
  mw_shape shape;
  mw_extent extent = {
      stack.frames > 1 ? 4 : stack.slices > 1 ? 3 : 2,   form.width, form.height, stack.slices, stack.frames,
      stack.channels * (use_palettes ? 3 : form.samples)};
  MW_TRY(mw_shape_of_extent(file.path, extent, &shape));
  MW_TRY(check_room(&file, (double)planes * form.width * form.height * form.samples * form.bits / 8));
  MW_TRY(mw_empty(&shape, use_palettes ? MW_UINT8 : dtype, MW_CPU, &image->data));
  for (int64_t page = 0; page < mw_max(planes, pages.count); page++) {
    int64_t rank = stack.ranks ? ((int64_t *)stack.ranks->data)[page] : page;
    bool found = true;
    if (page > 0 && page < pages.count)
      MW_TRY(next_page(&file, &found));
    if (rank < 0)
      continue;
    mw_page_place to = mw_place_of_page(image->data, &stack, rank);
    MW_TRY(check_page(&file, form, page));
    MW_TRY(page < pages.count ? read_page(&file, form, use_palettes, to)
                              : read_unlisted_page(&file, form, page, dtype, to));
  }
  return MW_OK;
}
