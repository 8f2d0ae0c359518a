#include "io/modules/imagej.h"

#include "io/images/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool mw_is_imagej(const char *description) {
  return strncmp(description, "ImageJ=", strlen("ImageJ=")) == 0;
}

/* The rest of the line "key=...", or "". */
static mw_text value_of(const char *description, const char *key) {
  mw_text value = {""};
  char start[32];
  int length = snprintf(start, sizeof start, "\n%s=", key);
  const char *at = strstr(description, start);
  if (at)
    snprintf(value.text, sizeof value.text, "%.*s", (int)strcspn(at + length, "\r\n"), at + length);
  return value;
}

static double number_of(const char *description, const char *key, double absent) {
  char *end;
  mw_text value = value_of(description, key);
  double number = strtod(value.text, &end);
  return !value.text[0] ? absent : *end ? NAN : number;
}

static double unit_of(const char *path, const char *description, const char *key, double absent) {
  mw_text name = value_of(description, key);
  double millimetres = name.text[0] ? mw_millimetres_in(name.text) : absent;
  if (millimetres == 0)
    mw_warn("%s: the unit \"%s\" is not known, and is taken for mm", path, name.text);
  return millimetres > 0 ? millimetres : 1;
}

static bool is_count(double number) {
  return number >= 1 && number <= INT32_MAX && number == floor(number);
}

mw_status mw_imagej_parse(const char *path, const char *description, int64_t pages, mw_hyperstack *stack) {
  double channels = number_of(description, "channels", 1), frames = number_of(description, "frames", 1);
  double images = number_of(description, "images", (double)pages);
  double slices = number_of(description, "slices", images / (channels * frames));
  if (!is_count(images) || !is_count(channels) || !is_count(slices) || !is_count(frames) ||
      channels * slices * frames != images)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: %g channels, %g slices and %g frames are not %g images",
                   path, channels, slices, frames, images);
  *stack = (mw_hyperstack){.channels = (int64_t)channels, .slices = (int64_t)slices, .frames = (int64_t)frames};
  stack->unit[0] = unit_of(path, description, "unit", 1);
  stack->unit[1] = unit_of(path, description, "yunit", stack->unit[0]);
  stack->unit[2] = unit_of(path, description, "zunit", stack->unit[0]);
  stack->slice_spacing = fabs(number_of(description, "spacing", 1));
  if (stack->slice_spacing == 0)
    stack->slice_spacing = 1;
  stack->frame_seconds = number_of(description, "finterval", 0) * mw_seconds_in(value_of(description, "tunit").text);
  if (value_of(description, "cf").text[0])
    mw_warn("%s: its values are read as stored, without ImageJ's calibration (c0 = %g, c1 = %g)", path,
            number_of(description, "c0", 0), number_of(description, "c1", 1));
  return MW_OK;
}

mw_text mw_imagej_describe(const mw_hyperstack *stack) {
  mw_text out;
  snprintf(out.text, sizeof out.text,
           "ImageJ=1.11a\nimages=%" PRId64 "\nchannels=%" PRId64 "\nslices=%" PRId64 "\nframes=%" PRId64
           "\nhyperstack=true\nunit=%s\nspacing=%.15g\nfinterval=%.15g\n",
           stack->channels * stack->slices * stack->frames, stack->channels, stack->slices, stack->frames,
           stack->unit[0] == 1 ? "mm" : "micron", stack->slice_spacing, stack->frame_seconds);
  return out;
}
