/* PNG, by libspng. */
#include "binding/draw.h"
#include "core/check.h"
#include "io/gzip.h"
#include "io/images/geometry.h"
#include "ops/copy.h"

#include <spng.h>
#include <stdlib.h>

static const int colour_types[] = {[1] = SPNG_COLOR_TYPE_GRAYSCALE,
                                   [2] = SPNG_COLOR_TYPE_GRAYSCALE_ALPHA,
                                   [3] = SPNG_COLOR_TYPE_TRUECOLOR,
                                   [4] = SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};

/* A codec and its file. libspng cannot carry our reason for a failure, so that is kept here. */
typedef struct codec {
  spng_ctx *png;
  const char *path;
  mw_source *source;
  mw_output *output;
  mw_status status;
} codec;

static void close_codec(codec *open) {
  spng_ctx_free(open->png);
}

static int transfer(MW_UNUSED spng_ctx *png, void *context, void *bytes, size_t count) {
  codec *open = context;
  open->status = open->source ? mw_source_read(open->source, bytes, (int64_t)count)
                              : mw_output_write(open->output, bytes, (int64_t)count);
  return open->status == MW_OK ? 0 : SPNG_IO_ERROR;
}

static mw_status check(const codec *open, int code) {
  if (open->status != MW_OK || code == 0)
    return open->status;
  return mw_fail(MW_ERR_FORMAT, "cannot %s %s as PNG: %s", open->source ? "read" : "write", open->path,
                 spng_strerror(code));
}

/* Samples come as stored, but for a palette, which gives its colours, and grey of under 8 bits, which fills a byte. */
static int choose_format(spng_ctx *png, const struct spng_ihdr *header, int64_t *channels) {
  struct spng_trns transparency;
  if (header->color_type == SPNG_COLOR_TYPE_INDEXED) {
    *channels = spng_get_trns(png, &transparency) == 0 ? 4 : 3;
    return *channels == 4 ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8;
  }
  *channels = 1;
  while (colour_types[*channels] != header->color_type)
    ++*channels;
  return header->bit_depth < 8 ? SPNG_FMT_G8 : SPNG_FMT_PNG;
}

mw_status mw_png_read(const char *path, MW_UNUSED const mw_image_options *options, mw_image *image) {
  MW_INPUT(file);
  MW_TRY(mw_input_open(path, &file));
  double most_bits = 8.0 * MW_BEST_DEFLATE_RATIO * (double)file.source.remaining;
  __attribute__((cleanup(close_codec))) codec open = {spng_ctx_new(0), path, .source = &file.source};
  struct spng_ihdr header;
  MW_TRY(check(&open, spng_set_png_stream(open.png, transfer, &open)));
  MW_TRY(check(&open, spng_set_chunk_limits(open.png, 256 << 20, 512 << 20)));
  MW_TRY(check(&open, spng_get_ihdr(open.png, &header)));
  MW_TRY(check(&open, spng_decode_chunks(open.png)));
  if ((double)header.width * header.height * header.bit_depth > most_bits)
    return mw_fail(MW_ERR_FORMAT, "%s is too small to hold the %u x %u pixels that it claims", path, header.width,
                   header.height);

  mw_shape shape;
  mw_extent extent = {.axes = 2, .x = header.width, .y = header.height};
  int format = choose_format(open.png, &header, &extent.channels);
  MW_TRY(mw_shape_of_extent(path, extent, &shape));
  MW_TRY(mw_empty(&shape, header.bit_depth == 16 ? MW_UINT16 : MW_UINT8, MW_CPU, &image->data));
  int flags = format == SPNG_FMT_RGBA8 ? SPNG_DECODE_TRNS : 0;
  MW_TRY(check(&open, spng_decode_image(open.png, image->data->data, mw_bytes(image->data), format, flags)));
  image->space = MW_SPACE_PIXELS;
  return check(&open, spng_decode_chunks(open.png));
}

static mw_status check_pixels(const char *path, const mw_tensor *data) {
  mw_extent extent = mw_extent_of(data);
  if ((data->dtype != MW_UINT8 && data->dtype != MW_UINT16) || extent.z * extent.t > 1 || extent.channels > 4 ||
      mw_max(extent.x, extent.y) > INT32_MAX || mw_count(data) == 0)
    return mw_fail(MW_ERR_ARGUMENT, "cannot write %s: PNG holds uint8 or uint16 [y, x, 1 to 4], got %s %s", path,
                   mw_dtype_name(data->dtype), mw_shape_text(&data->shape).text);
  return MW_OK;
}

static mw_status encode(const codec *open, const mw_tensor *data) {
  mw_extent extent = mw_extent_of(data);
  struct spng_ihdr header = {.width = (uint32_t)extent.x,
                             .height = (uint32_t)extent.y,
                             .bit_depth = (uint8_t)(8 * mw_element_bytes(data->dtype)),
                             .color_type = (uint8_t)colour_types[extent.channels]};
  MW_TRY(check(open, spng_set_option(open->png, SPNG_IMG_COMPRESSION_LEVEL, 3)));
  MW_TRY(check(open, spng_set_ihdr(open->png, &header)));
  return check(open, spng_encode_image(open->png, data->data, mw_bytes(data), SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE));
}

mw_status mw_png_write(const char *path, const mw_image *image) {
  MW_TRY(check_pixels(path, image->data));
  mw_warn_of_lost_geometry(path, image, false);

  MW_OUTPUT(file);
  MW_TRY(mw_output_open(path, &file));
  __attribute__((cleanup(close_codec))) codec open = {spng_ctx_new(SPNG_CTX_ENCODER), path, .output = &file};
  MW_TRY(check(&open, spng_set_png_stream(open.png, transfer, &open)));
  MW_TRY(encode(&open, image->data));
  return mw_output_commit(&file);
}

mw_status mw_png_encode(const mw_tensor *pixels, mw_tensor **out) {
  MW_REQUIRE(out);
  MW_TRY(mw_check_inputs("png_encode", MW_TENSORS(pixels)));
  MW_TRY(mw_check_rank("png_encode", "pixels", pixels, 3, 3, "[y, x, c]"));
  if (pixels->device != MW_CPU)
    return mw_fail(MW_ERR_DEVICE, "png_encode: pixels must be on the CPU, got %s", mw_device_text(pixels->device).text);
  __attribute__((cleanup(close_codec))) codec open = {spng_ctx_new(SPNG_CTX_ENCODER), .path = "the pixels"};
  MW_TRY(check_pixels(open.path, pixels));
  MW_OWNED mw_tensor *dense = NULL;
  MW_TRY(mw_dense(pixels, pixels->dtype, &dense));
  MW_TRY(check(&open, spng_set_option(open.png, SPNG_ENCODE_TO_BUFFER, 1)));
  MW_TRY(encode(&open, dense));

  size_t count;
  int code;
  void *bytes = spng_get_png_buffer(open.png, &count, &code);
  MW_TRY(check(&open, code));
  mw_status status = mw_from_host(bytes, MW_SHAPE((int64_t)count), MW_UINT8, MW_CPU, out);
  free(bytes);
  return status;
}
