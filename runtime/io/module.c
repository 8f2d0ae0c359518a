#include "io/module.h"

#include "core/plugin.h"

#include <dlfcn.h>
#include <stdio.h>

static const mw_module_services services = {MW_VERSION, mw_set_error, mw_image_warn};

mw_status mw_module_load(const char *name, const char *path, const void **table) {
  char file_name[64], library[PATH_MAX];
  snprintf(file_name, sizeof file_name, "libmoonwarp_%s.so", name);
  mw_path_beside_library(file_name, library);
  void *module = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  mw_module_entry *entry = module ? (mw_module_entry *)dlsym(module, "mw_module_open") : NULL;
  if (!entry)
    return mw_fail(MW_ERR_IO, "%s needs moonwarp's %s module, which does not load: %s", path, name, dlerror());
  *table = entry(&services);
  return *table ? MW_OK : mw_fail(MW_ERR_IO, "%s needs %s, which is from another release", path, library);
}
