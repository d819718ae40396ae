/* Finds requests in the bytes that arrive, and reads their arguments. */
#ifndef REQUEST_H
#define REQUEST_H

#include <stdbool.h>
#include <stdint.h>

#define FRAME_BYTES 1024u /* with the line end */

typedef struct {
    uint32_t id; /* 0 for a typed command */
    uint32_t crc;
    uint32_t verb_at, end;  /* the verb and its arguments lie between these in `text` */
    uint32_t taken;         /* a bit for each argument that has been read */
    const char *bad_key;    /* the first that was missing or wrong */
    char text[FRAME_BYTES]; /* words, each ended by one NUL or more */
} request;

/* Starts zeroed. */
typedef struct {
    enum { SCAN_TYPED, SCAN_FRAME, SCAN_JUNK } state;
    uint32_t length;
    request found;
} request_scanner;

/* True when this byte completes scanner->found, which then holds until the next call. */
bool request_scan(request_scanner *scanner, uint8_t byte);

static inline const char *request_verb(const request *r) { return r->text + r->verb_at; }

/* ---- Arguments. Read them all, then ask args_sound() before acting on any. ---- */

/* Marks `key` as bad unless `holds`, which it returns. */
bool arg_check(request *r, const char *key, bool holds);

/* True when `key` is there. Otherwise it is marked as bad. */
bool arg_require(request *r, const char *key);

/* Each of these gives `otherwise` when the key is absent or bad. */
uint32_t arg_uint(request *r, const char *key, uint32_t min, uint32_t max, uint32_t otherwise);
float arg_real(request *r, const char *key, float otherwise); /* finite, and not negative */
bool arg_flag(request *r, const char *key);

/* These are required. */
uint32_t arg_needed_uint(request *r, const char *key, uint32_t min, uint32_t max);
void arg_hex(request *r, const char *key, uint8_t *bytes, uint32_t length);
uint32_t arg_base64(request *r, const char *key, uint8_t *bytes, uint32_t capacity); /* not empty */

/* The value's index in `words`, which ends with NULL; 0 when it is absent or bad. */
uint32_t arg_word(request *r, const char *key, const char *const *words);

/* False, with bad_key set, when a key was bad, repeated, or one that nothing read. */
bool args_sound(request *r);

#endif
