/* Points in an .npy file: [n, d], or [height, width, 3] from a depth camera. */
#include "io/points/formats.h"

#include "moonwarp/archive.h"
#include "ops/copy.h"

mw_status mw_array_read(const char *path, MW_UNUSED const mw_geometry_opts *opts, mw_geometry *geometry) {
  MW_OWNED mw_tensor *stored = NULL, *points = NULL;
  MW_TRY(mw_npy_read(path, &stored));
  int rank = stored->shape.rank;
  int64_t axes = rank ? mw_size(stored, -1) : 0;
  bool fits = (rank == 2 && axes == 2) || ((rank == 2 || rank == 3) && axes == 3);
  if (!fits || stored->dtype == MW_BOOL || mw_is_complex(stored->dtype))
    return mw_fail(MW_ERR_FORMAT,
                   "%s holds %s %s, but points are real numbers [n, 2] or [n, 3]; mw.load reads any array, to "
                   "transpose it or take some of its columns",
                   path, mw_dtype_name(stored->dtype), mw_shape_text(&stored->shape).text);
  MW_TRY(mw_dense(stored, mw_promote_to_real(stored->dtype), &points));
  mw_set_shape(points, MW_SHAPE(mw_count(points) / axes, axes));
  return mw_geometry_add(geometry, "", "vertices", points, NULL);
}

mw_status mw_array_write(const char *path, mw_geometry *geometry) {
  return mw_npy_write(path, mw_geometry_use(geometry, "vertices")->values);
}
