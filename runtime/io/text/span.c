#include "io/text/span.h"

static bool begins_with(mw_span span, mw_span prefix) {
  if (mw_span_length(span) < mw_span_length(prefix))
    return false;
  for (int64_t i = 0; i < mw_span_length(prefix); i++)
    if (mw_lower(span.at[i]) != prefix.at[i])
      return false;
  return true;
}

bool mw_span_starts(mw_span span, const char *prefix) {
  return begins_with(span, mw_span_of(prefix));
}

bool mw_span_is(mw_span span, const char *word) {
  return mw_span_length(span) == (int64_t)strlen(word) && mw_span_starts(span, word);
}

bool mw_span_take(mw_span *span, const char *prefix) {
  if (!mw_span_starts(*span, prefix))
    return false;
  span->at += strlen(prefix);
  return true;
}

bool mw_span_is_any(mw_span span, const char *words) {
  for (mw_span rest = mw_span_of(words); rest.at < rest.end;) {
    mw_span word = mw_next_word(&rest);
    if (mw_span_length(word) == mw_span_length(span) && begins_with(span, word))
      return true;
  }
  return false;
}

mw_text mw_quoted(mw_span span) {
  enum { MOST_SHOWN = 60 };
  int64_t shown = mw_min(mw_span_length(span), MOST_SHOWN);
  while (shown > 0 && shown < mw_span_length(span) && (span.at[shown] & 0xC0) == 0x80)
    shown--; /* not in the middle of a UTF-8 character */
  mw_text out = {"\""};
  for (int64_t i = 0; i < shown; i++) {
    unsigned char c = span.at[i];
    out.text[i + 1] = c == '\t' ? ' ' : c < ' ' || c == 0x7F ? '?' : (char)c;
  }
  const char *tail = shown < mw_span_length(span) ? "...\"" : "\"";
  memcpy(out.text + shown + 1, tail, strlen(tail) + 1);
  return out;
}
