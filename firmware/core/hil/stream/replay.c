#include "hil/stream/replay.h"

#include "hil/protocol/link.h"
#include "hil/scalar.h"
#include "hil/stream/uplink.h"

#define FEED_BYTES 672u
#define TIME_BYTES 4u
#define STEP_ENTRY_BYTES (2u + TIME_BYTES + sizeof(float) + 2u + HIL_RECORD_BYTES)
#define UPLINK_ENTRY_BYTES (2u + TIME_BYTES + HIL_UPLINK_BYTES)
#define MAX_BYTES_PER_BLOCK                                                                        \
    (HIL_BLOCK_RECORDS * (STEP_ENTRY_BYTES + UPLINK_ENTRY_BYTES) + UPLINK_ENTRY_BYTES)

_Static_assert(MAX_BYTES_PER_BLOCK <= HIL_TRANSCRIPT_BYTES,
               "an empty transcript must hold a block");

typedef enum { INT16, FLOAT32 } sample_type;

/* The arguments of one `feed`. */
typedef struct {
    sample_type type;
    float unit;
    uint64_t time_ms;
    uint32_t frames, frame_bytes;
    uint8_t bytes[FEED_BYTES];
    float values[FEED_BYTES / sizeof(int16_t)];
} piece;

static void transcribe(hil_stream *s, char kind, const void *content, uint32_t length) {
    hil_replay *replay = &s->replay;
    if (replay->length + 2 + length > sizeof replay->transcript) {
        s->failure = HIL_TOO_LONG;
        return;
    }
    replay->transcript[replay->length++] = (uint8_t)kind;
    replay->transcript[replay->length++] = (uint8_t)length;
    __builtin_memcpy(replay->transcript + replay->length, content, length);
    replay->length += length;
}

static uint32_t time_s(const hil_stream *s) { return hil_saturated(s->time_ms / 1000); }

static void transmit(hil_stream *s, hil_uplink uplink) {
    struct {
        uint32_t time_s;
        uint8_t bytes[HIL_UPLINK_BYTES];
    } entry = {.time_s = time_s(s)};
    __builtin_memcpy(entry.bytes, uplink.bytes, uplink.length);
    transcribe(s, 'U', &entry, TIME_BYTES + uplink.length);
}

void hil_replay_step(hil_stream *s, float score, const void *record, uint32_t length) {
    struct {
        uint32_t time_s;
        float score;
    } entry = {time_s(s), score};
    transcribe(s, 'S', &entry, sizeof entry);
    if (length) transcribe(s, 'R', record, length);
}

void hil_replay_alarm(hil_stream *s, const uint8_t *message, uint32_t length) {
    transmit(s, hil_uplink_alarm(message, length, ++s->replay.alarms, 0));
}

hil_result hil_answer_replay(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    s->replay = (hil_replay){0};
    if (!hil_arg_check(r, "channels", hil_feed_begin(s))) return HIL_BAD_ARGUMENT;
    h->model.written = true; /* The seed alone no longer reproduces this model. */
    hil_put_uint(h, "channels", s->plan.channels);
    hil_put_real(h, "rate_hz", s->plan.rate_hz);
    hil_put_uint(h, "period_s", s->plan.period_s);
    hil_put_uint(h, "sleeps", s->config.learner->rest == hil_stream_sleep);
    return HIL_OK;
}

static bool is_timed(const hil_stream *s) { return s->plan.rate_hz == 0; }

static float value_at(const piece *p, const uint8_t *values, uint32_t index) {
    int16_t count;
    float real;
    if (p->type == FLOAT32) {
        __builtin_memcpy(&real, values + index * sizeof real, sizeof real);
        return real * p->unit;
    }
    __builtin_memcpy(&count, values + index * sizeof count, sizeof count);
    return (float)count * p->unit;
}

/* Fills in the piece's values, from this frame on. */
static void convert(const hil_stream *s, piece *p, uint32_t frame) {
    uint32_t channels = s->plan.channels;
    const uint8_t *first_values = p->bytes + (is_timed(s) ? TIME_BYTES : 0);
    for (; frame < p->frames; frame++)
        for (uint32_t i = 0; i < channels; i++)
            p->values[frame * channels + i] = value_at(p, first_values + frame * p->frame_bytes, i);
}

/* Feeds the block that starts at this frame. The step's clock must be running. */
static hil_result feed_from(hil_stream *s, const piece *p, uint32_t *frame) {
    hil_block block = {.values = p->values + *frame * s->plan.channels, .frames = 1};
    if (is_timed(s)) {
        uint32_t seconds;
        __builtin_memcpy(&seconds, p->bytes + *frame * p->frame_bytes, TIME_BYTES);
        block.time_ms = (uint64_t)seconds * 1000;
    } else {
        block.frames = hil_min(p->frames - *frame, HIL_BLOCK_FRAMES);
        block.time_ms = p->time_ms + (uint32_t)((float)*frame * 1000 / s->plan.rate_hz);
    }
    *frame += block.frames;
    if (hil_feed_untimed(s, block) == HIL_OK && time_s(s) >= s->replay.heartbeat_due_s) {
        s->replay.heartbeat_due_s = hil_next_multiple_s(time_s(s), s->plan.heartbeat_s);
        transmit(s, hil_uplink_heartbeat(s, s->replay.alarms, 0));
    }
    return s->failure;
}

static bool has_room_for_a_block(const hil_replay *replay) {
    return replay->length + MAX_BYTES_PER_BLOCK <= HIL_TRANSCRIPT_BYTES;
}

/* Takes the request's frames from the replay's position on, so that none is taken twice or out of
 * order. A piece that does not hold the frame at that position is ignored. */
static hil_result take_frames(hil_t *h, hil_request *r) {
    static const char *const types[] = {[INT16] = "int16", [FLOAT32] = "float32", NULL};
    hil_stream *s = hil_stream_of(h);
    piece p;
    p.type = hil_arg_word(r, "type", types);
    p.unit = hil_arg_real(r, "unit", 1);
    p.time_ms = (uint64_t)hil_arg_uint(r, "s", 0, UINT32_MAX, 0) * 1000;
    p.time_ms += hil_arg_uint(r, "ms", 0, 999, 0);
    uint32_t flags = hil_arg_uint(r, "flags", 0, HIL_GAP | HIL_TIME_LOST, 0);
    uint32_t at = hil_arg_uint(r, "at", 0, UINT32_MAX, s->replay.position);
    uint32_t length = hil_arg_base64(r, "data", p.bytes, sizeof p.bytes);
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    if (!h->model.streaming) return HIL_NO_MODEL;
    p.frame_bytes = (is_timed(s) ? TIME_BYTES : 0) + s->plan.channels * (p.type == INT16 ? 2 : 4);
    p.frames = length / p.frame_bytes;
    if (!hil_arg_check(r, "data", length % p.frame_bytes == 0)) return HIL_BAD_ARGUMENT;

    uint32_t frame = s->replay.position - at;
    if (frame >= p.frames || !has_room_for_a_block(&s->replay)) return HIL_OK;
    if (frame == 0) s->flags |= flags;
    uint64_t started_us = hil_work_clock_us(h);
    convert(s, &p, frame);
    hil_feed_start_clock(s);
    while (result == HIL_OK && frame < p.frames && has_room_for_a_block(&s->replay))
        result = feed_from(s, &p, &frame);
    hil_feed_stop_clock(s);
    s->replay.position = at + frame;
    s->replay.work_us += hil_work_clock_us(h) - started_us;
    return result;
}

/* Replies with what has happened since the last reply, and forgets it. */
static hil_result report(hil_t *h, const char *count_key, uint32_t count) {
    hil_replay *replay = &hil_stream_of(h)->replay;
    hil_result result = replay->failure;
    if (result == HIL_OK) {
        hil_put_uint(h, "us", replay->work_us);
        hil_put_uint(h, count_key, count);
        hil_put_base64(h, "data", replay->transcript, replay->length);
    }
    replay->failure = HIL_OK;
    replay->work_us = 0;
    replay->length = 0;
    return result;
}

hil_result hil_answer_feed(hil_t *h, hil_request *r) {
    hil_replay *replay = &hil_stream_of(h)->replay;
    uint32_t before = replay->position;
    if (replay->failure == HIL_OK) replay->failure = take_frames(h, r);
    return r->kind == HIL_QUIET ? HIL_OK : report(h, "taken", replay->position - before);
}

hil_result hil_answer_fed(hil_t *h, hil_request *r) {
    hil_result result = hil_args_valid_with_model(h, r);
    return result == HIL_OK ? report(h, "at", hil_stream_of(h)->replay.position) : result;
}
