/* OME-XML, by Expat, which opens no other file unless it is told how. */
#include "io/images/units.h"
#include "io/modules/tiff/hyperstack.h"

#include <expat.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct reading {
  const mw_tiff_pages *pages;
  mw_hyperstack *stack;
  mw_status status;
  bool is_ome, is_in_uuid, is_spread;
  int images;
  mw_text own_uuid, uuid; /* of this file, and of the one that holds some pages */
} reading;

static mw_status refuse(const reading *job, const char *cause) {
  return mw_fail(MW_ERR_FORMAT, "cannot read %s as OME-TIFF: %s", job->pages->path, cause);
}

static const char *text_of(const char **attributes, const char *name, const char *absent) {
  for (; *attributes; attributes += 2)
    if (strcmp(attributes[0], name) == 0)
      return attributes[1];
  return absent;
}

static double number_of(const char **attributes, const char *name, double absent) {
  char *end;
  const char *text = text_of(attributes, name, "");
  double number = strtod(text, &end);
  return !*text ? absent : end[strspn(end, " ")] ? NAN : number;
}

/* An axis without a size has that of x, so that its voxels keep their shape. */
static mw_status take_spacing(const reading *job, const char **attributes) {
  mw_hyperstack *stack = job->stack;
  for (int axis = 0; axis < 3; axis++) {
    char size_key[16], unit_key[20];
    snprintf(size_key, sizeof size_key, "PhysicalSize%c", "XYZ"[axis]);
    snprintf(unit_key, sizeof unit_key, "%sUnit", size_key);
    double size = fabs(number_of(attributes, size_key, 0)),
           unit = mw_millimetres_in(text_of(attributes, unit_key, "um"));
    if (size != 0 && !(isfinite(size) && unit > 0))
      return refuse(job, "a PhysicalSize is no number, or its unit is no known length");
    stack->spacing[axis] = size != 0 ? size * unit : stack->spacing[0];
    stack->unit = axis == 0 && size != 0 ? unit : stack->unit;
    if (stack->unit == 0)
      stack->spacing[axis] = 1;
  }
  return MW_OK;
}

static mw_status take_pixels(reading *job, const char **attributes) {
  const mw_tiff_pages *pages = job->pages;
  mw_hyperstack *stack = job->stack;
  const char *order = text_of(attributes, "DimensionOrder", "XYCZT");
  double channels = fmax(number_of(attributes, "SizeC", 1) / (double)pages->samples, 1);
  double slices = number_of(attributes, "SizeZ", 1), frames = number_of(attributes, "SizeT", 1);
  if (!mw_is_page_count(channels) || !mw_is_page_count(slices) || !mw_is_page_count(frames) ||
      !mw_is_page_count(channels * slices * frames) || strlen(order) != 5 || !strchr(order + 2, 'C') ||
      !strchr(order + 2, 'Z') || !strchr(order + 2, 'T'))
    return refuse(job, "its sizes or its DimensionOrder are damaged");
  stack->channels = (int64_t)channels, stack->slices = (int64_t)slices, stack->frames = (int64_t)frames;
  memcpy(stack->order, order + 2, sizeof stack->order);
  stack->frame_seconds =
      number_of(attributes, "TimeIncrement", 0) * mw_seconds_in(text_of(attributes, "TimeIncrementUnit", "s"));
  return take_spacing(job, attributes);
}

/* A run of pages, and the plane at which it starts. */
static mw_status take_run(const reading *job, const char **attributes) {
  mw_hyperstack *stack = job->stack;
  double first_page = number_of(attributes, "IFD", 0), first_rank = 0;
  double all = (double)job->pages->count;
  double count = number_of(attributes, "NumPlanes", text_of(attributes, "IFD", NULL) ? 1 : all);
  count = number_of(attributes, "PlaneCount", count);
  bool is_valid = mw_is_page_count(first_page + 1) && mw_is_page_count(count + 1);
  for (const char *axis = "CZT"; *axis; axis++) {
    double first = number_of(attributes, (char[]){'F', 'i', 'r', 's', 't', *axis, '\0'}, 0);
    if (*axis == 'C' && first >= (double)stack->channels)
      first /= (double)job->pages->samples;
    is_valid &= mw_is_page_count(first + 1) && first < (double)mw_hyperstack_size(stack, *axis);
    first_rank += first * (double)mw_hyperstack_step(stack, *axis);
  }
  if (!is_valid)
    return refuse(job, "a TiffData names a plane that the image lacks");
  if (!stack->ranks)
    MW_TRY(mw_full(MW_SHAPE(job->pages->count), -1, MW_INT64, MW_CPU, &stack->ranks));
  int64_t *ranks = stack->ranks->data, planes = stack->channels * stack->slices * stack->frames;
  for (int64_t i = 0; i < (int64_t)fmin(count, fmin(all - first_page, (double)planes - first_rank)); i++)
    ranks[(int64_t)first_page + i] = (int64_t)first_rank + i;
  return MW_OK;
}

static void open_element(void *context, const char *full_name, const char **attributes) {
  reading *job = context;
  const char *name = strchr(full_name, ':') ? strchr(full_name, ':') + 1 : full_name;
  if (strcmp(name, "OME") == 0 && !job->is_ome) {
    job->is_ome = true;
    snprintf(job->own_uuid.text, sizeof job->own_uuid.text, "%s", text_of(attributes, "UUID", ""));
  }
  if (!job->is_ome || job->status != MW_OK)
    return;
  job->is_spread |= strcmp(name, "BinaryOnly") == 0;
  job->is_in_uuid = strcmp(name, "UUID") == 0 && job->images == 1;
  if (strcmp(name, "Pixels") == 0 && ++job->images == 1)
    job->status = take_pixels(job, attributes);
  if (strcmp(name, "TiffData") == 0 && job->images == 1)
    job->status = take_run(job, attributes);
}

static void add_text(void *context, const char *text, int length) {
  reading *job = context;
  size_t used = strlen(job->uuid.text);
  if (job->is_in_uuid)
    snprintf(job->uuid.text + used, sizeof job->uuid.text - used, "%.*s", length, text);
}

static void close_element(void *context, MW_UNUSED const char *name) {
  reading *job = context;
  job->is_spread |= job->is_in_uuid && job->uuid.text[0] && !strstr(job->uuid.text, job->own_uuid.text);
  job->is_in_uuid = false;
  job->uuid.text[0] = '\0';
}

/* Each plane must have one page. */
static mw_status check_planes(const reading *job) {
  const mw_hyperstack *stack = job->stack;
  int64_t planes = stack->channels * stack->slices * stack->frames, found = stack->ranks ? 0 : job->pages->count;
  MW_OWNED mw_tensor *seen = NULL;
  MW_TRY(mw_full(MW_SHAPE(job->pages->count), 0, MW_BOOL, MW_CPU, &seen));
  for (int64_t page = 0; stack->ranks && page < job->pages->count; page++) {
    int64_t rank = ((const int64_t *)stack->ranks->data)[page];
    if (rank >= 0 && rank < job->pages->count && !((bool *)seen->data)[rank])
      ((bool *)seen->data)[rank] = true, found++;
  }
  if (found == planes)
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT,
                 "%s is cut short or damaged: its OME metadata has %" PRId64 " planes, and it holds %" PRId64,
                 job->pages->path, planes, found);
}

mw_status mw_follow_ome(const mw_tiff_pages *pages, mw_hyperstack *stack) {
  if (pages->description[strspn(pages->description, " \t\r\n\xef\xbb\xbf")] != '<')
    return MW_OK;
  reading job = {.pages = pages, .stack = stack};
  const char *xml = strchr(pages->description, '<');
  XML_Parser parser = XML_ParserCreate(NULL);
  if (!parser)
    return mw_fail(MW_ERR_MEMORY, "out of memory");
  XML_SetUserData(parser, &job);
  XML_SetElementHandler(parser, open_element, close_element);
  XML_SetCharacterDataHandler(parser, add_text);
  bool is_parsed = XML_Parse(parser, xml, (int)mw_min((int64_t)strlen(xml), INT32_MAX), true) == XML_STATUS_OK;
  enum XML_Error problem = XML_GetErrorCode(parser);
  XML_ParserFree(parser);
  if (!job.is_ome && !strstr(xml, "<OME"))
    return MW_OK;
  MW_TRY(job.status);
  if (!is_parsed)
    return mw_fail(MW_ERR_FORMAT, "%s has damaged OME metadata: %s", pages->path, XML_ErrorString(problem));
  if (job.is_spread)
    return refuse(&job, "its planes or its metadata lie in several files; join them into one, as bfconvert does");
  if (job.images > 1)
    return refuse(&job, "it holds several images; save one by itself, as bfconvert -series does");
  stack->is_measured = true;
  return check_planes(&job);
}
