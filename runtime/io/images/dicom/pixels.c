#include "io/images/dicom/pixels.h"

#include "core/error.h"
#include "core/memory.h"
#include "io/child.h"

#include <math.h>
#include <string.h>

static bool is(const mw_dicom_form *form, const char *photometric) {
  return strcmp(form->photometric, photometric) == 0;
}

/* A JPEG 2000 decoder turns its own two kinds of YBR into RGB. */
static bool is_ybr(const mw_dicom_form *form) {
  return is(form, "YBR_FULL") || is(form, "YBR_FULL_422");
}

static bool is_scaled(const mw_dicom_slice *slice) {
  return slice->slope != 1 || slice->intercept != 0;
}

mw_status mw_dicom_value_type(const char *path, const mw_dicom_header *header, const mw_dicom_slice *slice,
                              mw_dtype *dtype, int64_t *channels) {
  const mw_dicom_form *form = &header->form;
  int bits = form->bits;
  bool is_palette = is(form, "PALETTE COLOR");
  bool is_grey = is(form, "MONOCHROME2") || is(form, "MONOCHROME1") || is(form, "");
  bool is_colour = is(form, "RGB") || is_ybr(form) || is(form, "YBR_ICT") || is(form, "YBR_RCT");
  bool has_known_bits = form->is_float ? bits == 32 || bits == 64 : bits == 1 || bits == 8 || bits == 16 || bits == 32;
  if (!has_known_bits || !(form->samples == 1 ? is_grey || is_palette : form->samples == 3 && is_colour))
    return mw_fail(MW_ERR_FORMAT, "cannot read %s as DICOM: %s pixels with %d samples of %d bits are not supported",
                   path, form->photometric, form->samples, bits);
  *channels = is_grey ? 1 : 3;
  *dtype = bits <= 8    ? (form->is_signed ? MW_INT8 : MW_UINT8)
           : bits == 16 ? (form->is_signed ? MW_INT16 : MW_UINT16)
                        : (form->is_signed ? MW_INT32 : MW_UINT32);
  if (form->is_float)
    *dtype = bits == 32 ? MW_FLOAT32 : MW_FLOAT64;
  if (is_palette || (is_grey && header->has_table))
    *dtype = is_palette ? MW_UINT8 : MW_UINT16;
  else if (is_grey && is_scaled(slice))
    *dtype = mw_promote_to_real(*dtype);
  return MW_OK;
}

static bool take_table(mw_dicom_value descriptor, mw_dicom_value entries, bool is_signed, mw_dicom_table *table) {
  uint16_t stated[3]; /* how many entries, the first value that is mapped, and the bits of an entry */
  if (descriptor.length != sizeof stated)
    return false;
  memcpy(stated, descriptor.bytes, sizeof stated);
  int64_t count = stated[0] == 0 ? 1 << 16 : stated[0];
  int entry_bytes = entries.length >= 2 * count ? 2 : 1;
  *table = (mw_dicom_table){entries, is_signed ? (int16_t)stated[1] : stated[1], count, entry_bytes, 0};
  table->shift = entry_bytes == 2 && stated[2] > 8 ? (int)mw_min(stated[2], 16) - 8 : 0;
  return entries.length >= count;
}

static mw_status read_tables(const mw_dicom *dicom, mw_dicom_pixels *pixels) {
  const mw_dicom_form *form = &pixels->header->form;
  mw_dicom_table *tables = pixels->tables;
  bool is_valid = true;
  if (is(form, "PALETTE COLOR")) {
    pixels->table_count = 3;
    for (int i = 0; i < 3; i++)
      is_valid &= take_table(mw_dicom_get(dicom, RED_PALETTE_DESCRIPTOR + i), mw_dicom_get(dicom, RED_PALETTE_DATA + i),
                             form->is_signed, &tables[i]);
  } else if (pixels->header->has_table && form->samples == 1) {
    pixels->table_count = 1;
    is_valid = take_table(mw_dicom_get_within(dicom, MODALITY_LUT, LUT_DESCRIPTOR),
                          mw_dicom_get_within(dicom, MODALITY_LUT, LUT_DATA), form->is_signed, tables);
    tables->shift = 0;
  }
  if (!is_valid)
    return mw_fail(MW_ERR_FORMAT, "cannot read %s as DICOM: its palette or lookup table is segmented or damaged",
                   dicom->path);
  return MW_OK;
}

/* GDCM mixes up the bytes of the first, and writers disagree on the order of those of the second. */
static mw_status check_syntax(const mw_dicom *dicom, const mw_dicom_form *form, const char *syntax) {
  const char *kind = NULL;
  if (strcmp(syntax, "1.2.840.10008.1.2.5") == 0 && form->samples > 1 && form->bits > 8)
    kind = "run-length coded colours of more than 8 bits";
  if (strcmp(syntax, "1.2.840.10008.1.2.2") == 0 && form->bits == 32 && !form->is_float)
    kind = "big-endian pixels of 32 bits";
  if (!kind)
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "cannot read %s as DICOM: %s are not supported; export it as plain little-endian",
                 dicom->path, kind);
}

mw_status mw_dicom_decode(const mw_dicom *dicom, const mw_dicom_header *header, mw_dicom_pixels *pixels) {
  const mw_dicom_form *form = &header->form;
  pixels->header = header;
  mw_dicom_text syntax = mw_dicom_text_of(dicom->gdcm->value(dicom->gdcm->meta(dicom->file), TRANSFER_SYNTAX));
  MW_TRY(check_syntax(dicom, form, syntax.text));
  MW_TRY(read_tables(dicom, pixels));
  int64_t bytes = mw_ceil_div((int64_t)form->columns * form->rows * form->frames * form->samples * form->bits, 8);
  mw_child_allow_time_for(bytes);
  mw_dicom_value plain = mw_dicom_get(dicom, !form->is_float    ? PIXEL_DATA
                                             : form->bits == 32 ? FLOAT_PIXEL_DATA
                                                                : DOUBLE_PIXEL_DATA);
  if (plain.length > 0) {
    pixels->samples = plain.bytes;
    pixels->is_halved = is(form, "YBR_FULL_422") && plain.length < bytes && form->columns % 2 == 0;
    pixels->is_planar = form->is_planar && !pixels->is_halved;
    if (plain.length < (pixels->is_halved ? bytes / 3 * 2 : bytes))
      return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it has fewer pixels than it claims", dicom->path);
    return MW_OK;
  }
  MW_TRY(MW_NEW(&pixels->decompressed, bytes));
  pixels->samples = pixels->decompressed;
  if (dicom->gdcm->decompress(dicom->file, form, pixels->decompressed, bytes))
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT,
                 "cannot read %s as DICOM: its pixels are cut short or damaged, or GDCM cannot decode them (transfer "
                 "syntax %s)",
                 dicom->path, syntax.text);
}

void mw_dicom_pixels_free(mw_dicom_pixels *pixels) {
  mw_scratch_free(&pixels->decompressed);
}

/* Loads `count` samples, from number `first` on, `step` apart. Bits outside those stored may hold anything. */
static void load(const mw_dicom_pixels *pixels, int64_t first, int64_t step, int64_t count, double *out) {
  const mw_dicom_form *form = &pixels->header->form;
  int shift = form->high_bit + 1 - form->bits_stored;
  uint32_t mask = UINT32_MAX >> (32 - mw_min(form->bits_stored, 32)), sign = form->is_signed ? mask / 2 + 1 : 0;
  uint32_t inverted = is(form, "MONOCHROME1") && pixels->table_count == 0 ? mask : 0;
#define LOAD(type, meaning)                                                                                            \
  for (int64_t i = 0; i < count; i++) {                                                                                \
    type stored = ((const type *)pixels->samples)[first + i * step];                                                   \
    out[i] = meaning;                                                                                                  \
  }
#define WHOLE_NUMBER ((double)(((stored >> shift & mask) ^ inverted) ^ sign) - sign)
  if (form->is_float && form->bits == 32)
    LOAD(float, stored)
  else if (form->is_float)
    LOAD(double, stored)
  else if (form->bits == 8)
    LOAD(uint8_t, WHOLE_NUMBER)
  else if (form->bits == 16)
    LOAD(uint16_t, WHOLE_NUMBER)
  else if (form->bits == 32)
    LOAD(uint32_t, WHOLE_NUMBER)
  else
    for (int64_t i = 0, at = first; i < count; i++, at += step)
      out[i] = (uint8_t)pixels->samples[at / 8] >> at % 8 & 1;
}

/* One row of a slice, as `samples` runs of its width. `start` is its first pixel, counted through all frames. */
static void load_row(const mw_dicom_pixels *pixels, int64_t start, double *row) {
  const mw_dicom_form *form = &pixels->header->form;
  int64_t width = pixels->header->width, area = (int64_t)form->columns * form->rows;
  for (int sample = 0; sample < form->samples; sample++) {
    double *out = row + sample * width;
    if (pixels->is_halved) {
      for (int64_t x = 0; x < width; x++)
        load(pixels, (start + x) / 2 * 4 + (sample == 0 ? (start + x) % 2 : 1 + sample), 1, 1, out + x);
    } else if (pixels->is_planar) {
      load(pixels, (start / area * form->samples + sample) * area + start % area, 1, width, out);
    } else {
      load(pixels, start * form->samples + sample, form->samples, width, out);
    }
  }
}

static double look_up(const mw_dicom_table *table, double value) {
  int64_t index = (int64_t)fmin(fmax(value - (double)table->first, 0), (double)table->count - 1);
  uint16_t entry = 0;
  memcpy(&entry, table->entries.bytes + index * table->entry_bytes, table->entry_bytes);
  return entry >> table->shift;
}

/* PS3.3 C.7.6.3.1.2, which follows BT.601. */
static void ybr_to_rgb(double *row, int64_t width, int bits) {
  double most = ldexp(1, bits) - 1, middle = ldexp(1, bits - 1);
  for (int64_t x = 0; x < width; x++) {
    double y = row[x], blue = row[width + x] - middle, red = row[2 * width + x] - middle;
    double rgb[] = {y + 1.402 * red, y - 0.344136 * blue - 0.714136 * red, y + 1.772 * blue};
    for (int i = 0; i < 3; i++)
      row[i * width + x] = fmin(fmax(round(rgb[i]), 0), most);
  }
}

static void interpret(const mw_dicom_pixels *pixels, const mw_dicom_slice *slice, double *row) {
  const mw_dicom_form *form = &pixels->header->form;
  int64_t width = pixels->header->width;
  if (pixels->table_count > 0) {
    double most = ldexp(1, 8 * pixels->tables->entry_bytes) - 1;
    bool is_inverted = is(form, "MONOCHROME1");
    for (int i = pixels->table_count - 1; i >= 0; i--)
      for (int64_t x = 0; x < width; x++)
        row[i * width + x] = fabs((is_inverted ? most : 0) - look_up(&pixels->tables[i], row[x]));
  } else if (is_ybr(form)) {
    ybr_to_rgb(row, width, form->bits_stored - form->is_signed);
  } else if (form->samples == 1 && is_scaled(slice)) {
    for (int64_t x = 0; x < width; x++)
      row[x] = row[x] * slice->slope + slice->intercept;
  }
}

static void store_row(const double *row, int64_t y, mw_tensor *plane) {
  int64_t width = mw_size(plane, 1), channels = mw_size(plane, 2);
#define STORE(dtype, type)                                                                                             \
  case dtype:                                                                                                          \
    for (int64_t channel = 0; channel < channels; channel++)                                                           \
      for (int64_t x = 0; x < width; x++)                                                                              \
        ((type *)plane->data)[(y * width + x) * channels + channel] = (type)row[channel * width + x];                  \
    break;
  switch (plane->dtype) {
    STORE(MW_INT8, int8_t)
    STORE(MW_UINT8, uint8_t)
    STORE(MW_INT16, int16_t)
    STORE(MW_UINT16, uint16_t)
    STORE(MW_INT32, int32_t)
    STORE(MW_UINT32, uint32_t)
    STORE(MW_INT64, int64_t)
    STORE(MW_FLOAT32, float)
    STORE(MW_FLOAT64, double)
  }
}

mw_status mw_dicom_values(const mw_dicom_pixels *pixels, const mw_dicom_slice *slice, mw_tensor *plane) {
  const mw_dicom_header *header = pixels->header;
  /* Frames lie one below the other, like a mosaic that is one tile wide. */
  int64_t top = slice->number / header->tiles_across * header->height;
  int64_t left = slice->number % header->tiles_across * header->width;
  MW_SCRATCH double *row = NULL;
  MW_TRY(MW_NEW(&row, 3 * header->width));
  for (int64_t y = 0; y < header->height; y++) {
    load_row(pixels, (top + y) * header->form.columns + left, row);
    interpret(pixels, slice, row);
    store_row(row, y, plane);
  }
  return MW_OK;
}
