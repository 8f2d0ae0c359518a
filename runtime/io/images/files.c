/* The files that an image is made of. Each format names its own, with the code that reads and writes them. */
#include "io/images/files.h"

#include "binding/files.h"
#include "core/check.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  const char *format;
  mw_file_namer *name_files;
} namers[] = {{"NIfTI", mw_nifti_files}, {"NRRD", mw_nrrd_files}, {"MetaImage", mw_metaimage_files}};

mw_status mw_image_files(const char *path, bool is_output, mw_tensor **out) {
  MW_REQUIRE(path, out);
  char *text = NULL;
  size_t bytes = 0;
  FILE *names = open_memstream(&text, &bytes);
  if (!names)
    return mw_fail(MW_ERR_MEMORY, "out of memory for the files of %s", path);
  mw_add_file_name(names, path);
  const char *format = mw_image_format(path);
  mw_status status = MW_OK;
  for (int i = 0; format && i < MW_LENGTH(namers); i++)
    if (strcmp(format, namers[i].format) == 0)
      status = namers[i].name_files(path, is_output, names);
  if (fclose(names) != 0 || !text)
    status = mw_fail(MW_ERR_MEMORY, "out of memory for the files of %s", path);
  if (status == MW_OK)
    status = mw_from_host(text, &(mw_shape){.rank = 1, .size = {(int64_t)bytes}}, MW_UINT8, MW_CPU, out);
  free(text);
  return status;
}
