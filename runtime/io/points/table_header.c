#include "io/points/table_header.h"

static const char units[] =
    "m cm mm um \u00B5m \u03BCm nm km in ft px pix pixel pixels vox voxel voxels micron microns";

static bool opens_bracket(mw_span text) {
  return text.at < text.end && (*text.at == '(' || *text.at == '[');
}

void mw_split_header(mw_span row, char separator, mw_cells *names) {
  int count = mw_split_cells(row, separator, names->at, MW_MOST_COLUMNS);
  names->count = 0;
  for (int i = 0; i < count; i++) {
    if (separator == ' ' && i > 0 && opens_bracket(names->at[i]))
      names->at[names->count - 1].end = names->at[i].end;
    else
      names->at[names->count++] = names->at[i];
  }
}

bool mw_is_unit(mw_span cell) {
  return opens_bracket(cell) || mw_span_is_any(cell, units);
}

static bool is_word_character(const char *at, const char *end) {
  bool is_wide_space = mw_span_starts((mw_span){at, end}, "\u00A0") || (uint8_t)*at == 0xA0;
  return !is_wide_space && ((uint8_t)*at >= 0x80 || mw_is_digit(*at) || (mw_lower(*at) >= 'a' && mw_lower(*at) <= 'z'));
}

/* Words end at punctuation, and where a capital follows a small letter, as in "PosX". */
static mw_span next_name_word(mw_span *rest) {
  while (rest->at < rest->end && !is_word_character(rest->at, rest->end))
    rest->at++;
  const char *start = rest->at;
  for (; rest->at < rest->end && is_word_character(rest->at, rest->end); rest->at++)
    if (rest->at > start && rest->at[-1] >= 'a' && rest->at[-1] <= 'z' && mw_lower(*rest->at) != *rest->at)
      break;
  return (mw_span){start, rest->at};
}

/* The last word decides, as in "Point ID". */
bool mw_is_id_name(mw_span name) {
  if (name.at == name.end || mw_span_is_any(name, "# row point landmark"))
    return true;
  mw_span last = next_name_word(&name);
  for (mw_span word; mw_span_length(word = next_name_word(&name)) > 0;)
    last = word;
  return mw_span_is_any(last, "id index idx no nr number name label");
}

/* "x1", "xcoord" and "posx" are x joined to something that does not change its meaning. */
static bool is_joined_axis(mw_span word, char letter) {
  static const char joined[] = "0 1 2 coord coords coordinate pos position loc";
  return mw_span_length(word) > 1 &&
         ((mw_lower(word.at[0]) == letter && mw_span_is_any((mw_span){word.at + 1, word.end}, joined)) ||
          (mw_lower(word.end[-1]) == letter && mw_span_is_any((mw_span){word.at, word.end - 1}, "coord pos position")));
}

enum { NO_MATCH, AMONG_OTHER_WORDS, EXACT, MOST_OTHER_WORDS = 3 };

/* "X" and "x (mm)" are exactly x, while "pos_x" only mentions it. */
static int match_axis(mw_span name, char letter) {
  int hits = 0, others = 0;
  while (name.at < name.end) {
    mw_span word = next_name_word(&name);
    if (mw_span_length(word) == 1 && mw_lower(*word.at) == letter)
      hits++;
    else if (is_joined_axis(word, letter))
      hits++, others++;
    else if (mw_span_is_any(word, "x y z"))
      return NO_MATCH;
    else
      others += word.at < word.end && !mw_is_unit(word);
  }
  return hits != 1 || others > MOST_OTHER_WORDS ? NO_MATCH : others ? AMONG_OTHER_WORDS : EXACT;
}

static int match_name(mw_span name, const char *wanted) {
  int64_t length = mw_span_length(name);
  bool same = length == (int64_t)strlen(wanted);
  for (int64_t i = 0; same && i < length; i++)
    same = mw_lower(name.at[i]) == mw_lower(wanted[i]);
  return same ? EXACT : NO_MATCH;
}

/* Axes are asked for by the names in `wanted`, or else by `letters`, which must match at least as well as `least`. */
static mw_header_match match_axes(const mw_cells *names, const char *const wanted[3], const char *letters, int least,
                                  mw_table_layout *layout) {
  bool ambiguous = false;
  for (layout->axes = 0; layout->axes < 3 && (!wanted[0] || wanted[layout->axes]); layout->axes++) {
    int axis = layout->axes, best = least, ties = 0;
    for (int column = 0; column < names->count; column++) {
      int match =
          wanted[0] ? match_name(names->at[column], wanted[axis]) : match_axis(names->at[column], letters[axis]);
      if (match < best)
        continue;
      ties = match > best ? 1 : ties + 1;
      best = match;
      layout->column[axis] = column;
    }
    if (ties == 0 && (axis < 2 || wanted[0] || least == EXACT))
      return MW_NOT_A_HEADER;
    if (ties == 0)
      break;
    ambiguous |= ties > 1;
  }
  return ambiguous ? MW_AMBIGUOUS_HEADER : MW_HEADER;
}

static int find_name(const mw_cells *names, const char *words) {
  for (int column = 0; column < names->count; column++)
    if (mw_span_is_any(names->at[column], words))
      return column;
  return MW_NO_COLUMN;
}

mw_header_match mw_match_header(const mw_cells *names, const char *const wanted[3], mw_table_layout *layout) {
  mw_header_match match = match_axes(names, wanted, "xyz", AMONG_OTHER_WORDS, layout);
  layout->has_doubtful_z =
      match && !wanted[0] && layout->axes == 3 &&
      match_axis(names->at[layout->column[0]], 'x') > match_axis(names->at[layout->column[2]], 'z');
  layout->is_lps = false;
  layout->status_column = MW_NO_COLUMN;
  if (!match && !wanted[0]) { /* Slicer's tables */
    match = match_axes(names, wanted, "lps", EXACT, layout);
    layout->is_lps = match != MW_NOT_A_HEADER;
    match = match ? match : match_axes(names, wanted, "ras", EXACT, layout);
    layout->status_column = find_name(names, "defined");
    layout->placed = 1;
  }
  layout->label_column = find_name(names, "label name landmark");
  layout->width = names->count;
  return match;
}
