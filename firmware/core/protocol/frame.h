/* Builds the next outgoing frame. There is one buffer: put the fields and send them, with no
 * link_pause() between, since a pause may send frames of its own. */
#ifndef FRAME_H
#define FRAME_H

#include <stdint.h>

void put_uint(const char *key, uint64_t value);
void put_real(const char *key, float value);
void put_word(const char *key, const char *word);
void put_hex(const char *key, const void *bytes, uint32_t length);
void put_hex32(const char *key, uint32_t value);
void put_base64(const char *key, const void *bytes, uint32_t length);

/* Repeats the start of a key that the host sent, with ? for whatever could break the frame. */
void put_foreign_key(const char *key, const char *foreign);

typedef struct {
    const char *text;
    uint32_t length;
} frame_line;

/* Wraps the fields as "@<marker><number> <name> boot=<boot_id> <fields>*<crc>\n". The line holds
 * until the next put, which starts a new frame. */
frame_line frame_close(char marker, uint32_t number, const char *name, uint32_t boot_id);

#endif
