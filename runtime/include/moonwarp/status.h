/* How every call reports failure. The library never exits or prints. */
#ifndef MOONWARP_STATUS_H
#define MOONWARP_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What stands between these two is exported, and is also the cdef of the Lua binding: use no preprocessor there. */
#ifdef __cplusplus
#define MW_BEGIN_API _Pragma("GCC visibility push(default)") extern "C" {
#define MW_END_API                                                                                                     \
  }                                                                                                                    \
  _Pragma("GCC visibility pop")
#else
#define MW_BEGIN_API _Pragma("GCC visibility push(default)")
#define MW_END_API _Pragma("GCC visibility pop")
#endif

MW_BEGIN_API

/** A call that fails leaves its outputs unwritten. An options struct begins with `size`, which the caller sets to its
 * sizeof, so that later releases can add fields. */
typedef int32_t mw_status;
enum {
  MW_OK,
  MW_ERR_ARGUMENT,
  MW_ERR_SHAPE,
  MW_ERR_TYPE,
  MW_ERR_DEVICE,
  MW_ERR_MEMORY,
  MW_ERR_NUMERIC,
  MW_ERR_GRADIENT,
  MW_ERR_IO,
  MW_ERR_FORMAT,
  MW_ERR_INTERRUPTED
};

/** Why this thread's last call failed. Valid until its next failure. */
const char *mw_last_error(void);

/** What a user should know about the last image that this thread read or wrote, a line for each matter; often "". */
const char *mw_last_warnings(void);

MW_END_API

#endif
