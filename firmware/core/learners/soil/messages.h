/* `hil messages` writes this file from messages.toml. Edit that file, not this one.
 * Each function fills a buffer of HIL_MESSAGE_BYTES, and returns the length used. */
/* clang-format off */
#ifndef SOIL_REPORT_MESSAGES_H
#define SOIL_REPORT_MESSAGES_H

#include "hil/message.h"

enum {
    SOIL_REPORT_PHASE_LEARNING,
    SOIL_REPORT_PHASE_FORECASTING,
    SOIL_REPORT_PHASE_WATER_SOON,
    SOIL_REPORT_PHASE_FROZEN,
    SOIL_REPORT_PHASE_MOVED,
    SOIL_REPORT_PHASE_NO_PROBE,
};
typedef struct {
    uint32_t phase;
    float moisture;
    float hours_to_dry;
    float moisture_72h;
    float low_72h;
    float high_72h;
    float days_learned;
} soil_report_fields;

static inline uint32_t soil_report_pack(uint8_t *bytes, soil_report_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 16);
    hil_pack_uint(&packer, 3, fields.phase);
    hil_pack_real(&packer, 12, fields.moisture, 0.05f, -50.0f, true);
    hil_pack_real(&packer, 10, fields.hours_to_dry, 1.0f, 0.0f, true);
    hil_pack_real(&packer, 12, fields.moisture_72h, 0.05f, -50.0f, true);
    hil_pack_real(&packer, 12, fields.low_72h, 0.05f, -50.0f, true);
    hil_pack_real(&packer, 12, fields.high_72h, 0.05f, -50.0f, true);
    hil_pack_real(&packer, 10, fields.days_learned, 1.0f, 0.0f, false);
    return (packer.bits + 7) / 8;
}

enum {
    SOIL_ALARM_PHASE_LEARNING,
    SOIL_ALARM_PHASE_FORECASTING,
    SOIL_ALARM_PHASE_WATER_SOON,
    SOIL_ALARM_PHASE_FROZEN,
    SOIL_ALARM_PHASE_MOVED,
    SOIL_ALARM_PHASE_NO_PROBE,
};
typedef struct {
    uint32_t phase;
    float moisture;
    float hours_to_dry;
} soil_alarm_fields;

static inline uint32_t soil_alarm_pack(uint8_t *bytes, soil_alarm_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 17);
    hil_pack_uint(&packer, 3, fields.phase);
    hil_pack_real(&packer, 12, fields.moisture, 0.05f, -50.0f, true);
    hil_pack_real(&packer, 10, fields.hours_to_dry, 1.0f, 0.0f, true);
    return (packer.bits + 7) / 8;
}

enum {
    SOIL_REPORT_BATTERY_PHASE_LEARNING,
    SOIL_REPORT_BATTERY_PHASE_FORECASTING,
    SOIL_REPORT_BATTERY_PHASE_WATER_SOON,
    SOIL_REPORT_BATTERY_PHASE_FROZEN,
    SOIL_REPORT_BATTERY_PHASE_MOVED,
    SOIL_REPORT_BATTERY_PHASE_NO_PROBE,
};
typedef struct {
    uint32_t phase;
    float moisture;
    float hours_to_dry;
    float moisture_72h;
    float low_72h;
    float high_72h;
    float days_learned;
    float battery_v;
} soil_report_battery_fields;

static inline uint32_t soil_report_battery_pack(uint8_t *bytes, soil_report_battery_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 18);
    hil_pack_uint(&packer, 3, fields.phase);
    hil_pack_real(&packer, 11, fields.moisture, 0.1f, -50.0f, true);
    hil_pack_real(&packer, 10, fields.hours_to_dry, 1.0f, 0.0f, true);
    hil_pack_real(&packer, 11, fields.moisture_72h, 0.1f, -50.0f, true);
    hil_pack_real(&packer, 10, fields.low_72h, 0.2f, -50.0f, true);
    hil_pack_real(&packer, 10, fields.high_72h, 0.2f, -50.0f, true);
    hil_pack_real(&packer, 9, fields.days_learned, 1.0f, 0.0f, false);
    hil_pack_real(&packer, 8, fields.battery_v, 0.025f, 0.0f, false);
    return (packer.bits + 7) / 8;
}

#endif
/* checksum 6c759fe2ecd48484 */
