#include <stddef.h>

#include "protocol/encoding.h"
#include "protocol/real.h"
#include "protocol/request.h"
#include "scalar.h"

#define MOST_ARGUMENTS 32u /* the bits of `taken` */

static const char *word_after(const request *r, const char *word) {
    const char *end = r->text + r->end;
    while (*word) word++;
    while (word < end && !*word) word++;
    return word < end ? word : NULL;
}

/* The value of the first argument with this key, or NULL. */
static const char *take(request *r, const char *key) {
    const char *word = request_verb(r);
    for (uint32_t index = 0; index < MOST_ARGUMENTS && (word = word_after(r, word)); index++) {
        uint32_t same = 0;
        while (key[same] && key[same] == word[same]) same++;
        if (key[same] || word[same] != '=') continue;
        r->taken |= 1u << index;
        return word + same + 1;
    }
    return NULL;
}

bool arg_check(request *r, const char *key, bool holds) {
    if (!holds && !r->bad_key) r->bad_key = key;
    return holds;
}

bool arg_require(request *r, const char *key) { return arg_check(r, key, take(r, key) != NULL); }

uint32_t arg_uint(request *r, const char *key, uint32_t min, uint32_t max, uint32_t otherwise) {
    const char *text = take(r, key);
    uint32_t value = 0;
    if (!text) return otherwise;
    bool sound = uint_from_decimal(text, &value) && value >= min && value <= max;
    return arg_check(r, key, sound) ? value : otherwise;
}

float arg_real(request *r, const char *key, float otherwise) {
    const char *text = take(r, key);
    float value = 0;
    return text && arg_check(r, key, real_parse(text, &value)) ? value : otherwise;
}

bool arg_flag(request *r, const char *key) { return arg_uint(r, key, 0, 1, 0); }

uint32_t arg_needed_uint(request *r, const char *key, uint32_t min, uint32_t max) {
    arg_require(r, key);
    return arg_uint(r, key, min, max, min);
}

void arg_hex(request *r, const char *key, uint8_t *bytes, uint32_t length) {
    const char *text = take(r, key);
    arg_check(r, key, text && bytes_from_hex(text, bytes, length));
}

uint32_t arg_base64(request *r, const char *key, uint8_t *bytes, uint32_t capacity) {
    const char *text = take(r, key);
    uint32_t length = 0;
    bool sound = text && bytes_from_base64(text, bytes, capacity, &length) && length > 0;
    return arg_check(r, key, sound) ? length : 0;
}

uint32_t arg_word(request *r, const char *key, const char *const *words) {
    const char *text = take(r, key);
    for (uint32_t i = 0; text && words[i]; i++)
        if (same_text(text, words[i])) return i;
    arg_check(r, key, !text);
    return 0;
}

bool args_sound(request *r) {
    const char *word = request_verb(r);
    for (uint32_t index = 0; !r->bad_key && (word = word_after(r, word)); index++)
        arg_check(r, word, index < MOST_ARGUMENTS && (r->taken >> index & 1));
    return !r->bad_key;
}
