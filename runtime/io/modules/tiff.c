/* TIFF pictures, stacks and ImageJ hyperstacks, by libtiff. */
#include "io/bytes.h"
#include "io/images/format.h"
#include "io/module.h"
#include "io/modules/imagej.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

/* Zstandard and LZMA have no useful best ratio, so compressed pages are believed up to a size and a generous ratio. */
static const double always_believed_bytes = 1 << 30, believed_ratio = 4096;

enum { STRIP_BYTES = 256 << 10 };

typedef struct tiff_file {
  TIFF *tiff;
  const char *path, *verb;
  int64_t bytes;
  mw_text problem; /* the first that libtiff reported */
} tiff_file;

#define TIFF_FILE __attribute__((cleanup(close_file))) tiff_file

static void close_file(tiff_file *file) {
  if (file->tiff)
    TIFFClose(file->tiff);
}

static int keep_error(MW_UNUSED TIFF *tiff, void *context, MW_UNUSED const char *where, const char *format,
                      va_list arguments) {
  tiff_file *file = context;
  if (!file->problem.text[0])
    vsnprintf(file->problem.text, sizeof file->problem.text, format, arguments);
  return 1;
}

/* A tag that lies past the end of the file, and JPEG data that ends early, are only warnings to libtiff. */
static int keep_grave_warning(TIFF *tiff, void *context, const char *where, const char *format, va_list arguments) {
  bool is_grave = strstr(format, "IO error") || (where && strcmp(where, "JPEGLib") == 0);
  return is_grave ? keep_error(tiff, context, where, format, arguments) : 1;
}

static mw_status check(const tiff_file *file, bool succeeded) {
  if (mw_interrupted())
    return mw_fail(MW_ERR_INTERRUPTED, "interrupted");
  if (succeeded && !file->problem.text[0])
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "cannot %s %s as TIFF: %s", file->verb, file->path,
                 file->problem.text[0] ? file->problem.text : "it is cut short or damaged");
}

static mw_status open_file(tiff_file *file, int descriptor, const char *mode) {
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (!options)
    return mw_fail(MW_ERR_MEMORY, "out of memory");
  TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, file);
  TIFFOpenOptionsSetWarningHandlerExtR(options, keep_grave_warning, file);
  int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  file->tiff = TIFFFdOpenExt(own, file->path, mode, options);
  TIFFOpenOptionsFree(options);
  if (!file->tiff)
    close(own);
  return check(file, file->tiff != NULL);
}

static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t value) {
  TIFFGetField(tiff, tag, &value);
  return value;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag, uint32_t value) {
  TIFFGetField(tiff, tag, &value);
  return value;
}

/* What the pages of one image must share. */
typedef struct page_form {
  uint32_t width, height;
  uint16_t samples, bits, sample_format, has_palette;
} page_form;

static page_form form_of(TIFF *tiff) {
  return (page_form){long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0),
                     long_tag(tiff, TIFFTAG_IMAGELENGTH, 0),
                     short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
                     short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1),
                     short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT),
                     short_tag(tiff, TIFFTAG_PHOTOMETRIC, 0) == PHOTOMETRIC_PALETTE};
}

static uint16_t sample_format_for(mw_dtype dtype) {
  return mw_is_signed(dtype)    ? SAMPLEFORMAT_INT
         : mw_is_real(dtype)    ? SAMPLEFORMAT_IEEEFP
         : mw_is_complex(dtype) ? SAMPLEFORMAT_COMPLEXIEEEFP
                                : SAMPLEFORMAT_UINT;
}

static mw_status choose_dtype(const tiff_file *file, page_form form, mw_dtype *dtype) {
  int format = form.sample_format == SAMPLEFORMAT_VOID ? SAMPLEFORMAT_UINT : form.sample_format;
  int64_t bits = format == SAMPLEFORMAT_UINT && form.bits < 16 ? mw_round_up(form.bits, 8) : form.bits;
  for (*dtype = MW_INT8; *dtype < MW_DTYPE_COUNT; ++*dtype)
    if (sample_format_for(*dtype) == format && 8 * mw_element_bytes(*dtype) == bits)
      return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "%s has samples of %d bits in format %d, which are not supported", file->path,
                 form.bits, format);
}

static bool is_thumbnail(TIFF *tiff) {
  return long_tag(tiff, TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

/* Moves to the next page, if there is one. libtiff takes a directory that is cut off in its last field for the last. */
static mw_status next_page(tiff_file *file, bool *found) {
  for (*found = false; !*found && !TIFFLastDirectory(file->tiff); *found = !is_thumbnail(file->tiff))
    MW_TRY(check(file, TIFFReadDirectory(file->tiff)));
  if (*found || TIFFIsBigTIFF(file->tiff))
    return MW_OK;
  uint16_t tags = 0;
  int64_t start = (int64_t)TIFFCurrentDirOffset(file->tiff);
  MW_TRY(check(file, pread(TIFFFileno(file->tiff), &tags, sizeof tags, start) == sizeof tags));
  return check(file,
               start + 2 + 12 * (TIFFIsByteSwapped(file->tiff) ? __builtin_bswap16(tags) : tags) + 4 <= file->bytes);
}

static mw_status check_page(tiff_file *file, page_form form, int64_t page) {
  TIFF *tiff = file->tiff;
  page_form own = form_of(tiff);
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

static mw_status count_pages(tiff_file *file, page_form form, int64_t *pages) {
  *pages = 0;
  for (bool found = true; found; ++*pages) {
    MW_TRY(check_page(file, form, *pages));
    MW_TRY(next_page(file, &found));
  }
  return check(file, TIFFSetDirectory(file->tiff, 0));
}

static mw_status check_room(const tiff_file *file, double bytes) {
  bool is_plain = short_tag(file->tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE;
  if (bytes <= (is_plain ? (double)file->bytes : always_believed_bytes + believed_ratio * (double)file->bytes))
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it is too small to hold the %.3g bytes that it claims",
                 file->path, bytes);
}

/* Where the samples of one page go: into some of the channels of one slice. */
typedef struct page_target {
  char *first;
  int64_t width, pixel_step; /* bytes in a sample, and from one pixel to the next */
  bool use_palette;
} page_target;

static page_target target_of(const mw_tensor *data, const mw_hyperstack *stack, int64_t page, bool use_palette) {
  int64_t width = mw_element_bytes(data->dtype), pixel_step = width * mw_size(data, -1);
  int64_t slice_bytes = pixel_step * mw_size(data, -2) * mw_size(data, -3);
  int64_t offset = page / stack->channels * slice_bytes + page % stack->channels * (pixel_step / stack->channels);
  return (page_target){(char *)data->data + offset, width, pixel_step, use_palette};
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

/* A row of `count` pixels with `samples` each. `palette` is NULL, or the reds, greens and blues. */
static void place_row(const uint8_t *row, int64_t count, int samples, int bits, uint16_t *const *palette,
                      page_target to) {
  if (!palette && bits % 8 == 0) {
    mw_copy_items(to.first, to.pixel_step, row, samples * to.width, count, samples * to.width);
    return;
  }
  for (int64_t x = 0; x < count; x++) {
    for (int i = 0; i < (palette ? 3 : samples); i++) {
      uint16_t value = palette ? palette[i][sample_at(row, x, bits)] >> 8 : sample_at(row, x * samples + i, bits);
      memcpy(to.first + x * to.pixel_step + i * to.width, &value, to.width);
    }
  }
}

static mw_status prepare_colours(const tiff_file *file, page_target to, uint16_t *palette[3]) {
  TIFF *tiff = file->tiff;
  if (to.use_palette)
    return check(file, TIFFGetField(tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2]));
  int photometric = short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  if (photometric == PHOTOMETRIC_YCBCR && short_tag(tiff, TIFFTAG_COMPRESSION, 0) == COMPRESSION_JPEG)
    return check(file, TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB));
  if (photometric == PHOTOMETRIC_YCBCR || photometric == PHOTOMETRIC_LOGL || photometric == PHOTOMETRIC_LOGLUV)
    return mw_fail(MW_ERR_FORMAT, "%s holds YCbCr or LogLuv colours; save it as RGB or grey", file->path);
  return MW_OK;
}

/* A strip is handled as a tile as wide as the page. */
static mw_status read_page(tiff_file *file, page_form form, page_target to) {
  TIFF *tiff = file->tiff;
  uint16_t *palette[3];
  MW_TRY(prepare_colours(file, to, palette));
  bool tiled = TIFFIsTiled(tiff), separate = short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
  int64_t width = tiled ? long_tag(tiff, TIFFTAG_TILEWIDTH, 0) : form.width;
  int64_t height = tiled ? long_tag(tiff, TIFFTAG_TILELENGTH, 0) : long_tag(tiff, TIFFTAG_ROWSPERSTRIP, form.height);
  int samples = separate ? 1 : form.samples;
  int64_t row_bytes = mw_ceil_div(width * samples * form.bits, 8), rows = tiled ? height : mw_min(height, form.height);
  MW_OWNED mw_tensor *buffer = NULL;
  MW_TRY(check(file, width > 0 && height > 0));
  MW_TRY(check_room(file, (double)row_bytes * (double)rows));
  MW_TRY(mw_empty(MW_SHAPE(rows, row_bytes), MW_UINT8, MW_CPU, &buffer));

  uint32_t block = 0;
  for (int plane = 0; plane < form.samples; plane += samples) {
    for (int64_t top = 0; top < form.height; top += height) {
      for (int64_t left = 0; left < form.width; left += width, block++) {
        int64_t used_rows = mw_min(height, form.height - top);
        int64_t got = (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, block, buffer->data, mw_bytes(buffer));
        MW_TRY(check(file, got >= used_rows * row_bytes));
        for (int64_t y = 0; y < used_rows; y++) {
          page_target row = to;
          row.first += ((top + y) * form.width + left) * to.pixel_step + plane * to.width;
          place_row((uint8_t *)buffer->data + y * row_bytes, mw_min(width, form.width - left), samples, form.bits,
                    to.use_palette ? palette : NULL, row);
        }
      }
    }
  }
  return MW_OK;
}

/* Past 4 GB ImageJ writes one directory, and the other pages straight after its own. */
static mw_status read_unlisted_page(tiff_file *file, page_form form, int64_t page, mw_dtype dtype, page_target to) {
  MW_OWNED mw_tensor *row = NULL;
  MW_TRY(mw_empty(MW_SHAPE(form.width, form.samples), dtype, MW_CPU, &row));
  int64_t bytes = mw_bytes(row), start = (int64_t)TIFFGetStrileOffset(file->tiff, 0) + page * form.height * bytes;
  for (int64_t y = 0; y < form.height; y++, to.first += form.width * to.pixel_step) {
    MW_TRY(check(file, pread(TIFFFileno(file->tiff), row->data, bytes, start + y * bytes) == bytes));
    if (TIFFIsByteSwapped(file->tiff))
      mw_swap_byte_order(row->data, mw_count(row), dtype);
    place_row(row->data, form.width, form.samples, form.bits, NULL, to);
  }
  return MW_OK;
}

static bool may_have_unlisted_pages(TIFF *tiff, page_form form) {
  return short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE && !TIFFIsTiled(tiff) &&
         form.bits % 8 == 0 && (form.samples == 1 || short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) != PLANARCONFIG_SEPARATE);
}

static void place_hyperstack(TIFF *tiff, const mw_hyperstack *stack, mw_image *image) {
  for (int axis = 0; axis < 2; axis++) {
    float resolution = 1;
    TIFFGetField(tiff, axis == 0 ? TIFFTAG_XRESOLUTION : TIFFTAG_YRESOLUTION, &resolution);
    image->affine[axis][axis] = stack->unit[axis] / (resolution > 0 ? resolution : 1);
  }
  if (stack->slices > 1 || stack->frames > 1)
    image->affine[2][2] = stack->unit[2] * stack->slice_spacing;
  image->time_step = stack->frame_seconds;
}

/* tifffile notes an array's shape in JSON. It may list only the first page, and then says "truncated". */
static void follow_noted_shape(const char *path, const char *description, page_form form, mw_hyperstack *stack) {
  static const char start[] = "{\"shape\": [";
  if (strncmp(description, start, strlen(start)) != 0)
    return;
  double values = 1, outermost = 1, page_values = (double)form.width * form.height * form.samples;
  char *end;
  for (const char *at = description + strlen(start);; at = end + 1) {
    values *= strtod(at, &end);
    outermost = outermost == 1 ? values : outermost;
    if (*end != ',')
      break;
  }
  double pages = values / page_values;
  if (strstr(description, "\"truncated\": true") && pages > (double)stack->slices && pages <= INT32_MAX)
    stack->slices = (int64_t)pages;
  if (pages > outermost)
    mw_warn("%s: the array has several axes before y and x, which are joined into z; an ImageJ hyperstack keeps "
            "them apart",
            path);
}

static mw_status read_tiff(const mw_input *input, mw_image *image) {
  TIFF_FILE file = {.path = input->source.name, .verb = "read", .bytes = input->source.remaining};
  MW_TRY(open_file(&file, input->descriptor, "rm"));
  page_form form = form_of(file.tiff);
  int64_t listed;
  mw_dtype dtype;
  MW_TRY(choose_dtype(&file, form, &dtype));
  MW_TRY(count_pages(&file, form, &listed));

  const char *description = "";
  TIFFGetField(file.tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
  mw_hyperstack stack = {.channels = 1, .slices = listed, .frames = 1};
  if (mw_is_imagej(description)) {
    MW_TRY(mw_imagej_parse(file.path, description, listed, &stack));
    place_hyperstack(file.tiff, &stack, image);
  } else if (strstr(description, "<OME")) {
    mw_warn("%s: its OME metadata is not read, so every page is a slice and the spacing is 1", file.path);
  } else {
    follow_noted_shape(file.path, description, form, &stack);
  }
  if (short_tag(file.tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT) != ORIENTATION_TOPLEFT)
    mw_warn("%s asks to be shown turned or mirrored, but its pixels are read as stored", file.path);
  int64_t pages = stack.channels * stack.slices * stack.frames;
  if (pages != listed && (listed > 1 || !may_have_unlisted_pages(file.tiff, form)))
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it has %" PRId64 " pages of %" PRId64, file.path, listed,
                   pages);

  /* To ImageJ a palette is only a way to show the values. */
  bool use_palette = form.has_palette && form.samples == 1 && form.bits <= 16 && !mw_is_imagej(description);
  mw_shape shape;
  mw_extent extent = {
      stack.frames > 1 ? 4 : stack.slices > 1 ? 3 : 2,  form.width, form.height, stack.slices, stack.frames,
      stack.channels * (use_palette ? 3 : form.samples)};
  MW_TRY(mw_shape_of_extent(file.path, extent, &shape));
  MW_TRY(check_room(&file, (double)pages * form.width * form.height * form.samples * form.bits / 8));
  MW_TRY(mw_empty(&shape, use_palette ? MW_UINT8 : dtype, MW_CPU, &image->data));
  for (int64_t page = 0; page < pages; page++) {
    page_target to = target_of(image->data, &stack, page, use_palette);
    bool found = true;
    if (page > 0 && page < listed)
      MW_TRY(next_page(&file, &found));
    MW_TRY(check_page(&file, form, page));
    MW_TRY(page < listed ? read_page(&file, form, to) : read_unlisted_page(&file, form, page, dtype, to));
  }
  return MW_OK;
}

static mw_status describe_page(tiff_file *file, page_form form, bool is_colour) {
  TIFF *tiff = file->tiff;
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, form.width);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, form.height);
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, form.samples);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, form.bits);
  TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, form.sample_format);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, is_colour ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
  /* ImageJ would take uncompressed pages to follow each other without a gap, which libtiff's do not. */
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
  int64_t extra = form.samples - (is_colour ? 3 : 1);
  MW_OWNED mw_tensor *meanings = NULL;
  MW_TRY(mw_full(MW_SHAPE(extra), is_colour ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED, MW_UINT16, MW_CPU,
                 &meanings));
  return check(file, extra == 0 || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, (int)extra, meanings->data));
}

static mw_status write_page(tiff_file *file, page_form form, page_target from) {
  int64_t pixel_bytes = form.samples * from.width, rows = mw_max(STRIP_BYTES / (pixel_bytes * form.width), 1);
  MW_OWNED mw_tensor *strip = NULL;
  MW_TRY(mw_empty(MW_SHAPE(rows, form.width, pixel_bytes), MW_UINT8, MW_CPU, &strip));
  TIFFSetField(file->tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)mw_min(rows, form.height));
  for (int64_t top = 0; top < form.height; top += rows) {
    int64_t count = mw_min(rows, form.height - top) * form.width;
    mw_copy_items(strip->data, pixel_bytes, from.first + top * form.width * from.pixel_step, from.pixel_step, count,
                  pixel_bytes);
    MW_TRY(
        check(file, TIFFWriteEncodedStrip(file->tiff, (uint32_t)(top / rows), strip->data, count * pixel_bytes) >= 0));
  }
  return check(file, TIFFWriteDirectory(file->tiff));
}

/* A plain TIFF where that says everything; a hyperstack, with channels as pages, for a spacing or a series. */
static mw_status write_tiff(const mw_output *output, const mw_image *image, const double spacing[3]) {
  const mw_tensor *data = image->data;
  mw_extent extent = mw_extent_of(data);
  if (mw_max(extent.x, extent.y) > UINT32_MAX || extent.channels > UINT16_MAX)
    return mw_fail(MW_ERR_SHAPE, "cannot write %s: the image is too wide for TIFF, or has too many channels",
                   output->path);
  bool is_colour = mw_is_colour(image);
  bool is_hyperstack = extent.t > 1 || spacing[0] != 1 || spacing[1] != 1 || (extent.z > 1 && spacing[2] != 1);
  double unit = spacing[0] < 0.1 ? 1e-3 : 1;
  mw_hyperstack stack = {is_hyperstack && !is_colour ? extent.channels : 1,
                         extent.z,
                         extent.t,
                         {unit},
                         spacing[2] / unit,
                         image->time_step};
  page_form form = {.width = (uint32_t)extent.x,
                    .height = (uint32_t)extent.y,
                    .samples = (uint16_t)(extent.channels / stack.channels),
                    .bits = (uint16_t)(8 * mw_element_bytes(data->dtype)),
                    .sample_format = sample_format_for(data->dtype)};

  TIFF_FILE file = {.path = output->path, .verb = "write"};
  MW_TRY(open_file(&file, output->descriptor, mw_bytes(data) > 3900000000 ? "w8" : "w"));
  for (int64_t page = 0; page < stack.channels * stack.slices * stack.frames; page++) {
    MW_TRY(describe_page(&file, form, is_colour));
    if (is_hyperstack) {
      TIFFSetField(file.tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
      TIFFSetField(file.tiff, TIFFTAG_XRESOLUTION, unit / spacing[0]);
      TIFFSetField(file.tiff, TIFFTAG_YRESOLUTION, unit / spacing[1]);
    }
    if (is_hyperstack && page == 0)
      TIFFSetField(file.tiff, TIFFTAG_IMAGEDESCRIPTION, mw_imagej_describe(&stack).text);
    MW_TRY(write_page(&file, form, target_of(data, &stack, page, false)));
  }
  return MW_OK;
}

const void *const mw_module_table = &(const mw_tiff_module){read_tiff, write_tiff};
