#include "hil/digest/crc32.h"
#include "hil/protocol/encoding.h"
#include "hil/protocol/link.h"

#define CRC_TRAILER 9u /* a star and eight hex digits */

static uint32_t next_word(const hil_request *r, uint32_t at) {
    while (at < r->end && !r->text[at]) at++;
    return at;
}

static void split_words(hil_request *r, uint32_t end) {
    for (uint32_t i = 0; i < end; i++) r->text[i] = r->text[i] == ' ' ? '\0' : r->text[i];
    r->text[end] = '\0';
    r->end = end;
    r->taken = 0;
    r->bad_key = NULL;
}

static bool accept_typed(hil_request *r, uint32_t length) {
    split_words(r, length);
    r->kind = HIL_AWAITED;
    r->id = r->crc = 0;
    r->verb_at = next_word(r, 0);
    return r->verb_at < r->end;
}

static bool accept_frame(hil_request *r, uint32_t length) {
    uint32_t body = length - CRC_TRAILER, claimed;
    r->text[length] = '\0';
    r->kind = (hil_request_kind)r->text[1];
    if (r->kind != HIL_AWAITED && r->kind != HIL_PIPELINED && r->kind != HIL_QUIET) return false;
    if (!hil_bytes_from_hex(r->text + body + 1, (uint8_t *)&claimed, 4)) return false;
    r->crc = hil_crc32_extend(0, r->text, body);
    if (r->crc != __builtin_bswap32(claimed)) return false;
    split_words(r, body);
    if (!hil_uint_from_decimal(r->text + 2, &r->id) || r->id == 0) return false;
    uint32_t id_end = 2;
    while (r->text[id_end]) id_end++;
    r->verb_at = next_word(r, id_end);
    return true;
}

/* Every @ starts a new frame, so junk never hides the next frame, and scanning takes linear
 * time. */
static bool scan_byte(hil_scanner *s, uint8_t byte) {
    if (byte == '\n' || byte == '\r') {
        bool found = s->state == HIL_SCAN_TYPED && accept_typed(&s->found, s->length);
        s->state = HIL_SCAN_TYPED;
        s->length = 0;
        return found;
    }
    if (byte == '@') {
        s->state = HIL_SCAN_FRAME;
        s->length = 0;
    }
    if (byte < ' ' || byte > '~' || s->length == HIL_FRAME_BYTES - 1 ||
        (byte == '*' && s->state == HIL_SCAN_TYPED))
        s->state = HIL_SCAN_JUNK;
    if (s->state == HIL_SCAN_JUNK) return false;
    s->found.text[s->length++] = (char)byte;
    if (s->length <= CRC_TRAILER || s->found.text[s->length - CRC_TRAILER] != '*') return false;
    s->state = HIL_SCAN_JUNK;
    return accept_frame(&s->found, s->length);
}

bool hil_request_scan(hil_link *link) {
    while (link->input_at < link->input_end)
        if (scan_byte(&link->scanner, link->input[link->input_at++])) return true;
    return false;
}
