#include "io/modules/tiff/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const void *const mw_module_table = &(const mw_tiff_module){mw_tiff_decode, mw_tiff_encode};

void mw_tiff_close(mw_tiff_file *file) {
  if (file->tiff)
    TIFFClose(file->tiff);
}

static int keep_error(MW_UNUSED TIFF *tiff, void *context, MW_UNUSED const char *where, const char *format,
                      va_list arguments) {
  mw_tiff_file *file = context;
  if (!file->problem.text[0])
    vsnprintf(file->problem.text, sizeof file->problem.text, format, arguments);
  return 1;
}

/* A tag that lies past the end of the file, and JPEG data that ends early, are only warnings to libtiff. */
static int keep_grave_warning(TIFF *tiff, void *context, const char *where, const char *format, va_list arguments) {
  bool is_grave = strstr(format, "IO error") || (where && strcmp(where, "JPEGLib") == 0);
  return is_grave ? keep_error(tiff, context, where, format, arguments) : 1;
}

mw_status mw_tiff_check(const mw_tiff_file *file, bool succeeded) {
  if (mw_interrupted())
    return mw_fail(MW_ERR_INTERRUPTED, "interrupted");
  if (succeeded && !file->problem.text[0])
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "cannot %s %s as TIFF: %s", file->verb, file->path,
                 file->problem.text[0] ? file->problem.text : "it is cut short or damaged");
}

mw_status mw_tiff_open(mw_tiff_file *file, int descriptor, const char *mode) {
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
  return mw_tiff_check(file, file->tiff != NULL);
}

uint16_t mw_tiff_sample_format(mw_dtype dtype) {
  return mw_is_signed(dtype)    ? SAMPLEFORMAT_INT
         : mw_is_real(dtype)    ? SAMPLEFORMAT_IEEEFP
         : mw_is_complex(dtype) ? SAMPLEFORMAT_COMPLEXIEEEFP
                                : SAMPLEFORMAT_UINT;
}

static int64_t index_along(const mw_hyperstack *stack, char axis, int64_t rank) {
  return rank / mw_hyperstack_step(stack, axis) % mw_hyperstack_size(stack, axis);
}

mw_page_place mw_place_of_page(const mw_tensor *data, const mw_hyperstack *stack, int64_t rank) {
  int64_t width = mw_element_bytes(data->dtype), pixel_step = width * mw_size(data, -1);
  int64_t slice_bytes = pixel_step * mw_size(data, -2) * mw_size(data, -3);
  int64_t slice = index_along(stack, 'T', rank) * stack->slices + index_along(stack, 'Z', rank);
  int64_t offset = slice * slice_bytes + index_along(stack, 'C', rank) * (pixel_step / stack->channels);
  return (mw_page_place){(char *)data->data + offset, width, pixel_step};
}
