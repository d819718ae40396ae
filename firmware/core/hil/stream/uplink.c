#include "hil/stream/uplink.h"

#include "hil/scalar.h"
#include "hil/stream/feed.h"

#define ALARM_BIT 0x80u
#define NUMBER_SHIFT 5u
#define AGE_CODE_UNKNOWN 31u

/* 0 is under a minute, and n is at least 1, 1.5, 2, 3, 4, 6, ... minutes. */
static uint32_t age_code(uint32_t age_s) {
    if (age_s == HIL_AGE_UNKNOWN) return AGE_CODE_UNKNOWN;
    uint32_t code = 0;
    while (code < AGE_CODE_UNKNOWN - 1 && age_s >= (code % 2 ? 90u : 60u) << code / 2) code++;
    return code;
}

static void close_with(hil_uplink *uplink, uint32_t number, uint32_t note) {
    uplink->bytes[uplink->length++] = (uint8_t)(number << NUMBER_SHIFT | note);
}

hil_uplink hil_uplink_alarm(const uint8_t *message, uint32_t length, uint32_t number,
                            uint32_t age_s) {
    hil_uplink uplink = {.length = (uint8_t)length};
    __builtin_memcpy(uplink.bytes, message, length);
    uplink.bytes[0] |= ALARM_BIT;
    close_with(&uplink, number, age_code(age_s));
    return uplink;
}

float hil_battery_v(const hil_job *job) {
    const hil_buses *buses = hil_stream_of(job->hil)->config.buses;
    int32_t mv = buses && buses->battery_mv ? buses->battery_mv() : -1;
    return mv < 0 ? __builtin_nanf("") : (float)mv / 1000;
}

hil_uplink hil_uplink_heartbeat(hil_stream *s, uint32_t number, uint32_t fault_flags) {
    hil_uplink uplink = {0};
    uint32_t length = s->config.learner->heartbeat(&s->hil.model.job, uplink.bytes);
    uplink.length = (uint8_t)(length ? hil_min(length, HIL_MESSAGE_BYTES) : 1);
    uplink.bytes[0] &= (uint8_t)~ALARM_BIT;
    close_with(&uplink, number, fault_flags);
    return uplink;
}
