/* Finding the libraries that are loaded on first use. */
#ifndef MW_CORE_PLUGIN_H
#define MW_CORE_PLUGIN_H

#include <limits.h>

/* The file `name` in the folder that holds libmoonwarp. */
void mw_path_beside_library(const char *name, char path[PATH_MAX]);

#endif
