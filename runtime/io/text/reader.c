#include "io/text/reader.h"

#include "binding/files.h"
#include "core/check.h"
#include "core/memory.h"
#include "core/tensor.h"

#include <errno.h>
#include <inttypes.h>

/* No character is longer in UTF-8. */
enum { CHARACTER_BYTES = 4 };

static const char windows_1252[] = "WINDOWS-1252";

mw_status mw_reader_blame(const mw_reader *reader, int64_t line) {
  return mw_fail(MW_ERR_FORMAT, "%s, line %" PRId64 ": %s", reader->name, line, mw_last_error());
}

static mw_status open_decoder(const char *name, const char *encoding, iconv_t *decoder) {
  *decoder = iconv_open("UTF-8", encoding);
  if ((intptr_t)*decoder == -1)
    return mw_fail(MW_ERR_IO, "cannot read %s: this system cannot decode %s; save the file as UTF-8", name, encoding);
  return MW_OK;
}

/* Puts what is in the window back, to be decoded. */
static mw_status start_decoding(mw_reader *reader, const char *encoding) {
  MW_TRY(MW_NEW(&reader->encoded, MW_WINDOW_BYTES));
  MW_TRY(open_decoder(reader->name, encoding, &reader->decoder));
  reader->encoding = encoding;
  reader->encoded_bytes = mw_span_length(reader->rest);
  memcpy(reader->encoded, reader->rest.at, reader->encoded_bytes);
  reader->rest.at = reader->rest.end;
  return mw_reader_fill(reader);
}

static mw_status top_up(mw_source *source, char *buffer, int64_t *used) {
  int64_t count = mw_min(source->remaining, MW_WINDOW_BYTES - *used);
  MW_TRY(mw_source_read(source, buffer + *used, count));
  *used += count;
  return MW_OK;
}

static mw_status decode(mw_reader *reader, int64_t *used) {
  MW_TRY(top_up(&reader->file.source, reader->encoded, &reader->encoded_bytes));
  char *from = reader->encoded, *to = reader->window + *used;
  size_t left = reader->encoded_bytes, room = MW_WINDOW_BYTES - *used;
  while (iconv(reader->decoder, &from, &left, &to, &room) == (size_t)-1) {
    if (errno == E2BIG || (errno == EINVAL && reader->file.source.remaining > 0))
      break;
    if (reader->encoding != windows_1252)
      return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it is not valid %s", reader->name, reader->encoding);
    *from = '?'; /* five bytes have no meaning there */
  }
  memmove(reader->encoded, from, left);
  reader->encoded_bytes = (int64_t)left;
  *used = to - reader->window;
  return MW_OK;
}

mw_status mw_reader_fill(mw_reader *reader) {
  int64_t used = mw_span_length(reader->rest);
  if (used > MW_WINDOW_BYTES - CHARACTER_BYTES)
    return mw_fail_at(reader, reader->line + 1, "the line is longer than the limit of %d MB", MW_WINDOW_BYTES >> 20);
  memmove(reader->window, reader->rest.at, used);
  MW_TRY(reader->encoding ? decode(reader, &used) : top_up(&reader->file.source, reader->window, &used));
  reader->rest = (mw_span){reader->window, reader->window + used};
  reader->at_end = reader->file.source.remaining == 0 && reader->encoded_bytes == 0;
  return MW_OK;
}

/* The first line says how all of them end. */
static char find_newline(mw_span text) {
  const char *at = text.at;
  while (at < text.end && *at != '\n' && *at != '\r')
    at++;
  while (at < text.end && *at == '\r')
    at++;
  return at < text.end && *at != '\n' ? '\r' : '\n';
}

mw_status mw_reader_open(const char *path, mw_reader *reader) {
  reader->name = path;
  MW_TRY(mw_input_open(path, &reader->file));
  MW_TRY(MW_NEW(&reader->window, MW_WINDOW_BYTES));
  reader->rest = (mw_span){reader->window, reader->window};
  MW_TRY(mw_reader_fill(reader));
  if (mw_span_take(&reader->rest, "\xFF\xFE"))
    MW_TRY(start_decoding(reader, "UTF-16LE"));
  else if (mw_span_take(&reader->rest, "\xFE\xFF"))
    MW_TRY(start_decoding(reader, "UTF-16BE"));
  while (mw_span_take(&reader->rest, "\xEF\xBB\xBF"))
    continue;
  reader->newline = find_newline(reader->rest);
  return MW_OK;
}

void mw_reader_close(mw_reader *reader) {
  mw_input_close(&reader->file);
  mw_scratch_free(&reader->window);
  mw_scratch_free(&reader->encoded);
  if (reader->encoding)
    iconv_close(reader->decoder);
  *reader = (mw_reader)MW_CLOSED_READER;
}

typedef struct survey {
  int64_t lines;
  bool has_zero, has_high_bytes;
} survey;

/* Byte-sized counters let the compiler use whole vectors. */
static survey survey_text(mw_span text, char newline) {
  enum { RUN = 240 };
  int64_t lines = 0;
  uint8_t least = UINT8_MAX, most = 0;
  for (const char *run = text.at; run < text.end; run += RUN) {
    uint8_t ends = 0;
    for (int64_t i = 0, count = mw_min(RUN, text.end - run); i < count; i++) {
      uint8_t byte = run[i];
      ends += run[i] == newline;
      least = byte < least ? byte : least;
      most = byte > most ? byte : most;
    }
    lines += ends;
  }
  return (survey){lines, least == 0, most >= 0x80};
}

/* Takes all of the window but an unfinished character. */
static mw_status check_utf8(mw_reader *reader, bool *is_utf8) {
  iconv_t checker;
  MW_TRY(open_decoder(reader->name, "UTF-8", &checker));
  char *from = (char *)reader->rest.at, copy[4096];
  size_t left = mw_span_length(reader->rest);
  int problem;
  do {
    char *to = copy;
    size_t room = sizeof copy;
    problem = iconv(checker, &from, &left, &to, &room) == (size_t)-1 ? errno : 0;
  } while (problem == E2BIG);
  iconv_close(checker);
  *is_utf8 = !problem || (problem == EINVAL && !reader->at_end);
  reader->rest.at = *is_utf8 ? from : reader->rest.end;
  return MW_OK;
}

mw_status mw_reader_open_text(const char *path, mw_reader *reader, int64_t *line_count) {
  MW_TRY(mw_reader_open(path, reader));
  bool is_utf8 = true;
  *line_count = 1;
  while (true) {
    survey found = survey_text(reader->rest, reader->newline);
    if (found.has_zero)
      return mw_fail(
          MW_ERR_FORMAT,
          "%s is not text: it holds zero bytes, as a workbook, a damaged file or UTF-16 without a byte order "
          "mark does; save it as CSV in UTF-8",
          path);
    *line_count += found.lines;
    if (found.has_high_bytes && is_utf8)
      MW_TRY(check_utf8(reader, &is_utf8));
    else
      reader->rest.at = reader->rest.end;
    if (reader->at_end)
      break;
    MW_TRY(mw_reader_fill(reader));
  }
  mw_reader_close(reader);
  MW_TRY(mw_reader_open(path, reader));
  return is_utf8 || reader->encoding ? MW_OK : start_decoding(reader, windows_1252);
}

mw_status mw_reader_line(mw_reader *reader, mw_span *line) {
  const char *end;
  while (!(end = memchr(reader->rest.at, reader->newline, mw_span_length(reader->rest))) && !reader->at_end)
    MW_TRY(mw_reader_fill(reader));
  if (reader->rest.at == reader->rest.end) {
    *line = (mw_span){NULL, NULL};
    return MW_OK;
  }
  *line = mw_trim((mw_span){reader->rest.at, end ? end : reader->rest.end});
  reader->rest.at = end ? end + 1 : reader->rest.end;
  reader->line++;
  return MW_OK;
}

mw_status mw_reader_take(mw_reader *reader, int64_t count, const char **bytes) {
  while (mw_span_length(reader->rest) < count) {
    if (reader->at_end)
      return mw_fail(MW_ERR_FORMAT, "%s is cut short: it holds less than its header promises", reader->name);
    MW_TRY(mw_reader_fill(reader));
  }
  *bytes = reader->rest.at;
  reader->rest.at += count;
  return MW_OK;
}

mw_status mw_reader_expect(const mw_reader *reader, int64_t count, int64_t least_bytes, const char *things) {
  int64_t left = mw_span_length(reader->rest) + reader->encoded_bytes + reader->file.source.remaining;
  if (least_bytes == 0 || count <= left / least_bytes)
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT,
                 "%s is cut short: its header promises %" PRId64 " %s, but only %" PRId64 " bytes are left",
                 reader->name, count, things, left);
}

mw_status mw_file_read_text(const char *path, int64_t most_bytes, mw_tensor **out) {
  MW_REQUIRE(path, out);
  MW_INPUT(file);
  MW_TRY(mw_input_open(path, &file));
  if (file.source.remaining > most_bytes)
    return mw_fail(MW_ERR_FORMAT, "%s is larger than the limit of %s", path, mw_bytes_text((double)most_bytes).text);

  MW_READER(reader);
  MW_TRY(mw_reader_open_text(path, &reader, &(int64_t){0}));
  int64_t undecoded = reader.encoded_bytes + reader.file.source.remaining, used = 0;
  MW_OWNED mw_tensor *text = NULL;
  int64_t room = mw_span_length(reader.rest) + undecoded * (reader.encoding ? CHARACTER_BYTES : 1);
  MW_TRY(mw_empty(MW_SHAPE(room), MW_UINT8, MW_CPU, &text));
  while (reader.rest.at < reader.rest.end) {
    memcpy((char *)text->data + used, reader.rest.at, mw_span_length(reader.rest));
    used += mw_span_length(reader.rest);
    reader.rest.at = reader.rest.end;
    MW_TRY(mw_reader_fill(&reader));
  }
  mw_set_shape(text, MW_SHAPE(used));
  *out = mw_take(&text);
  return MW_OK;
}
