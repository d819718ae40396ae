#include "hil/sensor_reader.h"

#include "hil/protocol/link.h"
#include "hil/scalar.h"
#include "hil/teach/signature.h"

#define PIECE_BYTES 672u
#define RETRY_MS 1000u

static hil_sensor_reader *reader_of(const hil_t *h) { return (hil_sensor_reader *)h->attachment; }

static int16_t *frame_at(const hil_sensor_reader *s, uint32_t frame) {
    return s->buffer + frame * s->plan.channels;
}

static uint32_t frame_bytes(const hil_sensor_reader *s) {
    return s->plan.channels * sizeof *s->buffer;
}

/* Moves the unread frames to the start of the buffer, and returns how many more fit behind them. */
static uint32_t make_room(hil_sensor_reader *s) {
    if (s->first == s->end && s->gap_after) s->gap_before = true, s->gap_after = false;
    if (s->first)
        __builtin_memmove(s->buffer, frame_at(s, s->first), (s->end - s->first) * frame_bytes(s));
    s->end -= s->first;
    s->first = 0;
    return s->gap_after ? 0 : s->capacity - s->end;
}

/* With no room, the sensor is left to overflow, which it reports at the next read. */
static void take_frames(hil_t *h) {
    hil_sensor_reader *s = reader_of(h);
    const hil_sensor *sensor = s->plan.sensor;
    uint64_t now_ms = s->buses->now_ms();
    if (s->replaying || now_ms < s->due_ms) return;
    if (!s->started) {
        s->started = sensor->start(s->buses, &s->plan);
        s->settling_frames = sensor->settle_frames;
        s->due_ms = s->started ? 0 : now_ms + RETRY_MS;
        s->gaps += !s->started;
        return;
    }
    uint32_t room = make_room(s);
    if (room == 0) return;
    /* The FIFO is read when it is a 32nd full, because nothing can read it during an erase. */
    s->due_ms = now_ms + (uint32_t)((float)sensor->fifo_frames * 1000 / 32 / s->plan.rate_hz);
    bool lost = false;
    int16_t *counts = frame_at(s, s->end);
    int32_t got = sensor->read(s->buses, &s->plan, counts, room, &lost);
    s->started = got >= 0;
    if (lost || got < 0) {
        s->gap_after = true;
        s->gaps++;
        return;
    }
    uint32_t dropped = hil_min((uint32_t)got, s->settling_frames), kept = (uint32_t)got - dropped;
    s->settling_frames -= dropped;
    if (dropped) __builtin_memmove(counts, frame_at(s, s->end + dropped), kept * frame_bytes(s));
    s->end += kept;
}

bool hil_read_sensor(hil_t *h, int16_t *counts, uint32_t frames, bool *gap) {
    hil_sensor_reader *s = reader_of(h);
    if (!s) return false;
    if (s->busy_since_us) s->work_us += hil_work_clock_us(h) - s->busy_since_us;
    take_frames(h);
    if (s->gaps != s->gaps_told) {
        hil_put_uint(h, "gaps", s->gaps_told = s->gaps);
        hil_link_event(h, "lost");
    }
    s->busy_since_us = 0;
    s->wanted_frames = frames;
    if (s->end - s->first < frames) {
        if (s->gap_after) s->first = s->end; /* No more frames can follow these. */
        return false;
    }
    __builtin_memcpy(counts, frame_at(s, s->first), frames * frame_bytes(s));
    s->first += frames;
    s->position += frames;
    *gap = s->gap_before;
    s->gap_before = false;
    s->busy_since_us = hil_work_clock_us(h);
    return true;
}

int32_t hil_take_label(hil_t *h) {
    hil_sensor_reader *s = reader_of(h);
    int32_t label = s ? s->label : HIL_NO_CLASS;
    if (s) s->label = HIL_NO_CLASS;
    return label;
}

void hil_announce(hil_t *h, int32_t class_number) {
    hil_sensor_reader *s = reader_of(h);
    if (s && s->replaying && s->announced_count < HIL_MAX_ANNOUNCEMENTS) {
        s->announced[s->announced_count].position = s->position;
        s->announced[s->announced_count++].class_number = class_number;
    }
    if (class_number == HIL_NO_CLASS)
        hil_put_word(h, "class", "unknown");
    else
        hil_put_int(h, "class", class_number);
    hil_link_event(h, "recognized");
}

static void put_announcements(hil_t *h) {
    hil_sensor_reader *s = reader_of(h);
    hil_put_base64(h, "data", s->announced, s->announced_count * sizeof s->announced[0]);
    s->announced_count = 0;
}

static hil_result label(hil_t *h, hil_request *r) {
    uint32_t class_number = hil_arg_needed_uint(r, "class", 0, UINT32_MAX);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (class_number >= hil_class_count(&h->learner)) return HIL_BAD_LABEL;
    reader_of(h)->label = (int32_t)class_number;
    return HIL_OK;
}

/* `recording=1` starts a recording, which takes the sensor's place until `recording=0`. */
static hil_result sensor(hil_t *h, hil_request *r) {
    hil_sensor_reader *s = reader_of(h);
    bool switches = hil_arg_present(r, "recording"), replaying = hil_arg_flag(r, "recording");
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (switches) {
        s->replaying = replaying;
        s->first = s->end = 0;
        s->gap_after = true;
        s->started = false;
        s->position = s->announced_count = 0;
        s->work_us = 0;
        s->label = HIL_NO_CLASS;
    }
    hil_put_uint(h, "channels", s->plan.channels);
    hil_put_real(h, "rate_hz", s->plan.rate_hz);
    hil_put_real(h, "unit", s->plan.sensor->unit);
    hil_put_uint(h, "unread", s->end - s->first < s->wanted_frames ? 0 : s->end - s->first);
    hil_put_uint(h, "gaps", s->gaps);
    hil_put_uint(h, "us", s->work_us);
    put_announcements(h);
    return HIL_OK;
}

/* Takes as many of a recording's frames as fit. */
static hil_result samples(hil_t *h, hil_request *r) {
    hil_sensor_reader *s = reader_of(h);
    uint8_t bytes[PIECE_BYTES];
    uint32_t length = hil_arg_base64(r, "data", bytes, sizeof bytes);
    hil_arg_check(r, "data", length % frame_bytes(s) == 0);
    hil_arg_check(r, "recording", s->replaying);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    uint32_t frames = hil_min(length / frame_bytes(s), make_room(s));
    __builtin_memcpy(frame_at(s, s->end), bytes, frames * frame_bytes(s));
    s->end += frames;
    hil_put_uint(h, "taken", frames);
    put_announcements(h);
    return HIL_OK;
}

bool hil_open_sensor(hil_t *h, hil_sensor_reader *reader, const hil_buses *buses,
                     hil_stream_plan plan, int16_t *buffer, uint32_t buffer_frames) {
    static const hil_command commands[] = {{"sensor", sensor, HIL_BETWEEN_STEPS},
                                           {"samples", samples, HIL_BETWEEN_STEPS},
                                           {"label", label, HIL_BETWEEN_STEPS},
                                           {0}};
    if (!buses || !plan.sensor || !(plan.rate_hz > 0) || !plan.sensor->suits(&plan)) return false;
    if (buses->stand_in) plan.sensor = buses->stand_in(plan.sensor);
    *reader = (hil_sensor_reader){.attachment = {commands, take_frames},
                                  .buses = buses,
                                  .plan = plan,
                                  .buffer = buffer,
                                  .capacity = buffer_frames,
                                  .gap_before = true,
                                  .label = HIL_NO_CLASS};
    h->attachment = &reader->attachment;
    return true;
}
