/* Finding the libraries that are loaded on first use. */
#ifndef MW_CORE_PLUGIN_H
#define MW_CORE_PLUGIN_H

#include <limits.h>

/* The file `name` beside libmoonwarp or, once that is installed, in the folder "moonwarp" beside it. */
void mw_path_beside_library(const char *name, char path[PATH_MAX]);

#endif
