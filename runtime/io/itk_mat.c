/* ITK's .mat files: MATLAB version 4, with two vectors. The first is named after the transform's type. */
#include "binding/itk.h"
#include "core/check.h"
#include "core/memory.h"
#include "io/bytes.h"
#include "io/file.h"

#include <string.h>

typedef struct header {
  int32_t type, rows, columns, is_complex, name_bytes;
} header;

/* The digits of `type`. */
enum { IS_FLOAT32 = 10, IS_BIG_ENDIAN = 1000 };

static mw_status read_vector(mw_source *source, char name[MW_ITK_NAME_BYTES], mw_tensor **out) {
  header head;
  MW_TRY(mw_source_read(source, &head, sizeof head));
  bool swapped = (uint32_t)head.name_bytes > UINT16_MAX;
  if (swapped)
    mw_swap_byte_order(&head, sizeof head / sizeof head.type, MW_INT32);
  int32_t precision =
      head.type == IS_BIG_ENDIAN || head.type == IS_BIG_ENDIAN + IS_FLOAT32 ? head.type - IS_BIG_ENDIAN : head.type;
  bool is_vector = head.rows >= 0 && head.columns >= 0 && mw_min(head.rows, head.columns) <= 1 && !head.is_complex;
  if ((precision != 0 && precision != IS_FLOAT32) || !is_vector || head.name_bytes < 1 ||
      head.name_bytes > MW_ITK_NAME_BYTES)
    return mw_fail(MW_ERR_FORMAT,
                   "%s is not an ITK transform, which is a MATLAB version 4 file of two vectors; the text matrices of "
                   "FSL and the files of SPM are not read",
                   source->name);
  MW_TRY(mw_source_read(source, name, head.name_bytes));
  name[head.name_bytes - 1] = '\0';

  mw_dtype dtype = precision == IS_FLOAT32 ? MW_FLOAT32 : MW_FLOAT64;
  int64_t count = (int64_t)head.rows * head.columns;
  MW_OWNED mw_tensor *values = NULL;
  MW_TRY(mw_source_expect(source, count * mw_element_bytes(dtype)));
  MW_TRY(mw_empty(MW_SHAPE(count), dtype, MW_CPU, &values));
  MW_TRY(mw_source_read(source, values->data, mw_bytes(values)));
  if (swapped)
    mw_swap_byte_order(values->data, count, dtype);
  return mw_astype(values, MW_FLOAT64, out);
}

mw_status mw_itk_mat_read(const char *path, char type[MW_ITK_NAME_BYTES], mw_tensor *out[2]) {
  MW_REQUIRE(path, type, out);
  char names[2][MW_ITK_NAME_BYTES] = {{0}};
  MW_OWNED mw_tensor *parameters = NULL;
  MW_OWNED mw_tensor *fixed = NULL;
  MW_INPUT(file);
  MW_TRY(mw_input_open(path, &file));
  MW_TRY(read_vector(&file.source, names[0], &parameters));
  MW_TRY(read_vector(&file.source, names[1], &fixed));
  if (file.source.remaining > 0)
    return mw_fail(MW_ERR_FORMAT, "%s holds more than the two vectors of one ITK transform", path);
  memcpy(type, names[0], MW_ITK_NAME_BYTES);
  out[0] = mw_take(&parameters);
  out[1] = mw_take(&fixed);
  return MW_OK;
}

static mw_status write_vector(mw_output *file, const char *name, const mw_tensor *vector) {
  MW_TRY(mw_check_inputs("save", MW_TENSORS(vector)));
  if (vector->dtype != MW_FLOAT64 || mw_count(vector) > INT32_MAX || !name || strlen(name) >= MW_ITK_NAME_BYTES)
    return mw_fail(MW_ERR_ARGUMENT, "%s: needs a short type name and float64 parameters", file->path);
  MW_SCRATCH double *values = NULL;
  MW_TRY(MW_NEW(&values, mw_count(vector)));
  MW_TRY(mw_to_host(vector, values));
  header head = {.rows = (int32_t)mw_count(vector), .columns = 1, .name_bytes = (int32_t)strlen(name) + 1};
  MW_TRY(mw_output_write(file, &head, sizeof head));
  MW_TRY(mw_output_write(file, name, head.name_bytes));
  return mw_output_write(file, values, mw_bytes(vector));
}

mw_status mw_itk_mat_write(const char *path, const char *type, const mw_tensor *parameters, const mw_tensor *fixed) {
  MW_REQUIRE(path, type);
  MW_OUTPUT(file);
  MW_TRY(mw_output_open(path, &file));
  MW_TRY(write_vector(&file, type, parameters));
  MW_TRY(write_vector(&file, "fixed", fixed));
  return mw_output_commit(&file);
}
