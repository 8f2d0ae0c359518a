/* The formats that keep an image in several files. Each names those that go with `path`, when it is read or written. */
#ifndef MW_IO_IMAGES_FILES_H
#define MW_IO_IMAGES_FILES_H

#include "core/error.h"

#include <stdio.h>

typedef mw_status mw_file_namer(const char *path, bool is_output, FILE *names);

mw_file_namer mw_nifti_files, mw_nrrd_files, mw_metaimage_files;

static inline void mw_add_file_name(FILE *names, const char *path) {
  fprintf(names, "%s%c", path, '\0');
}

#endif
