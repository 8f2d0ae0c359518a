#include "io/images/voxels.h"

#include "core/memory.h"
#include "core/pool.h"
#include "io/bytes.h"

enum { PIECE_BYTES = 256 << 10, RESCALE_GRAIN = 1 << 16 };

int64_t mw_stored_bytes(const mw_stored_voxels *stored) {
  return mw_shape_span(&stored->shape, 0, stored->shape.rank) * mw_element_bytes(stored->dtype);
}

/* The file is [runs, channels, run]. A small buffer does the transposing, so no second array is needed. */
static mw_status read_by_channel(mw_source *source, int64_t run, mw_tensor *data) {
  int64_t width = mw_element_bytes(data->dtype), channels = mw_size(data, -1), piece = PIECE_BYTES / width;
  MW_SCRATCH char *buffer = NULL;
  MW_TRY(MW_NEW(&buffer, mw_min(run, piece) * width));
  for (int64_t first = 0; first < mw_count(data) / channels; first += run) {
    for (int64_t channel = 0; channel < channels; channel++) {
      for (int64_t done = 0; done < run; done += piece) {
        int64_t count = mw_min(run - done, piece);
        char *target = (char *)data->data + ((first + done) * channels + channel) * width;
        MW_TRY(mw_source_read(source, buffer, count * width));
        mw_copy_items(target, channels * width, buffer, width, count, width);
      }
    }
  }
  return MW_OK;
}

mw_status mw_read_voxels(mw_source *source, const mw_stored_voxels *stored, mw_tensor **out) {
  MW_OWNED mw_tensor *data = NULL;
  MW_TRY(mw_source_expect(source, mw_stored_bytes(stored)));
  MW_TRY(mw_empty(&stored->shape, stored->dtype, MW_CPU, &data));
  if (stored->run == 1 || mw_size(data, -1) == 1)
    MW_TRY(mw_source_read(source, data->data, mw_bytes(data)));
  else
    MW_TRY(read_by_channel(source, stored->run, data));
  if (stored->big_endian)
    mw_swap_byte_order(data->data, mw_count(data), data->dtype);
  *out = mw_take(&data);
  return MW_OK;
}

typedef struct rescaling {
  void *numbers;
  bool is_double;
  double slope, intercept;
} rescaling;

static void rescale(const void *context, mw_chunk chunk) {
  const rescaling job = *(const rescaling *)context;
  for (int64_t i = chunk.begin; job.is_double && i < chunk.end; i++)
    ((double *)job.numbers)[i] = ((double *)job.numbers)[i] * job.slope + job.intercept;
  for (int64_t i = chunk.begin; !job.is_double && i < chunk.end; i++)
    ((float *)job.numbers)[i] = (float)(((float *)job.numbers)[i] * job.slope + job.intercept);
}

mw_status mw_rescale_voxels(mw_tensor **data, double slope, double intercept) {
  if (mw_is_integer((*data)->dtype)) {
    MW_OWNED mw_tensor *stored = mw_take(data);
    MW_TRY(mw_astype(stored, mw_promote_to_real(stored->dtype), data));
  }
  mw_dtype dtype = (*data)->dtype;
  rescaling job = {(*data)->data, dtype == MW_FLOAT64 || dtype == MW_COMPLEX128, slope, intercept};
  return mw_parallel_for(mw_count(*data) * (mw_is_complex(dtype) ? 2 : 1), RESCALE_GRAIN, 0, rescale, &job);
}
