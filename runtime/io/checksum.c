#include "binding/files.h"
#include "core/check.h"
#include "core/memory.h"
#include "io/file.h"

#include <isa-l/crc64.h>

enum { PIECE_BYTES = 1 << 20 };

mw_status mw_file_checksum(const char *path, uint64_t *out) {
  MW_REQUIRE(path, out);
  MW_INPUT(file);
  MW_SCRATCH unsigned char *piece = NULL;
  MW_TRY(mw_input_open(path, &file));
  MW_TRY(MW_NEW(&piece, mw_min(file.source.remaining, PIECE_BYTES)));
  uint64_t sum = 0;
  while (file.source.remaining > 0) {
    int64_t count = mw_min(file.source.remaining, PIECE_BYTES);
    MW_TRY(mw_source_read(&file.source, piece, count));
    sum = crc64_ecma_refl(sum, piece, count);
  }
  *out = sum;
  return MW_OK;
}
