#include "io/text/writer.h"

#include "core/memory.h"
#include "io/text/cells.h"
#include "io/text/number.h"

enum { BUFFER_BYTES = 1 << 18 };

mw_status mw_writer_open(const char *path, mw_writer *writer) {
  MW_TRY(MW_NEW(&writer->buffer, BUFFER_BYTES));
  return mw_output_open(path, &writer->file);
}

static void flush(mw_writer *writer) {
  if (writer->status == MW_OK)
    writer->status = mw_output_write(&writer->file, writer->buffer, writer->used);
  writer->used = 0;
}

mw_status mw_writer_commit(mw_writer *writer) {
  flush(writer);
  MW_TRY(writer->status);
  return mw_output_commit(&writer->file);
}

void mw_writer_discard(mw_writer *writer) {
  mw_output_discard(&writer->file);
  mw_scratch_free(&writer->buffer);
}

void mw_write_bytes(mw_writer *writer, const void *bytes, int64_t count) {
  for (int64_t done = 0, piece; done < count; done += piece) {
    if (writer->used == BUFFER_BYTES)
      flush(writer);
    piece = mw_min(count - done, BUFFER_BYTES - writer->used);
    memcpy(writer->buffer + writer->used, (const char *)bytes + done, piece);
    writer->used += piece;
  }
}

void mw_write_span(mw_writer *writer, mw_span text) {
  mw_write_bytes(writer, text.at, mw_span_length(text));
}

void mw_write_text(mw_writer *writer, const char *text) {
  mw_write_span(writer, mw_span_of(text));
}

void mw_write_number(mw_writer *writer, const char *before, double value) {
  char text[MW_NUMBER_BYTES];
  mw_write_text(writer, before);
  mw_write_span(writer, (mw_span){text, mw_format_number(value, text)});
}

void mw_write_cell(mw_writer *writer, mw_span text) {
  mw_write_text(writer, text.at < text.end && mw_starts_formula(*text.at) ? "\"'" : "\"");
  for (const char *at = text.at; at < text.end; at++)
    mw_write_bytes(writer, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
  mw_write_text(writer, "\"");
}
