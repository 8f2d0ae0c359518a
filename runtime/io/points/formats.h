/* The reader and the writer of each format. formats.c holds their table. */
#ifndef MW_IO_POINTS_FORMATS_H
#define MW_IO_POINTS_FORMATS_H

#include "io/points/geometry.h"

/* Adds `vertices`, with NaN for a missing point, and unless `opts->points_only` all else that the file holds. */
typedef mw_status mw_geometry_reader(const char *path, const mw_geometry_opts *opts, mw_geometry *geometry);

/* Gets a checked geometry, and marks the parts that it writes. */
typedef mw_status mw_geometry_writer(const char *path, mw_geometry *geometry);

mw_geometry_reader mw_array_read, mw_elastix_read, mw_fcsv_read, mw_table_read, mw_xyz_read;
mw_geometry_writer mw_array_write, mw_csv_write, mw_elastix_write, mw_fcsv_write, mw_tsv_write, mw_txt_write;

mw_geometry_reader mw_obj_read, mw_pcd_read, mw_ply_read, mw_stl_read;
mw_geometry_writer mw_obj_write, mw_pcd_write, mw_ply_write, mw_stl_write;

#endif
