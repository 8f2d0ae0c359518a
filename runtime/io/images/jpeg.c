/* JPEG, by TurboJPEG. */
#include "binding/files.h"
#include "core/memory.h"
#include "io/images/geometry.h"

#include <turbojpeg.h>

/* A block of 64 pixels takes at least a bit, but for arithmetic coding, which this leaves room for. */
enum { MOST_PIXELS_PER_BYTE = 1 << 14, QUALITY = 95 };

static void close_codec(tjhandle *codec) {
  if (*codec)
    tjDestroy(*codec);
}

static mw_status fail_to(const char *verb, const char *path, tjhandle codec) {
  return mw_fail(MW_ERR_FORMAT, "cannot %s %s as JPEG: %s", verb, path, tjGetErrorStr2(codec));
}

mw_status mw_jpeg_read(const char *path, MW_UNUSED const mw_image_options *options, mw_image *image) {
  MW_INPUT(file);
  MW_SCRATCH unsigned char *bytes = NULL;
  MW_TRY(mw_input_open(path, &file));
  int64_t length = file.source.remaining;
  MW_TRY(MW_NEW(&bytes, length));
  MW_TRY(mw_source_read(&file.source, bytes, length));

  __attribute__((cleanup(close_codec))) tjhandle codec = tjInitDecompress();
  int width = 0, height = 0, subsampling, colours = 0;
  if (!codec || tjDecompressHeader3(codec, bytes, length, &width, &height, &subsampling, &colours) != 0)
    return fail_to("read", path, codec);
  if (width < 1 || height < 1 || (int64_t)width * height / MOST_PIXELS_PER_BYTE > length)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it claims %d x %d pixels", path, width, height);
  if (colours == TJCS_CMYK || colours == TJCS_YCCK)
    return mw_fail(MW_ERR_FORMAT, "%s holds CMYK inks; save it as RGB or grey", path);

  bool is_grey = colours == TJCS_GRAY;
  MW_TRY(mw_empty(MW_SHAPE(height, width, is_grey ? 1 : 3), MW_UINT8, MW_CPU, &image->data));
  /* Without stopping on a warning, what is missing from a cut file would come out grey. */
  if (tjDecompress2(codec, bytes, length, image->data->data, width, 0, height, is_grey ? TJPF_GRAY : TJPF_RGB,
                    TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS | TJFLAG_ACCURATEDCT) != 0)
    return fail_to("read", path, codec);
  image->space = MW_SPACE_PIXELS;
  return MW_OK;
}

mw_status mw_jpeg_write(const char *path, const mw_image *image) {
  const mw_tensor *data = image->data;
  mw_extent extent = mw_extent_of(data);
  bool is_grey = extent.channels == 1;
  if (data->dtype != MW_UINT8 || extent.z * extent.t > 1 || (!is_grey && extent.channels != 3) ||
      mw_max(extent.x, extent.y) > UINT16_MAX)
    return mw_fail(MW_ERR_ARGUMENT, "cannot write %s: JPEG holds uint8 [y, x, 1 or 3] up to 65500 wide, got %s %s",
                   path, mw_dtype_name(data->dtype), mw_shape_text(&data->shape).text);
  mw_warn_of_lost_geometry(path, image, false);

  __attribute__((cleanup(close_codec))) tjhandle codec = tjInitCompress();
  unsigned char *bytes = NULL;
  unsigned long length = 0;
  bool failed =
      !codec || tjCompress2(codec, data->data, (int)extent.x, 0, (int)extent.y, is_grey ? TJPF_GRAY : TJPF_RGB, &bytes,
                            &length, is_grey ? TJSAMP_GRAY : TJSAMP_444, QUALITY, TJFLAG_ACCURATEDCT);
  mw_status status = failed ? fail_to("write", path, codec) : mw_file_write(path, bytes, length);
  tjFree(bytes);
  return status;
}
