/* The inside of a geometry, for the readers and writers of each format. */
#ifndef MW_IO_POINTS_GEOMETRY_H
#define MW_IO_POINTS_GEOMETRY_H

#include "binding/geometry.h"
#include "core/tensor.h"
#include "io/text/span.h"

enum { MW_MOST_PARTS = 1024, MW_NAME_BYTES = 128 };

/* Its tensors are contiguous and on the host. */
typedef struct mw_part {
  char element[MW_NAME_BYTES], name[MW_NAME_BYTES];
  mw_tensor *values;
  mw_tensor *sizes; /* int64, or NULL */
  bool written;
} mw_part;

struct mw_geometry {
  int64_t count;
  char warnings[2048];
  mw_part parts[MW_MOST_PARTS];
};

__attribute__((format(printf, 2, 3))) void mw_geometry_warn(mw_geometry *geometry, const char *format, ...);

/* The part of element "" with this name, or NULL. mw_geometry_use also marks it as written. */
mw_part *mw_geometry_find(mw_geometry *geometry, const char *name);
const mw_part *mw_geometry_use(mw_geometry *geometry, const char *name);

/* Whether a part's rows are positions or directions. They are always float32 or float64. */
static inline bool mw_part_is_spatial(const char *element, const char *name) {
  return !*element && mw_span_is_any(mw_span_of(name), "vertices normals face_normals corner_normals");
}

/* Whether float32 holds these points to a hundred-thousandth of their extent. */
bool mw_fits_float32(const mw_tensor *points);

static inline int64_t mw_part_rows(const mw_part *part) {
  return mw_size(part->sizes ? part->sizes : part->values, 0);
}

static inline int64_t mw_part_row_length(const mw_part *part, int64_t row) {
  if (part->sizes)
    return ((const int64_t *)part->sizes->data)[row];
  return part->values->shape.rank == 2 ? mw_size(part->values, 1) : 1;
}

/* A uint8 part as text; empty for NULL. */
static inline mw_span mw_part_text(const mw_part *part) {
  const char *text = part && mw_count(part->values) ? part->values->data : "";
  return (mw_span){text, text + (part ? mw_bytes(part->values) : 0)};
}

/* Takes the text before the next `terminator`. */
static inline mw_span mw_next_piece(mw_span *rest, char terminator) {
  const char *start = rest->at, *end = memchr(start, terminator, mw_span_length(*rest));
  rest->at = end ? end + 1 : rest->end;
  return (mw_span){start, end ? end : rest->end};
}

/* One value of any real or integer type, at any alignment. */
static inline double mw_load_value(const void *bytes, mw_dtype dtype) {
#define MW_LOAD(id, type, ...)                                                                                         \
  case id: {                                                                                                           \
    type value;                                                                                                        \
    memcpy(&value, bytes, sizeof value);                                                                               \
    return (double)value;                                                                                              \
  }
  switch (dtype) {
    MW_LOAD(MW_FLOAT32, float, )
    MW_LOAD(MW_FLOAT64, double, )
    MW_INTEGER_TYPES(MW_LOAD)
  default:
    return *(const uint8_t *)bytes;
  }
#undef MW_LOAD
}

static inline void mw_store_value(void *bytes, mw_dtype dtype, double value) {
#define MW_STORE(id, type, least, greatest)                                                                            \
  case id:                                                                                                             \
    memcpy(bytes, &(type){MW_SATURATE(value, type, least, greatest)}, sizeof(type));                                   \
    break;
  switch (dtype) {
    MW_INTEGER_TYPES(MW_STORE)
  case MW_FLOAT32:
    memcpy(bytes, &(float){(float)value}, sizeof(float));
    break;
  default:
    memcpy(bytes, &value, sizeof value);
  }
#undef MW_STORE
}

static inline const char *mw_part_address(const mw_part *part, int64_t index) {
  return (const char *)part->values->data + index * mw_element_bytes(part->values->dtype);
}

static inline double mw_part_value(const mw_part *part, int64_t index) {
  return mw_load_value(mw_part_address(part, index), part->values->dtype);
}

/* Of a part [n, 2 or 3]. A 2-D point lies at z = 0. */
static inline double mw_part_coordinate(const mw_part *part, int64_t row, int axis) {
  int64_t axes = mw_size(part->values, 1);
  return axis < axes ? mw_part_value(part, row * axes + axis) : 0;
}

/* Values that are collected while a file is read. */
typedef struct mw_column {
  mw_dtype dtype;
  int64_t count;
  mw_tensor *block; /* [capacity] */
} mw_column;

/* `MW_COLUMN(faces, MW_INT64);` declares one that is freed at the end of its scope. */
#define MW_COLUMN(name, type) __attribute__((cleanup(mw_column_free))) mw_column name = {.dtype = (type)}

void mw_column_free(mw_column *column);
mw_status mw_column_reserve(mw_column *column, int64_t capacity);

/* Adds `count` values that are not set, and puts their address into `*pointer`, a pointer of any type. */
mw_status mw_column_extend(mw_column *column, int64_t count, void *pointer);
mw_status mw_column_append(mw_column *column, const void *values, int64_t count);
mw_status mw_column_append_line(mw_column *column, mw_span text);

/* The values as [count / width, width], or with a width of 0 as [count]. */
mw_status mw_column_tensor(mw_column *column, int64_t width, mw_tensor **out);
mw_status mw_geometry_add_column(mw_geometry *geometry, const char *element, const char *name, mw_column *column,
                                 int64_t width);

/* Rows that are all of one length become [rows, length]. */
mw_status mw_geometry_add_lists(mw_geometry *geometry, const char *element, const char *name, mw_column *values,
                                mw_column *sizes);

#endif
