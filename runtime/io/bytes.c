#include "io/bytes.h"

#include <string.h>

void mw_swap_byte_order(void *elements, int64_t count, mw_dtype dtype) {
  int64_t parts = mw_is_complex(dtype) ? 2 : 1, width = mw_element_bytes(dtype) / parts;
  for (int64_t i = 0; width == 2 && i < count * parts; i++)
    ((uint16_t *)elements)[i] = __builtin_bswap16(((uint16_t *)elements)[i]);
  for (int64_t i = 0; width == 4 && i < count * parts; i++)
    ((uint32_t *)elements)[i] = __builtin_bswap32(((uint32_t *)elements)[i]);
  for (int64_t i = 0; width == 8 && i < count * parts; i++)
    ((uint64_t *)elements)[i] = __builtin_bswap64(((uint64_t *)elements)[i]);
}

static inline void copy_each(char *target, int64_t target_step, const char *source, int64_t source_step, int64_t count,
                             int64_t width) {
  for (int64_t i = 0; i < count; i++)
    memcpy(target + i * target_step, source + i * source_step, width);
}

/* With a constant width each copy is one move. */
void mw_copy_items(void *target, int64_t target_step, const void *source, int64_t source_step, int64_t count,
                   int64_t width) {
  if (target_step == width && source_step == width)
    memcpy(target, source, count * width);
  else if (width == 1)
    copy_each(target, target_step, source, source_step, count, 1);
  else if (width == 2)
    copy_each(target, target_step, source, source_step, count, 2);
  else if (width == 4)
    copy_each(target, target_step, source, source_step, count, 4);
  else if (width == 8)
    copy_each(target, target_step, source, source_step, count, 8);
  else
    copy_each(target, target_step, source, source_step, count, width);
}
