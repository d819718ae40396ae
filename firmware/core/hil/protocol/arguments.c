#include <stddef.h>

#include "hil/command.h"
#include "hil/protocol/encoding.h"
#include "hil/protocol/real.h"
#include "hil/scalar.h"

#define MAX_ARGUMENTS 32u /* `taken` has one bit for each */

static const char *word_after(const hil_request *r, const char *word) {
    const char *end = r->text + r->end;
    while (*word) word++;
    while (word < end && !*word) word++;
    return word < end ? word : NULL;
}

/* Marks the first argument with this key as read, and returns its value, or NULL. */
static const char *take(hil_request *r, const char *key) {
    const char *word = hil_request_verb(r);
    for (uint32_t index = 0; index < MAX_ARGUMENTS && (word = word_after(r, word)); index++) {
        uint32_t same = 0;
        while (key[same] && key[same] == word[same]) same++;
        if (key[same] || word[same] != '=') continue;
        r->taken |= 1u << index;
        return word + same + 1;
    }
    return NULL;
}

bool hil_arg_check(hil_request *r, const char *key, bool holds) {
    if (!holds && !r->bad_key) r->bad_key = key;
    return holds;
}

bool hil_arg_present(hil_request *r, const char *key) { return take(r, key) != NULL; }

bool hil_arg_require(hil_request *r, const char *key) {
    return hil_arg_check(r, key, hil_arg_present(r, key));
}

static int64_t take_integer(hil_request *r, const char *key, bool is_signed, int64_t min,
                            int64_t max, int64_t otherwise) {
    const char *text = take(r, key);
    if (!text) return otherwise;
    uint32_t magnitude;
    bool negative = is_signed && *text == '-';
    if (!hil_arg_check(r, key, hil_uint_from_decimal(text + negative, &magnitude)))
        return otherwise;
    int64_t value = magnitude;
    if (negative) value = -value;
    return hil_arg_check(r, key, value >= min && value <= max) ? value : otherwise;
}

uint32_t hil_arg_uint(hil_request *r, const char *key, uint32_t min, uint32_t max,
                      uint32_t otherwise) {
    return (uint32_t)take_integer(r, key, false, min, max, otherwise);
}

int32_t hil_arg_int(hil_request *r, const char *key, int32_t min, int32_t max, int32_t otherwise) {
    return (int32_t)take_integer(r, key, true, min, max, otherwise);
}

float hil_arg_real(hil_request *r, const char *key, float otherwise) {
    const char *text = take(r, key);
    float value = 0;
    return text && hil_arg_check(r, key, hil_real_parse(text, &value)) ? value : otherwise;
}

float hil_arg_signed_real(hil_request *r, const char *key, float otherwise) {
    const char *text = take(r, key);
    float magnitude = 0;
    if (!text) return otherwise;
    bool negative = *text == '-';
    if (!hil_arg_check(r, key, hil_real_parse(text + negative, &magnitude))) return otherwise;
    return negative ? 0 - magnitude : magnitude; /* This makes -0 the same setting as 0. */
}

bool hil_arg_flag(hil_request *r, const char *key) { return hil_arg_uint(r, key, 0, 1, 0); }

uint32_t hil_arg_needed_uint(hil_request *r, const char *key, uint32_t min, uint32_t max) {
    hil_arg_require(r, key);
    return hil_arg_uint(r, key, min, max, min);
}

void hil_arg_hex(hil_request *r, const char *key, uint8_t *bytes, uint32_t length) {
    const char *text = take(r, key);
    hil_arg_check(r, key, text && hil_bytes_from_hex(text, bytes, length));
}

uint32_t hil_arg_base64(hil_request *r, const char *key, uint8_t *bytes, uint32_t capacity) {
    const char *text = take(r, key);
    uint32_t length = 0;
    bool valid = text && hil_bytes_from_base64(text, bytes, capacity, &length) && length > 0;
    return hil_arg_check(r, key, valid) ? length : 0;
}

uint32_t hil_arg_word(hil_request *r, const char *key, const char *const *words) {
    const char *text = take(r, key);
    for (uint32_t i = 0; text && words[i]; i++)
        if (hil_same_text(text, words[i])) return i;
    hil_arg_check(r, key, !text);
    return 0;
}

bool hil_args_valid(hil_request *r) {
    const char *word = hil_request_verb(r);
    for (uint32_t index = 0; !r->bad_key && (word = word_after(r, word)); index++)
        hil_arg_check(r, word, index < MAX_ARGUMENTS && (r->taken >> index & 1));
    return !r->bad_key;
}

hil_result hil_args_valid_with_model(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    return hil_current_job(h) ? HIL_OK : HIL_NO_MODEL;
}
