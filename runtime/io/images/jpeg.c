/* JPEG, by libjpeg. */
#include "binding/files.h"
#include "core/memory.h"
#include "io/images/geometry.h"
#include "io/images/picture.h"

#include <stdio.h> /* jpeglib.h needs it first */

#include <jpeglib.h>

#include <jerror.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

/* A block of 64 pixels takes at least a bit, but for arithmetic coding, which this leaves room for. */
enum { MOST_PIXELS_PER_BYTE = 1 << 14, MOST_SCANS = 500, QUALITY = 95 };

enum { DOTS_PER_INCH = 1, DOTS_PER_CENTIMETRE = 2, EXIF_MARKER = JPEG_APP0 + 1 };

/* libjpeg reports a failure only by a jump. That ends in `guarded`, and nothing that it passes owns anything. */
typedef struct codec {
  union {
    struct jpeg_common_struct common;
    struct jpeg_decompress_struct decoder;
    struct jpeg_compress_struct encoder;
  };
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf way_out;
  char problem[JMSG_LENGTH_MAX];
  const char *path;
  unsigned char *bytes; /* the file */
  unsigned long length;
} codec;

static void close_codec(codec *open) {
  jpeg_destroy(&open->common);
}

static _Noreturn void give_up(j_common_ptr common) {
  codec *open = (codec *)common;
  open->errors.format_message(common, open->problem);
  longjmp(open->way_out, 1);
}

/* Bytes left over after a scan mean that it was decoded wrongly, unless they are plain padding. */
static bool is_padding(const codec *open, int count) {
  const unsigned char *end = open->decoder.src->next_input_byte;
  if (open->decoder.input_scan_number == 0)
    return true;
  return end - open->bytes >= count && end <= open->bytes + open->length &&
         memcmp(end - count, end - count + 1, count - 1) == 0;
}

/* After most warnings libjpeg makes pixels up, as it fills the rest of a cut file with grey. */
static void judge_message(j_common_ptr common, int level) {
  int code = common->err->msg_code;
  bool is_harmless = code == JWRN_NOT_SEQUENTIAL || code == JWRN_JFIF_MAJOR ||
                     (code == JWRN_EXTRANEOUS_DATA && is_padding((codec *)common, common->err->msg_parm.i[0]));
  if (level < 0 && !is_harmless)
    give_up(common);
}

/* Each scan of a progressive file, however short, takes a pass over the picture. */
static void limit_scans(j_common_ptr common) {
  codec *open = (codec *)common;
  if (open->decoder.input_scan_number <= MOST_SCANS)
    return;
  snprintf(open->problem, sizeof open->problem, "it has more than %d scans", MOST_SCANS);
  longjmp(open->way_out, 1);
}

static mw_status guarded(codec *open, const char *verb, mw_status (*work)(codec *, mw_image *), mw_image *image) {
  open->common.err = jpeg_std_error(&open->errors);
  open->errors.error_exit = give_up;
  open->errors.emit_message = judge_message;
  if (setjmp(open->way_out))
    return mw_fail(MW_ERR_FORMAT, "cannot %s %s as JPEG: %s", verb, open->path, open->problem);
  return work(open, image);
}

static int orientation_of(const struct jpeg_decompress_struct *decoder) {
  static const char start[] = "Exif\0";
  for (jpeg_saved_marker_ptr marker = decoder->marker_list; marker; marker = marker->next)
    if (marker->data_length > sizeof start && memcmp(marker->data, start, sizeof start) == 0)
      return mw_exif_orientation(marker->data + sizeof start, marker->data_length - sizeof start);
  return 1;
}

static void take_density(const struct jpeg_decompress_struct *decoder, mw_image *image) {
  int unit = decoder->density_unit;
  if ((unit != DOTS_PER_INCH && unit != DOTS_PER_CENTIMETRE) || decoder->X_density == 0 || decoder->Y_density == 0)
    return;
  image->itk_unit[0] = decoder->X_density / (unit == DOTS_PER_INCH ? 25.4 : 10);
  image->itk_unit[1] = decoder->Y_density / (unit == DOTS_PER_INCH ? 25.4 : 10);
  image->itk_unit[2] = 1;
}

static mw_status decode(codec *open, mw_image *image) {
  struct jpeg_decompress_struct *decoder = &open->decoder;
  jpeg_create_decompress(decoder);
  open->progress.progress_monitor = limit_scans;
  decoder->progress = &open->progress;
  jpeg_mem_src(decoder, open->bytes, open->length);
  jpeg_save_markers(decoder, EXIF_MARKER, UINT16_MAX);
  jpeg_read_header(decoder, TRUE);
  int64_t width = decoder->image_width, height = decoder->image_height;
  if (width * height / MOST_PIXELS_PER_BYTE > (int64_t)open->length)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it claims %u x %u pixels", open->path,
                   decoder->image_width, decoder->image_height);
  int orientation = orientation_of(decoder);
  take_density(decoder, image);

  jpeg_start_decompress(decoder);
  int64_t channels = decoder->output_components;
  MW_TRY(mw_empty(MW_SHAPE(height, width, channels), MW_UINT8, MW_CPU, &image->data));
  while (decoder->output_scanline < height)
    jpeg_read_scanlines(decoder, &(JSAMPROW){(JSAMPROW)image->data->data + decoder->output_scanline * width * channels},
                        1);
  jpeg_finish_decompress(decoder);
  if (decoder->out_color_space == JCS_CMYK)
    MW_TRY(mw_mix_inks(image, decoder->saw_Adobe_marker));
  return mw_orient_picture(image, orientation);
}

mw_status mw_jpeg_read(const char *path, MW_UNUSED const mw_image_options *options, mw_image *image) {
  MW_INPUT(file);
  MW_SCRATCH unsigned char *bytes = NULL;
  MW_TRY(mw_input_open(path, &file));
  int64_t length = file.source.remaining;
  MW_TRY(MW_NEW(&bytes, length));
  MW_TRY(mw_source_read(&file.source, bytes, length));
  __attribute__((cleanup(close_codec))) codec open = {.path = path, .bytes = bytes, .length = length};
  image->space = MW_SPACE_PIXELS;
  return guarded(&open, "read", decode, image);
}

/* JFIF has only whole numbers of dots, in one of two units. */
static void state_density(const mw_image *image, struct jpeg_compress_struct *encoder) {
  double size[2];
  if (!mw_itk_pixel_size(image, size))
    return;
  bool is_metric = fabs(remainder(10 / size[0], 1)) < fabs(remainder(25.4 / size[0], 1));
  double x = round((is_metric ? 10 : 25.4) / size[0]), y = round((is_metric ? 10 : 25.4) / size[1]);
  if (fmin(x, y) < 1 || fmax(x, y) > UINT16_MAX)
    return;
  encoder->density_unit = is_metric ? DOTS_PER_CENTIMETRE : DOTS_PER_INCH;
  encoder->X_density = (UINT16)x, encoder->Y_density = (UINT16)y;
}

static mw_status encode(codec *open, mw_image *image) {
  struct jpeg_compress_struct *encoder = &open->encoder;
  mw_extent extent = mw_extent_of(image->data);
  jpeg_create_compress(encoder);
  jpeg_mem_dest(encoder, &open->bytes, &open->length);
  encoder->image_width = (JDIMENSION)extent.x, encoder->image_height = (JDIMENSION)extent.y;
  encoder->input_components = (int)extent.channels;
  encoder->in_color_space = extent.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(encoder);
  jpeg_set_quality(encoder, QUALITY, TRUE);
  encoder->comp_info[0].h_samp_factor = encoder->comp_info[0].v_samp_factor = 1; /* colour at full resolution */
  state_density(image, encoder);
  jpeg_start_compress(encoder, TRUE);
  for (int64_t y = 0; y < extent.y; y++)
    jpeg_write_scanlines(encoder, &(JSAMPROW){(JSAMPROW)image->data->data + y * extent.x * extent.channels}, 1);
  jpeg_finish_compress(encoder);
  mw_status status = mw_file_write(open->path, open->bytes, open->length);
  free(open->bytes);
  return status;
}

mw_status mw_jpeg_write(const char *path, const mw_image *image) {
  const mw_tensor *data = image->data;
  mw_extent extent = mw_extent_of(data);
  if (data->dtype != MW_UINT8 || extent.z * extent.t > 1 || (extent.channels != 1 && extent.channels != 3) ||
      mw_max(extent.x, extent.y) > JPEG_MAX_DIMENSION)
    return mw_fail(MW_ERR_ARGUMENT, "cannot write %s: JPEG holds uint8 [y, x, 1 or 3] up to 65500 wide, got %s %s",
                   path, mw_dtype_name(data->dtype), mw_shape_text(&data->shape).text);
  mw_warn_of_lost_geometry(path, image, false);
  __attribute__((cleanup(close_codec))) codec open = {.path = path};
  mw_image source = *image;
  return guarded(&open, "write", encode, &source);
}
