#include "hil/stream/sampler.h"

#include "hil/run/memory.h"
#include "hil/store/slot.h"
#include "hil/stream/journal.h"
#include "hil/stream/live.h"
#include "hil/stream/uplink.h"

#define LONGEST_GAP_MS 250u /* between reads, however deep the FIFO */
#define RETRY_MS 1000u
#define SILENCE_TIMEOUT_MS 1000u /* a sensor that is silent for this long has been reset */
#define TEST_MS 3000u
#define LEAST_FRAMES_TO_JUDGE 32u /* to tell whether a signal is constant */
/* A W25Q128 typically writes 183 bytes a millisecond, and some of the time goes to reading the
 * sensor. If a checkpoint is slower than this, the sensor's FIFO takes up the rest. */
#define WRITE_BYTES_PER_MS 110u

static bool has_rate(const hil_stream *s) { return s->plan.rate_hz > 0; }
static uint64_t now_ms(const hil_stream *s) { return hil_local_ms(s); }

/* The FIFO is read when it is an eighth full, because nothing can read it during a flash erase. */
static uint32_t read_gap_ms(const hil_stream *s) {
    return hil_min((uint32_t)((float)s->plan.sensor->fifo_frames * 125 / s->plan.rate_hz),
                   LONGEST_GAP_MS);
}

bool hil_sampler_can_serve(const hil_stream_plan *plan) {
    return plan->sensor && (plan->rate_hz > 0 || plan->period_s > 0) && plan->sensor->suits(plan);
}

hil_result hil_sampler_begin(hil_stream *s) {
    hil_t *h = &s->hil;
    hil_sampler *sampler = &s->live.sampler;
    hil_sampler_end(s);
    uint32_t checkpoint_ms = (uint32_t)hil_slot_bytes(&h->model.plan) / WRITE_BYTES_PER_MS;
    uint32_t checkpoint_frames = (uint32_t)((float)checkpoint_ms * s->plan.rate_hz / 1000);
    uint32_t least_frames = has_rate(s) ? s->plan.sensor->fifo_frames : 1;
    sampler->capacity = checkpoint_frames > least_frames ? checkpoint_frames : least_frames;
    /* This keeps a wake from sleep, or a crash, from taking one reading twice. */
    if (!has_rate(s) && h->store.saved.sequence > 0) {
        sampler->due_ms = (uint64_t)hil_next_multiple_s(hil_saved_s(s), s->plan.period_s) * 1000;
        sampler->untried = true;
    }
    uint32_t needed[HIL_HEAPS] = {[HIL_INTERNAL] = sampler->capacity * s->plan.channels *
                                                   sizeof *sampler->counts};
    sampler->counts = h->platform.alloc(HIL_INTERNAL, needed[HIL_INTERNAL]);
    if (sampler->counts) return HIL_OK;
    hil_memory_record_failure(h, needed);
    return HIL_NO_MEMORY;
}

void hil_sampler_end(hil_stream *s) {
    s->hil.platform.free(s->live.sampler.counts);
    s->live.sampler = (hil_sampler){0};
}

static void note_loss(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    sampler->settling_frames = s->plan.sensor->settle_frames;
    if (sampler->lost) return;
    sampler->lost = true;
    s->live.journal.gaps++;
    s->live.journal.fault_flags |= HIL_SAMPLES_LOST;
}

static bool varies(const int16_t *counts, uint32_t frames, uint32_t channels) {
    for (uint32_t i = channels; i < frames * channels; i++)
        if (counts[i] != counts[i - channels]) return true;
    return false;
}

static void take_frames(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    uint32_t channels = s->plan.channels;
    int16_t *room = sampler->counts + sampler->frames * channels;
    bool lost = false;
    int32_t got = s->plan.sensor->read(s->config.buses, &s->plan, room,
                                       sampler->capacity - sampler->frames, &lost);
    if (got > 0 || lost) sampler->heard_ms = now_ms(s);
    sampler->started = got >= 0 && now_ms(s) - sampler->heard_ms < SILENCE_TIMEOUT_MS;
    if (!s->plan.sensor->constant_when_absent)
        sampler->answers |= got > 0;
    else if (got >= (int32_t)LEAST_FRAMES_TO_JUDGE)
        sampler->answers = varies(room, (uint32_t)got, channels);
    sampler->answers &= sampler->started;
    if (lost || !sampler->started) {
        note_loss(s);
        return;
    }
    uint32_t dropped = hil_min((uint32_t)got, sampler->settling_frames),
             kept = (uint32_t)got - dropped;
    sampler->settling_frames -= dropped;
    if (dropped) __builtin_memmove(room, room + dropped * channels, kept * channels * sizeof *room);
    sampler->frames += kept;
}

/* Once the buffer is full or ends in a gap, the sensor is left to overflow, which it reports. */
void hil_sampler_read(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    if (!sampler->started || !has_rate(s) || sampler->lost || sampler->frames == sampler->capacity)
        return;
    uint64_t time_ms = now_ms(s);
    if (time_ms < sampler->due_ms) return;
    sampler->due_ms = time_ms + read_gap_ms(s);
    take_frames(s);
}

static hil_result feed(hil_stream *s, hil_block block) {
    if (block.time_ms < s->time_ms) block.time_ms = s->time_ms;
    if (s->live.journal.time_lost) s->flags |= HIL_TIME_LOST;
    s->live.journal.time_lost = false;
    s->live.unsaved = true;
    return hil_feed_block(s, block);
}

/* More frames may be appended during this loop, whenever the learner yields. */
static hil_result feed_held(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    uint32_t channels = s->plan.channels;
    hil_result result = HIL_OK;
    for (uint32_t fed = 0; result == HIL_OK && fed < sampler->frames;) {
        float values[HIL_BLOCK_FRAMES * HIL_MAX_CHANNELS];
        uint32_t left = sampler->frames - fed, frames = hil_min(left, HIL_BLOCK_FRAMES);
        for (uint32_t i = 0; i < frames * channels; i++)
            values[i] = (float)sampler->counts[fed * channels + i] * s->plan.sensor->unit;
        __builtin_memcpy(sampler->last_frame, values + (frames - 1) * channels,
                         channels * sizeof *values);
        sampler->fed_frames += frames;
        uint32_t age_ms = has_rate(s) ? (uint32_t)((float)left * 1000 / s->plan.rate_hz) : 0;
        result = feed(s, (hil_block){values, frames, 0, sampler->heard_ms - age_ms});
        fed += frames;
    }
    if (sampler->lost) s->flags |= HIL_GAP;
    sampler->frames = 0;
    sampler->lost = false;
    return result;
}

static bool start(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    sampler->started = s->plan.sensor->start(s->config.buses, &s->plan);
    sampler->settling_frames = s->plan.sensor->settle_frames;
    sampler->heard_ms = now_ms(s);
    return sampler->started;
}

static hil_result report_no_sensor(hil_stream *s) {
    s->live.journal.fault_flags |= HIL_SAMPLES_LOST;
    hil_result result = feed(s, (hil_block){.flags = HIL_NO_SENSOR, .time_ms = now_ms(s)});
    s->flags |= HIL_GAP;
    return result;
}

static bool read_once(hil_stream *s) {
    bool lost = false;
    return start(s) &&
           s->plan.sensor->read(s->config.buses, &s->plan, s->live.sampler.counts, 1, &lost) == 1;
}

bool hil_sampler_test_sensor(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    if (!has_rate(s)) return read_once(s);
    for (uint64_t end_ms = now_ms(s) + TEST_MS; !sampler->answers && now_ms(s) < end_ms;) {
        if (!sampler->started) start(s);
        hil_live_wait_ms(s, hil_max(read_gap_ms(s), 1));
        hil_yield(&s->hil); /* which reads the sensor */
        sampler->frames = 0;
        sampler->lost = false;
    }
    return sampler->answers;
}

bool hil_sampler_sensor_answers(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    if (sampler->untried) sampler->answers = read_once(s);
    sampler->untried = false;
    return sampler->answers;
}

static hil_result take_reading(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    sampler->due_ms = (uint64_t)hil_next_multiple_s(hil_local_s(s), s->plan.period_s) * 1000;
    sampler->answers = read_once(s);
    sampler->untried = false;
    sampler->frames = sampler->answers;
    return sampler->answers ? feed_held(s) : report_no_sensor(s);
}

hil_result hil_sampler_poll(hil_stream *s) {
    hil_sampler *sampler = &s->live.sampler;
    if (!has_rate(s)) return now_ms(s) >= sampler->due_ms ? take_reading(s) : HIL_OK;
    hil_sampler_read(s);
    hil_result result = feed_held(s);
    if (result != HIL_OK || sampler->started || now_ms(s) < sampler->due_ms || start(s))
        return result;
    sampler->due_ms = now_ms(s) + RETRY_MS;
    return report_no_sensor(s);
}

uint32_t hil_sampler_idle_ms(const hil_stream *s) {
    uint64_t due_ms = s->live.sampler.due_ms, time_ms = now_ms(s);
    return due_ms > time_ms ? hil_saturated(due_ms - time_ms) : 0;
}
