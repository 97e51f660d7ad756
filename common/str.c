#include "common/str.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>
#include <strings.h>

enum { REPLACEMENT_CHARACTER = 0xFFFD };

rj_str rj_str_trim(rj_str str)
{
    while (str.size > 0 && (unsigned char)str.data[0] <= ' ') {
        str.data++;
        str.size--;
    }
    while (str.size > 0 && (unsigned char)str.data[str.size - 1] <= ' ')
        str.size--;
    return str;
}

bool rj_str_split(rj_str *rest, rj_str separator, rj_str *piece)
{
    if (!rest->data)
        return false;
    const char *found = memmem(rest->data, rest->size, separator.data, separator.size);
    if (!found) {
        *piece = *rest;
        *rest = RJ_NO_STR;
        return true;
    }
    *piece = (rj_str){rest->data, (size_t)(found - rest->data)};
    *rest = (rj_str){found + separator.size, rest->size - piece->size - separator.size};
    return true;
}

bool rj_str_to_int_slowly(rj_str str, int64_t *out)
{
    bool negative = str.size > 0 && str.data[0] == '-';
    size_t at = negative || (str.size > 0 && str.data[0] == '+');
    /* Nineteen digits cannot overflow 64 unsigned bits. */
    while (str.size - at > 19 && str.data[at] == '0')
        at++;
    if (at == str.size || str.size - at > 19)
        return false;
    uint64_t magnitude = 0;
    for (; at < str.size; at++) {
        unsigned digit = (unsigned char)str.data[at] - (unsigned)'0';
        if (digit > 9)
            return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool rj_str_is_true(rj_str str)
{
    return str.size == 4 &&
           (memcmp(str.data, "true", 4) == 0 || strncasecmp(str.data, "true", 4) == 0);
}

char *rj_str_copy(rj_str str)
{
    char *copy = malloc(str.size + 1);
    if (!copy)
        return NULL;
    if (str.size > 0)
        memcpy(copy, str.data, str.size);
    copy[str.size] = '\0';
    return copy;
}

uint32_t rj_str_next_char(rj_str str, size_t *at)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)str.data + *at;
    size_t left = str.size - *at;
    ++*at;
    if (bytes[0] < 0x80)
        return bytes[0];
    size_t more = bytes[0] >= 0xF0 ? 3 : bytes[0] >= 0xE0 ? 2 : 1;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || more >= left)
        return REPLACEMENT_CHARACTER;
    uint32_t character = bytes[0] & (0x3FU >> more);
    for (size_t i = 1; i <= more; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return REPLACEMENT_CHARACTER;
        character = character << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = character >= 0xD800 && character <= 0xDFFF;
    if (character < smallest[more] || character > 0x10FFFF || surrogate)
        return REPLACEMENT_CHARACTER;
    *at += more;
    return character;
}

static bool read_code_unit(rj_str str, size_t at, uint32_t *unit)
{
    if (str.size - at < 6 || str.data[at] != '\\' || str.data[at + 1] != 'u')
        return false;
    *unit = 0;
    for (size_t i = at + 2; i < at + 6; i++) {
        int digit = (unsigned char)str.data[i];
        if (!isxdigit(digit))
            return false;
        *unit = *unit << 4 | (uint32_t)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return true;
}

bool rj_str_next_escape(rj_str str, size_t *at, uint32_t *character)
{
    uint32_t high, low;
    if (!read_code_unit(str, *at, &high))
        return false;
    *at += 6;
    if ((high & 0xFC00) == 0xD800 && read_code_unit(str, *at, &low) && (low & 0xFC00) == 0xDC00) {
        *at += 6;
        *character = 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
    } else {
        *character = (high & 0xF800) == 0xD800 ? REPLACEMENT_CHARACTER : high;
    }
    return true;
}

rj_str rj_str_skip_bom(rj_str str)
{
    return rj_str_starts_with(str, RJ_STR("\xEF\xBB\xBF")) ? (rj_str){str.data + 3, str.size - 3}
                                                           : str;
}

char *rj_put_char(char *out, uint32_t character)
{
    static const unsigned char lead[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(lead[more] | character >> (6 * more));
    while (more-- > 0)
        *out++ = (char)(0x80 | ((character >> (6 * more)) & 0x3F));
    return out;
}

char *rj_put_int(char *out, int64_t value)
{
    uint64_t magnitude = (uint64_t)value;
    if (magnitude < 10) {
        *out = (char)('0' + magnitude);
        return out + 1;
    }
    if (value < 0) {
        *out++ = '-';
        magnitude = 0 - magnitude;
    }
    char *end = out + 1;
    for (uint64_t bound = 10; magnitude >= bound && end - out < 19; bound *= 10)
        end++;
    for (char *at = end; at > out; magnitude /= 10)
        *--at = (char)('0' + magnitude % 10);
    return end;
}

int32_t rj_java_hash(int32_t seed, rj_str utf8)
{
    uint32_t hash = (uint32_t)seed;
    size_t at = 0;
    /* Eight steps at once over ASCII: neighbours are folded into lanes of 16 bits, then of 32. */
    for (uint64_t word; utf8.size - at >= sizeof word; at += sizeof word) {
        const uint64_t low_bytes = 0x00FF00FF00FF00FF, low_halves = 0x0000FFFF0000FFFF;
        const uint32_t four_steps = 31 * 31 * 31 * 31;
        memcpy(&word, utf8.data + at, sizeof word);
        if (word & 0x8080808080808080)
            break;
        word = le64toh(word);
        word = (word & low_bytes) * 31 + (word >> 8 & low_bytes);
        word = (word & low_halves) * 31 * 31 + (word >> 16 & low_halves);
        hash = (hash * four_steps + (uint32_t)word) * four_steps + (uint32_t)(word >> 32);
    }
    while (at < utf8.size) {
        uint32_t unit = (unsigned char)utf8.data[at];
        if (unit < 0x80)
            at++;
        else
            unit = rj_str_next_char(utf8, &at);
        if (unit >= 0x10000) {
            hash = 31 * hash + 0xD800 + ((unit - 0x10000) >> 10);
            unit = 0xDC00 + (unit & 0x3FF);
        }
        hash = 31 * hash + unit;
    }
    return (int32_t)hash;
}
