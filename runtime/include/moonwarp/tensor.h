/* Tensors: strided views of shared, reference-counted storage. */
#ifndef MOONWARP_TENSOR_H
#define MOONWARP_TENSOR_H

#include "moonwarp/runtime.h"

MW_BEGIN_API

enum { MW_MAX_RANK = 12 };

typedef int32_t mw_dtype;
enum {
  MW_BOOL,
  MW_INT8,
  MW_INT16,
  MW_INT32,
  MW_INT64,
  MW_UINT8,
  MW_UINT16,
  MW_UINT32,
  MW_UINT64,
  MW_FLOAT32,
  MW_FLOAT64,
  MW_COMPLEX64,
  MW_COMPLEX128
};

/** NULL and 0 if `dtype` is not a type. */
const char *mw_dtype_name(mw_dtype dtype);
int32_t mw_dtype_bytes(mw_dtype dtype);

typedef struct mw_shape {
  int32_t rank;
  int64_t size[MW_MAX_RANK];
} mw_shape;

/** Every call borrows its inputs. The caller releases what it receives through an `out` argument. */
typedef struct mw_tensor mw_tensor;

/** Any thread may retain and release. Both take NULL. */
mw_tensor *mw_retain(const mw_tensor *tensor);
void mw_release(mw_tensor *tensor);

/** Pointers that these give live as long as the tensor. */
const mw_shape *mw_tensor_shape(const mw_tensor *tensor);
mw_dtype mw_tensor_dtype(const mw_tensor *tensor);
mw_device mw_tensor_device(const mw_tensor *tensor);
int64_t mw_tensor_count(const mw_tensor *tensor);

/** The first element, in the device's memory, and the step along each axis in elements. mw_grad cannot tell that you
 * wrote there. */
void *mw_tensor_data(const mw_tensor *tensor);
const int64_t *mw_tensor_strides(const mw_tensor *tensor);

/** False for a broadcast view, and for memory that another runtime lent for reading only. */
bool mw_tensor_is_writable(const mw_tensor *tensor);

/** A row-major tensor whose values are not set. */
mw_status mw_empty(const mw_shape *shape, mw_dtype dtype, mw_device device, mw_tensor **out);
mw_status mw_full(const mw_shape *shape, double value, mw_dtype dtype, mw_device device, mw_tensor **out);

/** [count] values: start, start + step, ... */
mw_status mw_arange(double start, double step, int64_t count, mw_dtype dtype, mw_device device, mw_tensor **out);

/** Copy row-major values from and to host memory. */
mw_status mw_from_host(const void *values, const mw_shape *shape, mw_dtype dtype, mw_device device, mw_tensor **out);
mw_status mw_to_host(const mw_tensor *tensor, void *values);

/** A row-major copy. */
mw_status mw_clone(const mw_tensor *tensor, mw_tensor **out);

/** These three return `tensor` itself if there is nothing to change. Floats become integers by truncation, with
 * saturation and 0 for NaN; complex numbers become real by losing their imaginary part. */
mw_status mw_astype(const mw_tensor *tensor, mw_dtype dtype, mw_tensor **out);
mw_status mw_to(const mw_tensor *tensor, mw_device device, mw_tensor **out);
mw_status mw_contiguous(const mw_tensor *tensor, mw_tensor **out);

/** Writes `source`, broadcast and converted, into `target`. Overlap behaves as if the source were copied first.
 * Gradients flow through the write, except that a marked tensor takes no tracked source while recording is on. */
mw_status mw_assign(mw_tensor *target, const mw_tensor *source);

MW_END_API

#endif
