#include "core/dtype.h"

static const char *const names[MW_DTYPE_COUNT] = {"bool",    "int8",      "int16",     "int32",  "int64",
                                                  "uint8",   "uint16",    "uint32",    "uint64", "float32",
                                                  "float64", "complex64", "complex128"};

const char *mw_dtype_name(mw_dtype dtype) {
  return dtype >= 0 && dtype < MW_DTYPE_COUNT ? names[dtype] : NULL;
}

int32_t mw_dtype_bytes(mw_dtype dtype) {
  return mw_dtype_name(dtype) ? mw_element_bytes(dtype) : 0;
}

static bool fits_single_precision(mw_dtype dtype) {
  return dtype == MW_FLOAT32 || dtype == MW_COMPLEX64 || mw_element_bytes(dtype) <= 2;
}

mw_dtype mw_promote_to_real(mw_dtype dtype) {
  return fits_single_precision(dtype) ? MW_FLOAT32 : MW_FLOAT64;
}

mw_dtype mw_promote(mw_dtype a, mw_dtype b) {
  mw_dtype low = a < b ? a : b, high = a < b ? b : a;
  bool single = fits_single_precision(a) && fits_single_precision(b);
  if (low == high || low == MW_BOOL)
    return high;
  if (mw_is_complex(high))
    return single ? MW_COMPLEX64 : MW_COMPLEX128;
  if (mw_is_real(high))
    return single ? MW_FLOAT32 : MW_FLOAT64;
  if (mw_is_signed(low) == mw_is_signed(high))
    return high;

  /* A signed and an unsigned integer: the first signed type that holds both. */
  if (high == MW_UINT64)
    return MW_FLOAT64;
  return (mw_dtype)mw_max(low, high - MW_UINT8 + MW_INT16);
}
