#include "io/images/header.h"

#include "core/memory.h"
#include "io/text/span.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_HEADER_BYTES = 4 << 20 };

static const char blanks[] = " \t\r\n";

mw_status mw_read_line(mw_input *file, mw_line *line) {
  char piece[512];
  int64_t length = 0;
  line->is_cut = false;
  for (const char *end = NULL; !end && file->source.remaining > 0;) {
    if (lseek(file->descriptor, 0, SEEK_CUR) >= MOST_HEADER_BYTES)
      return mw_fail(MW_ERR_FORMAT, "%s has a header longer than the limit of %d MB", file->source.name,
                     MOST_HEADER_BYTES >> 20);
    int64_t count = mw_min(sizeof piece, file->source.remaining);
    MW_TRY(mw_source_read(&file->source, piece, count));
    end = memchr(piece, '\n', count);
    int64_t used = end ? end + 1 - piece : count, kept = mw_min(used, (int64_t)sizeof line->text - 1 - length);
    MW_TRY(mw_input_move(file, used - count));
    memcpy(line->text + length, piece, kept);
    length += kept;
    line->is_cut |= kept < used;
  }
  mw_span content = mw_trim((mw_span){line->text, line->text + length});
  memmove(line->text, content.at, mw_span_length(content));
  line->text[mw_span_length(content)] = '\0';
  return MW_OK;
}

mw_status mw_skip_byte_order_mark(mw_input *file) {
  return mw_input_starts_with(file, "\xef\xbb\xbf") ? mw_input_move(file, 3) : MW_OK;
}

mw_status mw_header_new(const char *path, const char *const *names, int count, mw_header *header) {
  *header = (mw_header){.path = path, .count = count};
  MW_TRY(MW_NEW(&header->fields, count));
  for (int i = 0; i < count; i++)
    header->fields[i] = (mw_header_field){.name = names[i]};
  return MW_OK;
}

void mw_header_free(mw_header *header) {
  mw_scratch_free(&header->fields);
}

static bool is_named(const char *name, const char *text, const char *end) {
  for (;; name++, text++) {
    name += strspn(name, blanks);
    text += strspn(text, blanks);
    if (!*name || text == end)
      return !*name && text == end;
    if (mw_lower(*name) != mw_lower(*text))
      return false;
  }
}

mw_status mw_header_add(mw_header *header, const mw_line *line, const char *separator) {
  const char *value = separator + 1 + strspn(separator + 1, blanks);
  for (int i = 0; i < header->count; i++) {
    mw_header_field *field = &header->fields[i];
    if (!is_named(field->name, line->text, separator))
      continue;
    if (field->is_given && strcmp(field->value, value) != 0)
      return mw_fail_field(header, i, "is given again with another value");
    snprintf(field->value, sizeof field->value, "%s", value);
    field->is_given = true;
    if (line->is_cut)
      return mw_fail_field(header, i, "is too long");
  }
  return MW_OK;
}

mw_status mw_fail_field(const mw_header *header, int field, const char *problem) {
  return mw_fail(MW_ERR_FORMAT, "%s: the field %s (%s) %s", header->path, header->fields[field].name,
                 mw_quoted(mw_span_of(header->fields[field].value)).text, problem);
}

mw_status mw_require_field(const mw_header *header, int field) {
  if (header->fields[field].is_given)
    return MW_OK;
  return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it lacks the field %s", header->path,
                 header->fields[field].name);
}

static mw_status fail_count(const mw_header *header, int field, int count, const char *what) {
  char problem[80];
  snprintf(problem, sizeof problem, "must be %d %s%s", count, what, count == 1 ? "" : "s");
  return mw_fail_field(header, field, problem);
}

mw_status mw_field_numbers(const mw_header *header, int field, int count, double *out) {
  const char *at = header->fields[field].value;
  for (int i = 0; header->fields[field].is_given && i < count; i++) {
    char *end;
    out[i] = strtod(at, &end);
    if (end == at || (*end && (i == count - 1 || !mw_is_blank(*end))))
      return fail_count(header, field, count, "number");
    at = end;
  }
  return MW_OK;
}

mw_status mw_field_integers(const mw_header *header, int field, int count, int64_t least, int64_t *out) {
  const char *at = header->fields[field].value;
  for (int i = 0; header->fields[field].is_given && i < count; i++) {
    char *end;
    out[i] = strtoll(at, &end, 10);
    if (end == at || (*end && (i == count - 1 || !mw_is_blank(*end))))
      return fail_count(header, field, count, "whole number");
    if (out[i] < least)
      return mw_fail_field(header, field, "is too small");
    at = end;
  }
  return MW_OK;
}

mw_status mw_field_dtype(const mw_header *header, int field, const char *const names[MW_DTYPE_COUNT], mw_dtype *out) {
  for (*out = 0; *out < MW_DTYPE_COUNT; ++*out)
    if (names[*out] && mw_is_one_of(header->fields[field].value, names[*out]))
      return MW_OK;
  return mw_fail_field(header, field, "is not a type of number");
}

mw_text mw_word(const char *text, int index) {
  mw_text word = {""};
  for (int i = 0; i <= index; i++) {
    text += strspn(text, blanks);
    bool is_quoted = *text == '"';
    text += is_quoted;
    size_t length = strcspn(text, is_quoted ? "\"" : blanks);
    snprintf(word.text, sizeof word.text, "%.*s", (int)length, text);
    text += length + (text[length] == '"');
  }
  return word;
}

bool mw_is_one_of(const char *word, const char *choices) {
  for (size_t length;; choices += length + 1) {
    length = strcspn(choices, "|");
    if (strlen(word) == length && strncasecmp(word, choices, length) == 0)
      return true;
    if (!choices[length])
      return false;
  }
}

void mw_draft_add(mw_draft *draft, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(draft->text + draft->length, sizeof draft->text - draft->length, format, arguments);
  va_end(arguments);
  draft->length += (int64_t)strlen(draft->text + draft->length);
}

mw_status mw_draft_write(const mw_draft *draft, mw_output *file) {
  int64_t first = (int64_t)strcspn(draft->text, "\n") + 1;
  MW_TRY(mw_output_write(file, draft->text, first));
  if (draft->notes)
    MW_TRY(mw_output_write(file, draft->notes->data, mw_bytes(draft->notes)));
  return mw_output_write(file, draft->text + first, draft->length - first);
}
