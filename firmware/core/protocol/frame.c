#include "protocol/frame.h"

#include "digest/crc32.h"
#include "protocol/encoding.h"
#include "protocol/real.h"
#include "protocol/request.h"

#define HEAD_BYTES 40u /* "@!4294967295 saved boot=01234567" is the longest */
#define TAIL_BYTES 10u /* "*01234567\n" */
#define FOREIGN_KEY_BYTES 32u

typedef struct {
    char *text;
    uint32_t length, capacity;
} writer;

/* The fields are written first, after room for the head, which is known last. */
static char line[FRAME_BYTES];
static writer fields = {line + HEAD_BYTES, 0, FRAME_BYTES - HEAD_BYTES - TAIL_BYTES};

static void add_char(writer *w, char c) {
    if (w->length < w->capacity) w->text[w->length++] = c;
}

static void add_text(writer *w, const char *text) {
    while (*text) add_char(w, *text++);
}

static void add_decimal(writer *w, uint64_t value) {
    char reversed[20];
    unsigned count = 0;
    do reversed[count++] = (char)('0' + value % 10);
    while (value /= 10);
    while (count) add_char(w, reversed[--count]);
}

static void add_hex(writer *w, uint32_t value, unsigned digits) {
    while (digits--) add_char(w, "0123456789abcdef"[value >> 4 * digits & 15]);
}

static void add_key(const char *key) {
    add_char(&fields, ' ');
    add_text(&fields, key);
    add_char(&fields, '=');
}

void put_uint(const char *key, uint64_t value) {
    add_key(key);
    add_decimal(&fields, value);
}

void put_word(const char *key, const char *word) {
    add_key(key);
    add_text(&fields, word);
}

void put_real(const char *key, float value) {
    char text[REAL_TEXT_BYTES];
    real_format(value, text);
    put_word(key, text);
}

void put_hex(const char *key, const void *bytes, uint32_t length) {
    add_key(key);
    for (uint32_t i = 0; i < length; i++) add_hex(&fields, ((const uint8_t *)bytes)[i], 2);
}

void put_hex32(const char *key, uint32_t value) {
    add_key(key);
    add_hex(&fields, value, 8);
}

void put_base64(const char *key, const void *bytes, uint32_t length) {
    add_key(key);
    if (BASE64_LENGTH(length) > fields.capacity - fields.length) return;
    bytes_to_base64(bytes, length, fields.text + fields.length);
    fields.length += BASE64_LENGTH(length);
}

void put_foreign_key(const char *key, const char *foreign) {
    add_key(key);
    for (uint32_t i = 0; i < FOREIGN_KEY_BYTES && foreign[i] && (i == 0 || foreign[i] != '=');
         i++) {
        char c = foreign[i], lower = (char)(c | 0x20);
        bool plain =
            (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
        add_char(&fields, plain ? c : '?');
    }
}

frame_line frame_close(char marker, uint32_t number, const char *name, uint32_t boot_id) {
    char head_text[HEAD_BYTES];
    writer head = {head_text, 0, HEAD_BYTES};
    add_char(&head, '@');
    add_char(&head, marker);
    add_decimal(&head, number);
    add_char(&head, ' ');
    add_text(&head, name);
    add_text(&head, " boot=");
    add_hex(&head, boot_id, 8);

    uint32_t body = head.length + fields.length;
    writer whole = {fields.text - head.length, body, body + TAIL_BYTES};
    __builtin_memcpy(whole.text, head.text, head.length);
    add_char(&whole, '*');
    add_hex(&whole, crc32_extend(0, whole.text, body), 8);
    add_char(&whole, '\n');
    fields.length = 0;
    return (frame_line){whole.text, whole.length};
}
