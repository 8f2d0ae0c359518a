/* Linked into every module: its one export, and the way its errors reach the core. */
#include "io/module.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static __typeof__(mw_set_error) *_Atomic set_core_error;

void mw_set_error(const char *format, ...) {
  char message[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  set_core_error("%s", message);
}

__attribute__((visibility("default"))) mw_module_entry mw_module_open;

const void *mw_module_open(const char *version, __typeof__(mw_set_error) *set_error) {
  set_core_error = set_error;
  return strcmp(version, MW_VERSION) == 0 ? mw_module_table : NULL;
}
