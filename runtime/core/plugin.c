/* Loads the CUDA plug-in. It maps a gigabyte of libraries, so that waits for the first use of the device. */
#include "core/plugin.h"

#include "core/device.h"
#include "core/memory.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const mw_core_services services = {
    .version = MW_VERSION,
    .backend_bytes = sizeof(mw_backend),
    .set_error = mw_set_error,
    .allocate = mw_allocate,
    .release = mw_deallocate,
    .interrupted = mw_interrupted,
};

void mw_path_beside_library(const char *name, char path[PATH_MAX]) {
  Dl_info self;
  char library[PATH_MAX] = "./";
  if (dladdr(&services, &self) && !realpath(self.dli_fname, library))
    snprintf(library, sizeof library, "./");
  int folder_length = (int)(strrchr(library, '/') - library);
  snprintf(path, PATH_MAX, "%.*s/moonwarp/", folder_length, library);
  bool is_installed = access(path, F_OK) == 0;
  snprintf(path, PATH_MAX, "%.*s/%s%s", folder_length, library, is_installed ? "moonwarp/" : "", name);
}

static void find_plugin(char path[PATH_MAX]) {
  const char *chosen = getenv("MOONWARP_CUDA_PLUGIN");
  if (chosen && *chosen)
    snprintf(path, PATH_MAX, "%s", chosen);
  else
    mw_path_beside_library("libmoonwarp_cuda.so", path);
}

mw_status mw_cuda_open(const mw_backend **backend) {
  char path[PATH_MAX];
  find_plugin(path);
  if (access(path, F_OK) != 0)
    return mw_fail(MW_ERR_DEVICE, "cuda is not available: no plug-in at %s (it is built where nvcc is found)", path);

  void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  mw_plugin_entry *entry = plugin ? (mw_plugin_entry *)dlsym(plugin, "mw_plugin_open") : NULL;
  if (!entry)
    return mw_fail(MW_ERR_DEVICE, "cuda is not available: the plug-in does not load: %s", dlerror());
  return entry(&services, backend);
}
