/* Loads the CUDA plug-in. It maps a gigabyte of libraries, so that waits for the first use of the device. */
#include "core/device.h"
#include "core/memory.h"
#include "core/module.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const mw_core_services services = {
    .version = MW_VERSION,
    .backend_bytes = sizeof(mw_backend),
    .set_error = mw_set_error,
    .allocate = mw_allocate,
    .release = mw_deallocate,
    .interrupted = mw_interrupted,
};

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
