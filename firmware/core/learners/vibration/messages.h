/* `hil messages` writes this file from messages.toml. Edit that file, not this one.
 * Each function fills a buffer of HIL_MESSAGE_BYTES, and returns the length used. */
/* clang-format off */
#ifndef VIBRATION_HEARTBEAT_MESSAGES_H
#define VIBRATION_HEARTBEAT_MESSAGES_H

#include "hil/message.h"

enum {
    VIBRATION_HEARTBEAT_PHASE_LEARNING,
    VIBRATION_HEARTBEAT_PHASE_WATCHING,
    VIBRATION_HEARTBEAT_PHASE_ALARM,
    VIBRATION_HEARTBEAT_PHASE_SENSOR_FAULT,
};
typedef struct {
    uint32_t phase;
    uint32_t states;
    float score;
    float hourly_score;
} vibration_heartbeat_fields;

static inline uint32_t vibration_heartbeat_pack(uint8_t *bytes, vibration_heartbeat_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 1);
    hil_pack_uint(&packer, 2, fields.phase);
    hil_pack_uint(&packer, 6, fields.states);
    hil_pack_real(&packer, 16, fields.score, 0.01f, 0.0f, false);
    hil_pack_real(&packer, 16, fields.hourly_score, 0.01f, 0.0f, false);
    return (packer.bits + 7) / 8;
}

enum {
    VIBRATION_ALARM_AXIS_X,
    VIBRATION_ALARM_AXIS_Y,
    VIBRATION_ALARM_AXIS_Z,
};
typedef struct {
    uint32_t axis;
    uint32_t state;
    float score;
    float from_hz;
    float to_hz;
    float change_db;
} vibration_alarm_fields;

static inline uint32_t vibration_alarm_pack(uint8_t *bytes, vibration_alarm_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 2);
    hil_pack_uint(&packer, 2, fields.axis);
    hil_pack_uint(&packer, 6, fields.state);
    hil_pack_real(&packer, 16, fields.score, 0.01f, 0.0f, false);
    hil_pack_real(&packer, 16, fields.from_hz, 0.25f, 0.0f, false);
    hil_pack_real(&packer, 16, fields.to_hz, 0.25f, 0.0f, false);
    hil_pack_real(&packer, 8, fields.change_db, 1.0f, -128.0f, false);
    return (packer.bits + 7) / 8;
}

static inline uint32_t vibration_cleared_pack(uint8_t *bytes) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 3);
    return (packer.bits + 7) / 8;
}

enum {
    VIBRATION_SENSOR_SENSOR_OK,
    VIBRATION_SENSOR_SENSOR_CLIPPED,
    VIBRATION_SENSOR_SENSOR_STUCK,
    VIBRATION_SENSOR_SENSOR_MISSING,
};
enum {
    VIBRATION_SENSOR_AXIS_X,
    VIBRATION_SENSOR_AXIS_Y,
    VIBRATION_SENSOR_AXIS_Z,
};
typedef struct {
    uint32_t sensor;
    uint32_t axis;
} vibration_sensor_fields;

static inline uint32_t vibration_sensor_pack(uint8_t *bytes, vibration_sensor_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 4);
    hil_pack_uint(&packer, 2, fields.sensor);
    hil_pack_uint(&packer, 2, fields.axis);
    return (packer.bits + 7) / 8;
}

enum {
    VIBRATION_HEARTBEAT_BATTERY_PHASE_LEARNING,
    VIBRATION_HEARTBEAT_BATTERY_PHASE_WATCHING,
    VIBRATION_HEARTBEAT_BATTERY_PHASE_ALARM,
    VIBRATION_HEARTBEAT_BATTERY_PHASE_SENSOR_FAULT,
};
typedef struct {
    uint32_t phase;
    uint32_t states;
    float score;
    float hourly_score;
    float battery_v;
} vibration_heartbeat_battery_fields;

static inline uint32_t vibration_heartbeat_battery_pack(uint8_t *bytes, vibration_heartbeat_battery_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 5);
    hil_pack_uint(&packer, 2, fields.phase);
    hil_pack_uint(&packer, 6, fields.states);
    hil_pack_real(&packer, 16, fields.score, 0.01f, 0.0f, false);
    hil_pack_real(&packer, 16, fields.hourly_score, 0.01f, 0.0f, false);
    hil_pack_real(&packer, 16, fields.battery_v, 0.01f, 0.0f, false);
    return (packer.bits + 7) / 8;
}

#endif
/* checksum 364c484e7d5c5320 */
