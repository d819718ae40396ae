/* `hil messages` writes this file from messages.toml. Edit that file, not this one.
 * Each function fills a buffer of HIL_MESSAGE_BYTES, and returns the length used. */
/* clang-format off */
#ifndef TILT_HEARTBEAT_MESSAGES_H
#define TILT_HEARTBEAT_MESSAGES_H

#include "hil/message.h"

enum {
    TILT_HEARTBEAT_PHASE_LEARNING,
    TILT_HEARTBEAT_PHASE_WATCHING,
    TILT_HEARTBEAT_PHASE_LEANING,
};
typedef struct {
    uint32_t phase;
    float tilt_deg;
    float battery_v;
} tilt_heartbeat_fields;

static inline uint32_t tilt_heartbeat_pack(uint8_t *bytes, tilt_heartbeat_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 32);
    hil_pack_uint(&packer, 2, fields.phase);
    hil_pack_real(&packer, 11, fields.tilt_deg, 0.1f, 0.0f, false);
    hil_pack_real(&packer, 11, fields.battery_v, 0.01f, 0.0f, true);
    return (packer.bits + 7) / 8;
}

enum {
    TILT_ALARM_LEANING_NO,
    TILT_ALARM_LEANING_YES,
};
typedef struct {
    uint32_t leaning;
    float tilt_deg;
} tilt_alarm_fields;

static inline uint32_t tilt_alarm_pack(uint8_t *bytes, tilt_alarm_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 33);
    hil_pack_uint(&packer, 1, fields.leaning);
    hil_pack_real(&packer, 11, fields.tilt_deg, 0.1f, 0.0f, false);
    return (packer.bits + 7) / 8;
}

#endif
/* checksum 865089c898be84c8 */
