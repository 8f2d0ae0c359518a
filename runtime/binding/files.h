/* Whole files, and folders. */
#ifndef MW_BINDING_FILES_H
#define MW_BINDING_FILES_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/* The most entries of an .npz or HDF5 file, and the longest name of one. Writers keep to them too. */
enum { MW_MOST_ENTRIES = 1 << 21, MW_MOST_ENTRY_NAME_BYTES = 1024 };

/** A whole text file without its byte order mark, as uint8 [bytes]. UTF-16 with that mark becomes UTF-8. */
mw_status mw_file_read_text(const char *path, int64_t most_bytes, mw_tensor **out);

/** The format that mw_image_read would take a path for, such as "NIfTI", or "DICOM" for a folder. NULL if there is
 * none. */
const char *mw_image_format(const char *path);

/** `path`, and the other files that are read with it, or with `is_output` written with it, as uint8 [bytes]: a run of
 * names that end in NUL. Only a header is read. */
mw_status mw_image_files(const char *path, bool is_output, mw_tensor **out);

/** The CRC-64/XZ of a file. */
mw_status mw_file_checksum(const char *path, uint64_t *out);

/** Writes a temporary file that then takes the place of the old one. */
mw_status mw_file_write(const char *path, const void *bytes, size_t count);

/** Creates a folder and its missing parents. */
mw_status mw_folder_create(const char *path);

MW_END_API

#endif
