#include "io/text/outfile.h"

#include "core/memory.h"
#include "io/text/number.h"

enum { BUFFER_BYTES = 1 << 18 };

mw_status mw_outfile_open(const char *path, mw_outfile *out) {
  MW_TRY(MW_NEW(&out->buffer, BUFFER_BYTES));
  return mw_output_open(path, &out->file);
}

static void flush(mw_outfile *out) {
  if (out->status == MW_OK)
    out->status = mw_output_write(&out->file, out->buffer, out->used);
  out->used = 0;
}

mw_status mw_outfile_commit(mw_outfile *out) {
  flush(out);
  MW_TRY(out->status);
  return mw_output_commit(&out->file);
}

void mw_outfile_discard(mw_outfile *out) {
  mw_output_discard(&out->file);
  mw_scratch_free(&out->buffer);
}

void mw_write_bytes(mw_outfile *out, const void *bytes, int64_t count) {
  for (int64_t done = 0, piece; done < count; done += piece) {
    if (out->used == BUFFER_BYTES)
      flush(out);
    piece = mw_min(count - done, BUFFER_BYTES - out->used);
    memcpy(out->buffer + out->used, (const char *)bytes + done, piece);
    out->used += piece;
  }
}

void mw_write_span(mw_outfile *out, mw_span text) {
  mw_write_bytes(out, text.at, mw_span_length(text));
}

void mw_write_text(mw_outfile *out, const char *text) {
  mw_write_span(out, mw_span_of(text));
}

void mw_write_number(mw_outfile *out, const char *before, double value) {
  char text[MW_NUMBER_BYTES];
  mw_write_text(out, before);
  mw_write_span(out, (mw_span){text, mw_format_number(value, text)});
}

static void write_quoted(mw_outfile *out, const char *opening, mw_span text) {
  mw_write_text(out, opening);
  for (const char *at = text.at; at < text.end; at++)
    mw_write_bytes(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
  mw_write_text(out, "\"");
}

void mw_write_cell(mw_outfile *out, mw_span text) {
  write_quoted(out, text.at < text.end && strchr("=+-@\t\r", *text.at) ? "\"'" : "\"", text);
}

void mw_write_stored_cell(mw_outfile *out, mw_span text, char separator, bool had_quotes) {
  bool needs_quotes = separator == ' ' && text.at == text.end;
  for (const char *at = text.at; at < text.end; at++)
    needs_quotes |= *at == separator || *at == '"' || (mw_is_blank(*at) && (*at != ' ' || separator == ' '));
  if (needs_quotes && !had_quotes) {
    write_quoted(out, "\"", text);
    return;
  }
  mw_write_bytes(out, "\"", needs_quotes);
  mw_write_span(out, text);
  mw_write_bytes(out, "\"", needs_quotes);
}
