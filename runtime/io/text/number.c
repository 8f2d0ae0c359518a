#include "io/text/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef unsigned __int128 uint128;

enum {
  WORD_DIGITS = 19,     /* any number of this many digits fits a uint64_t */
  MOST_EXACT_TENS = 22, /* 10^22 is the last power that a double holds */
  MOST_FIVES = 27,      /* 5^27 is the last below 2^63 */
  DECIDING_DIGITS = 770 /* later digits can only break a tie */
};

static const double tens[MOST_EXACT_TENS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                                 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* 5^n, which shifted up by `shift` has its top bit set, and 2^126 over that. */
typedef struct power_of_five {
  uint64_t value, reciprocal;
  int shift;
} power_of_five;

#define FIVES(n)                                                                                                       \
  { (n), (uint64_t)(((uint128)1 << 126) / ((n) << __builtin_clzll(n))), __builtin_clzll(n) }
#define FOUR_FIVES(n) FIVES(n), FIVES(5 * (n)), FIVES(25 * (n)), FIVES(125 * (n))
static const power_of_five fives[MOST_FIVES + 1] = {FOUR_FIVES(1ULL),
                                                    FOUR_FIVES(625ULL),
                                                    FOUR_FIVES(390625ULL),
                                                    FOUR_FIVES(244140625ULL),
                                                    FOUR_FIVES(152587890625ULL),
                                                    FOUR_FIVES(95367431640625ULL),
                                                    FOUR_FIVES(59604644775390625ULL)};

static inline double power_of_two(int exponent) {
  uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

/* digits / 10^places, correctly rounded. The quotient has 62 or 63 bits, of which a double drops 9 or more, and its
 * last bit records any remainder. A product comes within 2 of it, so only one near a tie needs the division. */
static inline double divide_by_tens(uint64_t digits, int places) {
  const power_of_five *five = &fives[places];
  int shift = __builtin_clzll(digits);
  uint64_t quotient = (uint64_t)((uint128)(digits << shift) * five->reciprocal >> 64);
  if ((quotient + 2) % 256 <= 2) {
    uint128 dividend = (uint128)(digits << shift) << 62, divisor = five->value << five->shift;
    quotient = (uint64_t)(dividend / divisor);
    quotient |= quotient * divisor != dividend;
  }
  return (double)(int64_t)quotient * power_of_two(five->shift - shift - 62 - places);
}

/* Text without a decimal mark means the same to strtod in every locale. */
static __attribute__((noinline)) double compose_slowly(uint64_t digits, int64_t exponent) {
  char text[48];
  snprintf(text, sizeof text, "%" PRIu64 "e%" PRId64, digits, exponent);
  return strtod(text, NULL);
}

/* digits * 10^exponent, correctly rounded. With many places, whether the digits fit a double is too hard to predict. */
static inline double compose(uint64_t digits, int64_t exponent) {
  if (exponent > -12 && exponent <= MOST_EXACT_TENS && digits < (uint64_t)1 << 53)
    return exponent < 0 ? (double)(int64_t)digits / tens[-exponent] : (double)(int64_t)digits * tens[exponent];
  if (exponent <= 0 && exponent >= -MOST_FIVES)
    return digits ? divide_by_tens(digits, (int)-exponent) : 0;
  return compose_slowly(digits, exponent);
}

/* The same for the digits of `text`, however many they are. */
static __attribute__((noinline)) double compose_long(mw_span text, int64_t exponent) {
  char kept[DECIDING_DIGITS + 32] = "0";
  int count = 1;
  for (const char *at = text.at; at < text.end; at++) {
    if (!mw_is_digit(*at) || (count == 1 && *at == '0'))
      continue;
    if (count < DECIDING_DIGITS) {
      kept[count++] = *at;
    } else {
      kept[count - 1] |= *at != '0';
      exponent++;
    }
  }
  snprintf(kept + count, sizeof kept - count, "e%" PRId64, exponent);
  return strtod(kept, NULL);
}

/* Up to eight digits at a time, so that no branch depends on how many there are: neighbours are joined into pairs,
 * fours and the whole inside one word. */
static inline const char *add_digits(const char *at, const char *end, uint64_t *digits) {
  static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  while (end - at >= 8) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word ^= 0x3030303030303030;
    uint64_t others = (word | (word + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0;
    int count = others ? __builtin_ctzll(others) / 8 : 8, half_shift = 32 - 4 * count;
    word = word << half_shift << half_shift;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *digits = *digits * scales[count] + (uint32_t)(word * 10000 + (word >> 32));
    at += count;
    if (others)
      return at;
  }
  for (; at < end && mw_is_digit(*at); at++)
    *digits = *digits * 10 + (uint64_t)(*at - '0');
  return at;
}

/* "e-5", or Fortran's "D-5". */
static inline const char *add_exponent(const char *start, const char *end, int64_t *exponent) {
  if (end - start < 2 || (mw_lower(*start) != 'e' && mw_lower(*start) != 'd'))
    return start;
  const char *at = start + 1 + (start[1] == '-' || start[1] == '+'), *first = at;
  int64_t size = 0;
  for (; at < end && mw_is_digit(*at); at++)
    size = mw_min(size * 10 + (*at - '0'), INT32_MAX);
  *exponent += start[1] == '-' ? -size : size;
  return at > first ? at : start;
}

static inline bool fits_a_word(mw_span digits, int64_t count) {
  for (const char *at = digits.at; count > WORD_DIGITS && (*at == '0' || !mw_is_digit(*at)); at++)
    count -= *at == '0';
  return count <= WORD_DIGITS;
}

const char *mw_scan_number(mw_span text, bool allow_comma, mw_number *out) {
  static const double signs[] = {1, -1};
  if (text.at == text.end)
    return NULL;
  bool negative = *text.at == '-';
  const char *first = text.at + (negative | (*text.at == '+'));
  uint64_t digits = 0;
  const char *at = add_digits(first, text.end, &digits);
  int64_t count = at - first, exponent = 0;
  out->mark = 0;
  if (at < text.end && (*at == '.' || (allow_comma && *at == ',' && at + 1 < text.end && mw_is_digit(at[1])))) {
    out->mark = *at++;
    const char *fraction = at;
    at = add_digits(at, text.end, &digits);
    exponent = fraction - at;
    count -= exponent;
  }
  if (count == 0)
    return NULL;
  mw_span written = {first, at};
  at = add_exponent(at, text.end, &exponent);
  double size = fits_a_word(written, count) ? compose(digits, exponent) : compose_long(written, exponent);
  out->value = size * signs[negative]; /* a branch would be wrong half of the time */
  return at;
}

bool mw_parse_number(mw_span text, double *out) {
  mw_number number;
  const char *end = mw_scan_number(text, false, &number);
  if (end && end == text.end) {
    *out = number.value;
    return true;
  }
  bool negative = mw_span_take(&text, "-"), infinite = mw_span_is_any(text, "inf +inf infinity 1.#inf");
  *out = !infinite ? NAN : negative ? -INFINITY : INFINITY;
  return infinite || mw_span_is_any(text, "nan nan(ind) 1.#qnan 1.#ind");
}

bool mw_parse_integer(mw_span text, int64_t *out) {
  if (text.at == text.end)
    return false;
  const char *first = text.at + (*text.at == '-' || *text.at == '+');
  uint64_t digits = 0;
  if (first == text.end || text.end - first >= WORD_DIGITS || add_digits(first, text.end, &digits) != text.end)
    return false;
  *out = *text.at == '-' ? -(int64_t)digits : (int64_t)digits;
  return true;
}

typedef struct decimal {
  uint64_t digits;
  int exponent;
} decimal;

/* A positive `value` rounded to `count` digits, or one more. */
static decimal round_to_digits(double value, int count) {
  int binary_exponent;
  uint64_t mantissa = (uint64_t)(frexp(value, &binary_exponent) * 0x1p53);
  int places = count - 1 - (int)floor((binary_exponent - 1) * M_LN2 / M_LN10), shift = 53 - binary_exponent - places;
  if (places >= 0 && places <= MOST_FIVES && shift > 0) {
    uint128 scaled = (uint128)mantissa * fives[places].value;
    return (decimal){(uint64_t)(((scaled >> (shift - 1)) + 1) >> 1), -places};
  }
  char text[48];
  snprintf(text, sizeof text, "%.*e", count - 1, value);
  decimal rounded = {0};
  const char *at = text;
  for (; *at != 'e'; at++)
    rounded.digits = mw_is_digit(*at) ? rounded.digits * 10 + (uint64_t)(*at - '0') : rounded.digits;
  rounded.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
  return rounded;
}

/* 17 digits always read back; fewer are tried first. */
static decimal shorten(double value) {
  decimal short_form = {0};
  for (int count = 14; count <= 17; count++) {
    short_form = round_to_digits(value, count);
    if (compose(short_form.digits, short_form.exponent) == value)
      break;
  }
  for (; short_form.digits % 10 == 0; short_form.digits /= 10)
    short_form.exponent++;
  return short_form;
}

/* With a point before the last `places` digits. */
static char *write_digits(uint64_t digits, int places, char *out) {
  char text[MW_NUMBER_BYTES], *end = text + sizeof text, *at = end;
  for (int written = 0; digits || written <= places; written++, digits /= 10) {
    if (places && written == places)
      *--at = '.';
    *--at = (char)('0' + digits % 10);
  }
  return mempcpy(out, at, end - at);
}

char *mw_format_number(double value, char *out) {
  if (value < 0)
    *out++ = '-';
  value = fabs(value);
  if (!isfinite(value))
    return mempcpy(out, isnan(value) ? "nan" : "inf", 3);
  if (value < 1e15 && value == (double)(int64_t)value)
    return write_digits((uint64_t)value, 0, out);
  decimal form = shorten(value);
  if (value >= 1e-5 && value < 1e15)
    return write_digits(form.digits, -form.exponent, out);

  int places = 0;
  for (uint64_t rest = form.digits; rest >= 10; rest /= 10)
    places++;
  out = mempcpy(write_digits(form.digits, places, out), "e-", form.exponent + places < 0 ? 2 : 1);
  return write_digits(abs(form.exponent + places), 0, out);
}
