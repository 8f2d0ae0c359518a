/* ImageJ's description: lines of "key=value". */
#include "io/images/units.h"
#include "io/modules/tiff/hyperstack.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static mw_status take_spacing(const mw_tiff_pages *pages, mw_hyperstack *stack) {
  static const char *const keys[] = {"unit", "yunit", "zunit"};
  double apart = fabs(number_of(pages->description, "spacing", 0));
  for (int axis = 0; axis < 3; axis++) {
    mw_text name = value_of(pages->description, keys[axis]);
    double unit = axis == 0 || name.text[0] ? mw_millimetres_in(name.text) : stack->unit;
    if (unit == 0)
      return mw_fail(MW_ERR_FORMAT, "%s: its unit \"%s\" is no known length; set one in ImageJ's Image > Properties",
                     pages->path, name.text);
    double size = axis == 2 ? apart : pages->resolution[axis] > 0 ? 1 / pages->resolution[axis] : 0;
    stack->spacing[axis] = unit * (size == 0 ? 1 : size);
    stack->unit = axis == 0 ? unit : stack->unit;
  }
  return MW_OK;
}

static mw_status take_calibration(const mw_tiff_pages *pages, mw_calibration *calibration) {
  enum { IMAGEJ_NONE = 20 };
  double curve = number_of(pages->description, "cf", IMAGEJ_NONE), sum = 0;
  if (curve == IMAGEJ_NONE)
    return MW_OK;
  for (int i = 0; i < MW_LENGTH(calibration->terms); i++)
    sum += calibration->terms[i] = number_of(pages->description, (char[]){'c', '0' + i, '\0'}, 0);
  if (!mw_is_page_count(curve + 1) || curve > MW_CURVE_RODBARD || !isfinite(sum))
    return mw_fail(MW_ERR_FORMAT,
                   "%s has a calibration of its values that is not supported (cf=%g); in ImageJ, convert it to 32-bit",
                   pages->path, curve);
  calibration->is_given = true;
  calibration->curve = (int)curve;
  return MW_OK;
}

mw_status mw_follow_imagej(const mw_tiff_pages *pages, mw_hyperstack *stack, mw_calibration *calibration) {
  const char *description = pages->description;
  if (strncmp(description, "ImageJ=", strlen("ImageJ=")) != 0)
    return MW_OK;
  double channels = number_of(description, "channels", 1), frames = number_of(description, "frames", 1);
  double images = number_of(description, "images", (double)pages->count);
  double slices = number_of(description, "slices", images / (channels * frames));
  if (!mw_is_page_count(images) || !mw_is_page_count(channels) || !mw_is_page_count(slices) ||
      !mw_is_page_count(frames) || channels * slices * frames != images)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: %g channels, %g slices and %g frames are not %g images",
                   pages->path, channels, slices, frames, images);
  stack->channels = (int64_t)channels, stack->slices = (int64_t)slices, stack->frames = (int64_t)frames;
  stack->frame_seconds = number_of(description, "finterval", 0) * mw_seconds_in(value_of(description, "tunit").text);
  stack->is_measured = true;
  MW_TRY(take_spacing(pages, stack));
  return take_calibration(pages, calibration);
}

mw_text mw_imagej_describe(const mw_hyperstack *stack) {
  mw_text out;
  snprintf(out.text, sizeof out.text,
           "ImageJ=1.11a\nimages=%" PRId64 "\nchannels=%" PRId64 "\nslices=%" PRId64 "\nframes=%" PRId64
           "\nhyperstack=true\nunit=%s\nspacing=%.15g\nfinterval=%.15g\n",
           stack->channels * stack->slices * stack->frames, stack->channels, stack->slices, stack->frames,
           stack->unit == 1 ? "mm" : "micron", stack->spacing[2] / stack->unit, stack->frame_seconds);
  return out;
}
