/* A library to preload. It shows a process the files "cgroup" and "mountinfo" of the working folder as its own. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FILE *fopen(const char *path, const char *mode) {
  if (strcmp(path, "/proc/self/cgroup") == 0 || strcmp(path, "/proc/self/mountinfo") == 0)
    path += strlen("/proc/self/");
  return ((__typeof__(&fopen))dlsym(RTLD_NEXT, "fopen"))(path, mode);
}
