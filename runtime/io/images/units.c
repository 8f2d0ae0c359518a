#include "io/images/units.h"

#include <stddef.h>
#include <strings.h>

typedef struct unit_row {
  double size;
  const char *names[13]; /* ends in NULL */
} unit_row;

/* The micro sign comes in UTF-8, as a Greek letter, in Latin-1, and as ImageJ escapes it. */
static const unit_row lengths[] = {
    {1e-9, {"pm"}},
    {1e-7, {"\xc3\x85", "\xe2\x84\xab", "\xc5", "\\u00C5", "\\u212B", "angstrom", "angstroms"}},
    {1e-6, {"nm", "nanometer", "nanometers", "nanometre", "nanometres"}},
    {1e-3,
     {"um", "micron", "microns", "micrometer", "micrometers", "micrometre", "micrometres", "\xc2\xb5m", "\xce\xbcm",
      "\xb5m", "\\u00B5m"}},
    {1,
     {"mm", "millimeter", "millimeters", "millimetre", "millimetres", "pixel", "pixels", "px", "unit", "units", "",
      "?"}},
    {10, {"cm", "centimeter", "centimeters", "centimetre", "centimetres"}},
    {25.4, {"in", "inch", "inches"}},
    {304.8, {"ft", "foot", "feet"}},
    {1e3, {"m", "meter", "meters", "metre", "metres"}},
    {1e6, {"km"}},
    {0, {NULL}},
};

static const unit_row times[] = {
    {1e-6, {"us", "usec", "\xc2\xb5s"}},        {1e-3, {"ms", "msec"}},
    {1, {"s", "sec", "second", "seconds", ""}}, {60, {"min", "minute", "minutes"}},
    {3600, {"h", "hr", "hour", "hours"}},       {0, {NULL}},
};

static double size_of(const unit_row *rows, const char *unit) {
  for (; rows->size > 0; rows++)
    for (const char *const *name = rows->names; *name; name++)
      if (strcasecmp(*name, unit) == 0)
        return rows->size;
  return 0;
}

double mw_millimetres_in(const char *unit) {
  return size_of(lengths, unit);
}

double mw_seconds_in(const char *unit) {
  return size_of(times, unit);
}
