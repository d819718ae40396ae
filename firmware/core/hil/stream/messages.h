/* `hil messages` writes this file from messages.toml. Edit that file, not this one.
 * Each function fills a buffer of HIL_MESSAGE_BYTES, and returns the length used. */
/* clang-format off */
#ifndef HIL_SETTING_MESSAGES_H
#define HIL_SETTING_MESSAGES_H

#include "hil/message.h"

enum {
    HIL_SETTING_OUTCOME_REFUSED,
    HIL_SETTING_OUTCOME_CHANGED,
};
typedef struct {
    uint32_t key;
    float value;
    uint32_t outcome;
} hil_setting_fields;

static inline uint32_t hil_setting_pack(uint8_t *bytes, hil_setting_fields fields) {
    hil_packer packer = {bytes, 0};
    hil_pack_uint(&packer, 8, 0);
    hil_pack_uint(&packer, 16, fields.key);
    hil_pack_float(&packer, fields.value);
    hil_pack_uint(&packer, 1, fields.outcome);
    return (packer.bits + 7) / 8;
}

#endif
/* checksum 453efc7adcb4aae2 */
