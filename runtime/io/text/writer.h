/* A file written in small pieces. The first failure is remembered, and mw_writer_commit gives it. */
#ifndef MW_IO_TEXT_WRITER_H
#define MW_IO_TEXT_WRITER_H

#include "io/file.h"
#include "io/text/span.h"

typedef struct mw_writer {
  mw_output file;
  mw_status status;
  char *buffer;
  int64_t used;
} mw_writer;

/* `MW_WRITER(file);` declares one that is discarded at the end of its scope, unless it was committed. */
#define MW_WRITER(name) __attribute__((cleanup(mw_writer_discard))) mw_writer name = {.file.descriptor = -1}

mw_status mw_writer_open(const char *path, mw_writer *writer);
mw_status mw_writer_commit(mw_writer *writer);
void mw_writer_discard(mw_writer *writer);

void mw_write_bytes(mw_writer *writer, const void *bytes, int64_t count);
void mw_write_span(mw_writer *writer, mw_span text);
void mw_write_text(mw_writer *writer, const char *text);

/* `before`, and then the number with all the digits that it needs. */
void mw_write_number(mw_writer *writer, const char *before, double value);

/* A cell of text, in quotes. An apostrophe guards one that a spreadsheet would run as a formula. */
void mw_write_cell(mw_writer *writer, mw_span text);

#endif
