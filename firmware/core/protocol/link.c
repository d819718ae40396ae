#include "protocol/link.h"

#include "port.h"
#include "protocol/frame.h"

#define BEAT_MS 250u
#define READ_BYTES 128u

static struct {
    link_handler handler;
    request_scanner scanner;
    uint32_t boot_id, events;
    uint32_t quiet_since_ms, polled_ms;
    uint64_t served_us;
    struct {
        uint32_t id, crc;
        uint32_t reply_length; /* 0 while it is at work */
        char reply[FRAME_BYTES];
    } last;
} channel;

void link_boot(void) { __builtin_memset(&channel, 0, sizeof channel); }

void link_open(uint32_t boot_id, link_handler handler) {
    channel.boot_id = boot_id;
    channel.handler = handler;
    channel.quiet_since_ms = port_uptime_ms();
}

static void send_line(frame_line line) {
    port_serial_write(line.text, line.length);
    channel.quiet_since_ms = port_uptime_ms();
}

static bool is_last(const request *r) {
    return r->id != 0 && r->id == channel.last.id && r->crc == channel.last.crc;
}

void link_event(const char *name) {
    send_line(frame_close('!', ++channel.events, name, channel.boot_id));
}

void link_reply(const request *r, outcome result) {
    if (result != OUTCOME_OK) put_word("code", outcome_name(result));
    if (result == OUTCOME_BAD_ARGUMENT) put_foreign_key("key", r->bad_key);
    frame_line line = frame_close('<', r->id, result == OUTCOME_OK ? "ok" : "err", channel.boot_id);
    if (is_last(r)) {
        __builtin_memcpy(channel.last.reply, line.text, line.length);
        channel.last.reply_length = line.length;
    }
    send_line(line);
}

static void receive(request *r) {
    if (is_last(r)) {
        if (channel.last.reply_length)
            send_line((frame_line){channel.last.reply, channel.last.reply_length});
        else
            link_event("beat");
        return;
    }
    /* Someone typing beside a client must not make its repeated request run twice. */
    if (r->id != 0) {
        channel.last.id = r->id;
        channel.last.crc = r->crc;
        channel.last.reply_length = 0;
    }
    channel.handler(r);
}

/* Takes no more than the port can hold, so that a flood cannot starve the work. */
static void serve(uint32_t wait_ms) {
    uint8_t bytes[READ_BYTES];
    for (uint32_t total = 0; total < PORT_RX_BYTES; total += READ_BYTES) {
        size_t count = port_serial_read(bytes, sizeof bytes, total ? 0 : wait_ms);
        for (size_t i = 0; i < count; i++)
            if (request_scan(&channel.scanner, bytes[i])) receive(&channel.scanner.found);
        if (count < sizeof bytes) return;
    }
}

void link_listen(uint32_t wait_ms) {
    port_breathe();
    serve(wait_ms);
    channel.quiet_since_ms = port_uptime_ms();
}

void link_pause(void) {
    port_breathe();
    uint32_t now_ms = port_uptime_ms();
    /* A small model pauses far more often than once a millisecond. */
    if (!channel.handler || now_ms == channel.polled_ms) return;
    channel.polled_ms = now_ms;
    uint64_t started_us = port_clock_us();
    if (now_ms - channel.quiet_since_ms >= BEAT_MS) link_event("beat");
    serve(0);
    channel.served_us += port_clock_us() - started_us;
}

uint64_t link_work_clock_us(void) { return port_clock_us() - channel.served_us; }
