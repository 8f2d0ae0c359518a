/* Linked into every module: its one export, and the way its messages reach the core. */
#include "core/module.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const mw_module_services *_Atomic core;

static void pass_on(__typeof__(mw_set_error) *receiver, const char *format, va_list arguments) {
  char text[MW_MESSAGE_BYTES];
  vsnprintf(text, sizeof text, format, arguments);
  receiver("%s", text);
}

void mw_set_error(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  pass_on(core->set_error, format, arguments);
  va_end(arguments);
}

void mw_warn(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  pass_on(core->warn, format, arguments);
  va_end(arguments);
}

__attribute__((visibility("default"))) mw_module_entry mw_module_open;

const void *mw_module_open(const mw_module_services *services) {
  core = services;
  return strcmp(services->version, MW_VERSION) == 0 ? mw_module_table : NULL;
}
