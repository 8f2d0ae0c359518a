/* DICOM: one file, or a folder that holds one series. Child processes read the headers, and then the pixels. */
#include "core/memory.h"
#include "core/module.h"
#include "core/pool.h"
#include "io/child.h"
#include "io/images/dicom/pixels.h"
#include "io/images/dicom/series.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FOLDER_LEVELS = 6 };

/* As for TIFF: compressed pixels are believed up to a size and a generous ratio. */
static const double always_believed_bytes = 1 << 30, believed_ratio = 4096;

typedef struct reading {
  const mw_dicom_module *gdcm;
  char **paths;
  int64_t files, file_bytes;
  mw_dicom_header *headers;
  mw_dicom_series series;
  mw_dicom_slice **by_file; /* the series' slices, in the order of their files */
  int64_t *file_starts;     /* [files + 1], into `by_file` */
  mw_shape plane_shape;
  mw_dtype dtype;
} reading;

static void end_reading(reading *job) {
  for (int64_t i = 0; i < job->files; i++)
    mw_scratch_free(&job->paths[i]);
  mw_scratch_free(&job->paths);
  mw_scratch_free(&job->headers);
  mw_scratch_free(&job->series.slices);
  mw_scratch_free(&job->by_file);
  mw_scratch_free(&job->file_starts);
}

/* Makes room for one more after the `count` items of a scratch array, which doubles when that is a power of two. */
static mw_status make_room(void *array, int64_t count, int64_t item_bytes) {
  if (count & (count - 1))
    return MW_OK;
  void *larger = NULL, **items = array;
  MW_TRY(mw_scratch_new(&larger, mw_max(2 * count, 1), item_bytes));
  if (count > 0)
    memcpy(larger, *items, count * item_bytes);
  mw_scratch_free(items);
  *items = larger;
  return MW_OK;
}

bool mw_has_dicom_mark(const mw_input *file) {
  enum { PREAMBLE_BYTES = 128 };
  char mark[4];
  return pread(file->descriptor, mark, sizeof mark, PREAMBLE_BYTES) == sizeof mark &&
         !memcmp(mark, "DICM", sizeof mark);
}

/* Old files have no preamble, and begin with an element of group 2 or 8. */
static bool may_be_dicom(const mw_input *file) {
  uint16_t group = 0;
  if (pread(file->descriptor, &group, sizeof group, 0) != sizeof group)
    group = 0;
  return mw_has_dicom_mark(file) || mw_ends_with(file->source.name, ".dcm") ||
         mw_ends_with(file->source.name, ".ima") || group == 0x0002 || group == 0x0008 || group == 0x0800;
}

static mw_status add_file(reading *job, const char *path, bool was_named) {
  MW_INPUT(file);
  MW_TRY(mw_input_open(path, &file));
  if (!was_named && !may_be_dicom(&file))
    return MW_OK;
  MW_TRY(make_room(&job->paths, job->files, sizeof *job->paths));
  job->paths[job->files] = NULL;
  MW_TRY(MW_NEW(&job->paths[job->files], strlen(path) + 1));
  memcpy(job->paths[job->files++], path, strlen(path) + 1);
  job->file_bytes += file.source.remaining;
  return MW_OK;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
  return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void close_tree(FTS **tree) {
  if (*tree)
    fts_close(*tree);
}

static mw_status list_files(reading *job, const char *path) {
  __attribute__((cleanup(close_tree))) FTS *tree =
      fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
  if (!tree)
    return mw_fail(MW_ERR_IO, "cannot read %s: %s", path, strerror(errno));
  for (FTSENT *entry; (entry = fts_read(tree));) {
    MW_TRY(mw_check_interrupt());
    bool was_named = entry->fts_level == FTS_ROOTLEVEL;
    int kind = entry->fts_info;
    if (!was_named && (entry->fts_name[0] == '.' || entry->fts_level > MOST_FOLDER_LEVELS))
      fts_set(tree, entry, FTS_SKIP);
    else if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
      return mw_fail(MW_ERR_IO, "cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
    else if (kind == FTS_F || kind == FTS_SLNONE || (was_named && kind == FTS_DEFAULT))
      MW_TRY(add_file(job, entry->fts_path, was_named));
  }
  return MW_OK;
}

static mw_status send_header(const void *context, int64_t file, int pipe) {
  const reading *job = context;
  MW_DICOM(dicom);
  mw_dicom_header header;
  MW_TRY(mw_dicom_open(job->gdcm, job->paths[file], false, &dicom));
  MW_TRY(mw_dicom_read_header(&dicom, &header));
  mw_child_send(pipe, &header, sizeof header);
  for (int64_t number = 0; number < header.slices; number++) {
    mw_dicom_slice slice;
    MW_TRY(mw_dicom_read_slice(&dicom, &header, number, &slice));
    slice.file = file;
    mw_child_send(pipe, &slice, sizeof slice);
  }
  return MW_OK;
}

static mw_status receive_headers(reading *job) {
  mw_dicom_series *series = &job->series;
  MW_CHILDREN(children);
  MW_TRY(MW_NEW(&job->headers, job->files));
  series->headers = job->headers;
  MW_TRY(mw_children_start(series->path, job->files, send_header, job, &children));
  for (int64_t file = 0; file < job->files; file++) {
    MW_TRY(mw_children_receive(&children, file, job->paths[file], &job->headers[file], sizeof *job->headers));
    for (int64_t i = 0; i < job->headers[file].slices; i++, series->count++) {
      MW_TRY(make_room(&series->slices, series->count, sizeof *series->slices));
      MW_TRY(mw_children_receive(&children, file, job->paths[file], &series->slices[series->count],
                                 sizeof *series->slices));
    }
  }
  return MW_OK;
}

static mw_status choose_type(reading *job, int64_t *channels) {
  for (int64_t i = 0; i < job->series.count; i++) {
    const mw_dicom_slice *slice = &job->series.slices[i];
    mw_dtype dtype;
    int64_t own_channels;
    MW_TRY(mw_dicom_value_type(job->paths[slice->file], &job->headers[slice->file], slice, &dtype, &own_channels));
    if (i > 0 && own_channels != *channels)
      return mw_fail(MW_ERR_FORMAT, "cannot read %s as one DICOM image: some slices are grey and others in colour",
                     job->series.path);
    *channels = own_channels;
    job->dtype = i == 0 ? dtype : mw_promote(job->dtype, dtype);
  }
  return MW_OK;
}

static int by_file(const void *a, const void *b) {
  const mw_dicom_slice *first = *(mw_dicom_slice *const *)a, *second = *(mw_dicom_slice *const *)b;
  return (first->file > second->file) - (first->file < second->file);
}

static mw_status group_by_file(reading *job) {
  int64_t count = job->series.count;
  MW_TRY(MW_NEW(&job->by_file, count));
  MW_TRY(MW_NEW(&job->file_starts, job->files + 1));
  for (int64_t i = 0; i < count; i++)
    job->by_file[i] = &job->series.slices[i];
  qsort(job->by_file, count, sizeof *job->by_file, by_file);
  for (int64_t file = 0, i = 0; file <= job->files; file++) {
    while (i < count && job->by_file[i]->file < file)
      i++;
    job->file_starts[file] = i;
  }
  return MW_OK;
}

static mw_status send_pixels(const void *context, int64_t file, int pipe) {
  const reading *job = context;
  if (job->file_starts[file] == job->file_starts[file + 1])
    return MW_OK;
  MW_DICOM(dicom);
  MW_DICOM_PIXELS(pixels);
  MW_OWNED mw_tensor *plane = NULL;
  MW_TRY(mw_dicom_open(job->gdcm, job->paths[file], true, &dicom));
  MW_TRY(mw_dicom_decode(&dicom, &job->headers[file], &pixels));
  MW_TRY(mw_empty(&job->plane_shape, job->dtype, MW_CPU, &plane));
  for (int64_t i = job->file_starts[file]; i < job->file_starts[file + 1]; i++) {
    MW_TRY(mw_dicom_values(&pixels, job->by_file[i], plane));
    mw_child_send(pipe, plane->data, mw_bytes(plane));
  }
  return MW_OK;
}

static mw_status receive_pixels(reading *job, mw_extent extent, mw_tensor **data) {
  mw_shape shape;
  MW_TRY(mw_shape_of_extent(job->series.path, extent, &shape));
  if ((double)mw_shape_span(&shape, 0, shape.rank) > always_believed_bytes + believed_ratio * (double)job->file_bytes)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it is too small for the pixels that it claims",
                   job->series.path);
  job->plane_shape = *MW_SHAPE(extent.y, extent.x, extent.channels);
  MW_TRY(group_by_file(job));
  MW_CHILDREN(children);
  MW_TRY(mw_children_start(job->series.path, job->files, send_pixels, job, &children));
  MW_TRY(mw_empty(&shape, job->dtype, MW_CPU, data));
  int64_t plane_bytes = mw_bytes(*data) / job->series.count;
  for (int64_t i = 0; i < job->series.count; i++) {
    int64_t file = job->by_file[i]->file, rank = job->by_file[i] - job->series.slices;
    char *plane = (char *)(*data)->data + (rank % extent.t * extent.z + rank / extent.t) * plane_bytes;
    MW_TRY(mw_children_receive(&children, file, job->paths[file], plane, plane_bytes));
  }
  return MW_OK;
}

mw_status mw_dicom_read(const char *path, MW_UNUSED const mw_image_options *options, mw_image *image) {
  __attribute__((cleanup(end_reading))) reading job = {.series = {.path = path}};
  const void *module;
  mw_extent extent;
  MW_TRY(list_files(&job, path));
  MW_TRY(mw_module_load("dicom", path, &module));
  job.gdcm = module;
  MW_TRY(receive_headers(&job));
  if (job.series.count == 0)
    return mw_fail(MW_ERR_FORMAT, "cannot read %s as DICOM: there are no DICOM images", path);
  MW_TRY(mw_dicom_arrange(&job.series, &extent, image));
  MW_TRY(choose_type(&job, &extent.channels));
  bool is_mask = job.series.slices->segment > 0 && job.headers[job.series.slices->file].form.bits == 1;
  image->values = extent.channels == 3 ? MW_VALUES_COLOURS : is_mask ? MW_VALUES_LABELS : MW_VALUES_UNSTATED;
  return receive_pixels(&job, extent, &image->data);
}
