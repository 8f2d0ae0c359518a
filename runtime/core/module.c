#include "core/module.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const mw_module_services services = {MW_VERSION, mw_set_error, mw_warn};

void mw_path_beside_library(const char *name, char path[PATH_MAX]) {
  Dl_info self;
  char library[PATH_MAX] = "/";
  if (dladdr(&services, &self) && !realpath(self.dli_fname, library))
    snprintf(library, sizeof library, "/"); /* never the working folder */
  int folder_length = (int)(strrchr(library, '/') - library);
  snprintf(path, PATH_MAX, "%.*s/moonwarp/", folder_length, library);
  bool is_installed = access(path, F_OK) == 0;
  snprintf(path, PATH_MAX, "%.*s/%s%s", folder_length, library, is_installed ? "moonwarp/" : "", name);
}

mw_status mw_module_load(const char *name, const char *user, const void **table) {
  char file_name[64], library[PATH_MAX];
  snprintf(file_name, sizeof file_name, "libmoonwarp_%s.so", name);
  mw_path_beside_library(file_name, library);
  void *module = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  mw_module_entry *entry = module ? (mw_module_entry *)dlsym(module, "mw_module_open") : NULL;
  if (!entry)
    return mw_fail(MW_ERR_IO, "%s needs moonwarp's %s module, which does not load: %s", user, name, dlerror());
  *table = entry(&services);
  return *table ? MW_OK : mw_fail(MW_ERR_IO, "%s needs %s, which is from another release", user, library);
}
