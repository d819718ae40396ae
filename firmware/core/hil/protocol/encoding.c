#include "hil/protocol/encoding.h"

#include "hil/scalar.h"

bool hil_uint_from_decimal(const char *text, uint32_t *value) {
    uint32_t total = 0;
    do {
        uint32_t digit = (uint32_t)(*text - '0');
        if (digit > 9 || total > (UINT32_MAX - digit) / 10) return false;
        total = total * 10 + digit;
    } while (*++text);
    *value = total;
    return true;
}

static int hex_value(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool hil_bytes_from_hex(const char *text, uint8_t *bytes, uint32_t length) {
    for (uint32_t i = 0; i < length; i++, text += 2) {
        if (hex_value(text[0]) < 0 || hex_value(text[1]) < 0) return false;
        bytes[i] = (uint8_t)(hex_value(text[0]) << 4 | hex_value(text[1]));
    }
    return !*text;
}

/* Returns -1 for a byte that is no digit of Base64. */
static int base64_value(char c) {
    static const int8_t values['z' - '+' + 1] = {
        62, -1, -1, -1, 63, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, -1, -1, -1, -1, -1,
        -1, -1, 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17,
        18, 19, 20, 21, 22, 23, 24, 25, -1, -1, -1, -1, -1, -1, 26, 27, 28, 29, 30, 31,
        32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51};
    unsigned index = (unsigned)(c - '+');
    return index < sizeof values ? values[index] : -1;
}

bool hil_bytes_from_base64(const char *text, uint8_t *bytes, uint32_t capacity, uint32_t *length) {
    uint32_t bits = 0, held = 0;
    *length = 0;
    for (int value; (value = base64_value(*text)) >= 0; text++) {
        bits = bits << 6 | (uint32_t)value;
        held += 6;
        if (held < 8) continue;
        if (*length == capacity) return false;
        held -= 8;
        bytes[(*length)++] = (uint8_t)(bits >> held);
    }
    return held < 6 && hil_same_text(text, held == 4 ? "==" : held == 2 ? "=" : "");
}

void hil_bytes_to_base64(const uint8_t *bytes, uint32_t length, char *text) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (uint32_t at = 0; at < length; at += 3) {
        uint32_t count = hil_min(3, length - at), bits = 0;
        for (uint32_t i = 0; i < count; i++) bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (uint32_t i = 0; i < 4; i++)
            *text++ = i <= count ? alphabet[bits >> (18 - 6 * i) & 63] : '=';
    }
}
