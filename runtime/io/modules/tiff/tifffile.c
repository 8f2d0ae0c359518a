/* tifffile notes an array's shape in JSON, and perhaps the names of its axes: {"shape": [2, 5, 9, 9], "axes": "TZYX"}.
 */
#include "io/modules/tiff/hyperstack.h"

#include <stdlib.h>
#include <string.h>

mw_status mw_follow_tifffile(const mw_tiff_pages *pages, mw_hyperstack *stack) {
  static const char shape_key[] = "{\"shape\": [", axes_key[] = "\"axes\": \"";
  if (strncmp(pages->description, shape_key, strlen(shape_key)) != 0)
    return MW_OK;
  double sizes[2 * MW_MAX_RANK], count = 1 / ((double)pages->width * (double)pages->height * (double)pages->samples);
  int rank = 0;
  char *end = (char *)pages->description + strlen(shape_key) - 1;
  do
    count *= sizes[rank++] = strtod(end + 1, &end);
  while (*end == ',' && rank < MW_LENGTH(sizes));
  /* It may list only the first page. Pages that were added later make a plain stack. */
  bool is_truncated = strstr(pages->description, "\"truncated\": true");
  if (!(count > 0.5 && count < INT32_MAX) || (!is_truncated && (int64_t)(count + 0.5) != pages->count))
    return MW_OK;

  const char *axes = strstr(pages->description, axes_key);
  axes = axes && strcspn(axes + strlen(axes_key), "\"") == (size_t)rank ? axes + strlen(axes_key) : NULL;
  char slowest_first[4] = "";
  int64_t left = (int64_t)(count + 0.5);
  stack->slices = 1;
  for (int axis = 0; axis < rank && left > 1; axis++) {
    if (sizes[axis] == 1)
      continue;
    char name = axes && strchr("CT", axes[axis]) ? axes[axis] : 'Z';
    if (strchr(slowest_first, name) || !mw_is_page_count(sizes[axis]) || left % (int64_t)sizes[axis] != 0)
      return mw_fail(MW_ERR_FORMAT,
                     "%s holds an array with several axes before y and x, and does not say which are channels, "
                     "slices and frames; write it with metadata={\"axes\": \"ZCYX\"} or the like",
                     pages->path);
    slowest_first[strlen(slowest_first)] = name;
    *(name == 'C' ? &stack->channels : name == 'Z' ? &stack->slices : &stack->frames) = (int64_t)sizes[axis];
    left /= (int64_t)sizes[axis];
  }
  for (const char *name = "CZT"; *name; name++)
    if (!strchr(slowest_first, *name))
      slowest_first[strlen(slowest_first)] = *name;
  for (int i = 0; i < 3; i++)
    stack->order[i] = slowest_first[2 - i];
  return MW_OK;
}
