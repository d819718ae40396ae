#include "hil/protocol/link.h"

#include "hil/app_kind.h"
#include "hil/protocol/frame.h"

#define HEARTBEAT_MS 250u
#define BAUD_TIMEOUT_MS 2000u
#define ECHO_BYTES 256u

const char *hil_result_name(hil_result result) {
    static const char *const names[] = {
        [HIL_OK] = "none",
        [HIL_UNKNOWN_COMMAND] = "unknown-command",
        [HIL_BAD_ARGUMENT] = "bad-argument",
        [HIL_BUSY] = "busy",
        [HIL_GUARDED] = "guarded",
        [HIL_NO_DATASET] = "no-corpus",
        [HIL_NO_MODEL] = "no-model",
        [HIL_NO_JOB] = "no-job",
        [HIL_NO_PROBE] = "no-probe",
        [HIL_BAD_DATASET] = "bad-corpus",
        [HIL_NO_MEMORY] = "no-memory",
        [HIL_NO_FLASH] = "no-flash",
        [HIL_FLASH] = "flash",
        [HIL_CORRUPT] = "corrupt",
        [HIL_NOT_FINITE] = "not-finite",
        [HIL_CRASH_LOOP] = "crash-loop",
        [HIL_NO_CHECKPOINT] = "no-checkpoint",
        [HIL_TOO_LONG] = "too-long",
        [HIL_WRONG_SIZE] = "wrong-size",
        [HIL_BAD_LABEL] = "bad-label",
        [HIL_BAD_ID] = "bad-id",
        [HIL_NO_EXAMPLES] = "no-examples",
    };
    return names[result];
}

void hil_link_open(hil_t *h, void (*handler)(hil_t *h, hil_request *r)) {
    h->link.handler = handler;
    h->link.baud = HIL_BAUD;
    h->link.quiet_since_ms = h->platform.uptime_ms();
}

static void send_line(hil_t *h, hil_frame_line line) {
    h->platform.serial_write(line.text, line.length);
    h->link.quiet_since_ms = h->platform.uptime_ms();
}

static bool is_last(const hil_link *link, const hil_request *r) {
    return r->id != 0 && r->id == link->last.id && r->crc == link->last.crc;
}

void hil_link_event(hil_t *h, const char *name) {
    hil_frame_drop_overflow(h);
    send_line(h, hil_frame_close(h, '!', ++h->link.events, name));
}

void hil_link_reply(hil_t *h, const hil_request *r, hil_result result) {
    if (r->kind != HIL_AWAITED) h->link.paused = false;
    if (r->kind == HIL_QUIET) {
        h->frame.fields_length = 0;
        return;
    }
    if (hil_frame_drop_overflow(h)) result = HIL_TOO_LONG;
    if (result != HIL_OK) hil_put_word(h, "code", hil_result_name(result));
    if (result == HIL_BAD_ARGUMENT && r->bad_key) hil_put_echoed_key(h, "key", r->bad_key);
    hil_frame_drop_overflow(h);
    hil_frame_line line = hil_frame_close(h, '<', r->id, result == HIL_OK ? "ok" : "err");
    if (is_last(&h->link, r)) {
        __builtin_memcpy(h->link.last.reply, line.text, line.length);
        h->link.last.reply_length = line.length;
    }
    send_line(h, line);
}

static void receive(hil_t *h, hil_request *r) {
    hil_link *link = &h->link;
    link->heard = true;
    link->heard_ms = h->platform.uptime_ms();
    if (is_last(link, r)) {
        if (link->last.reply_length)
            send_line(h, (hil_frame_line){link->last.reply, link->last.reply_length});
        else
            hil_link_event(h, "beat");
        return;
    }
    /* A typed command is not remembered, or it could make a host's repeated request run twice. */
    if (r->id != 0) {
        link->last.id = r->id;
        link->last.crc = r->crc;
        link->last.reply_length = 0;
    }
    link->paused = r->kind != HIL_AWAITED;
    link->handler(h, r);
}

static void set_baud(hil_t *h, uint32_t baud) {
    if (baud != h->link.baud) h->platform.serial_set_baud(h->link.baud = baud);
}

hil_result hil_answer_baud(hil_t *h, hil_request *r) {
    uint32_t most = h->platform.serial_max_baud ? h->platform.serial_max_baud() : 0;
    if (!most) return HIL_UNKNOWN_COMMAND;
    uint8_t echo[ECHO_BYTES];
    uint32_t baud = hil_arg_needed_uint(r, "rate", HIL_BAUD, most), length = 0;
    if (hil_arg_present(r, "data")) length = hil_arg_base64(r, "data", echo, sizeof echo);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_put_base64(h, "data", echo, length);
    hil_link_reply(h, r, HIL_OK);
    r->kind = HIL_QUIET; /* The reply had to leave at the old rate, so there is no other. */
    set_baud(h, baud);
    return HIL_OK;
}

/* Reads at most one receive buffer of input, so that a flood cannot starve the training. */
static void serve(hil_t *h, uint32_t wait_ms) {
    hil_link *link = &h->link;
    bool more = true;
    for (uint32_t total = 0; !link->paused; wait_ms = 0) {
        if (link->input_at < link->input_end) {
            if (hil_request_scan(link)) receive(h, &link->scanner.found);
        } else if (more && total < HIL_RX_BYTES) {
            link->input_at = 0;
            link->input_end =
                (uint32_t)h->platform.serial_read(link->input, HIL_READ_BYTES, wait_ms);
            total += link->input_end;
            more = link->input_end == HIL_READ_BYTES;
        } else {
            if (link->baud != HIL_BAUD &&
                h->platform.uptime_ms() - link->heard_ms >= BAUD_TIMEOUT_MS)
                set_baud(h, HIL_BAUD);
            return;
        }
    }
}

void hil_link_listen(hil_t *h, uint32_t wait_ms) {
    h->platform.feed_watchdog();
    serve(h, wait_ms);
    h->link.quiet_since_ms = h->platform.uptime_ms();
}

void hil_yield(hil_t *h) {
    h->platform.feed_watchdog();
    if (h->kind->yield) h->kind->yield(h);
    if (h->attachment) h->attachment->yield(h);
    uint32_t now_ms = h->platform.uptime_ms();
    /* A small model yields far more often than once a millisecond. */
    if (!h->link.handler || now_ms == h->link.polled_ms) return;
    h->link.polled_ms = now_ms;
    uint64_t started_us = h->platform.clock_us();
    if (now_ms - h->link.quiet_since_ms >= HEARTBEAT_MS) hil_link_event(h, "beat");
    h->yielding = true;
    serve(h, 0);
    h->yielding = false;
    h->link.served_us += h->platform.clock_us() - started_us;
}

uint64_t hil_work_clock_us(const hil_t *h) { return h->platform.clock_us() - h->link.served_us; }
