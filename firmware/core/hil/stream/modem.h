/* The interface to a LoRaWAN modem that runs its own stack, and stores its settings and keys. */
#ifndef HIL_MODEM_H
#define HIL_MODEM_H

#include "hil/buses.h"

/* Part of the journal's format, as are the two types after it. */
typedef enum { HIL_NO_RADIO, HIL_EU868, HIL_US915, HIL_AU915, HIL_AS923 } hil_region;

typedef struct {
    uint8_t region;           /* a hil_region */
    uint8_t spreading_factor; /* at 125 kHz; it is fixed, so that the airtime is known */
    uint8_t sub_band;         /* from 1, in US915 and AU915 */
} hil_radio_settings;

typedef enum {
    HIL_MODEM_WORKING,
    HIL_MODEM_DONE,
    HIL_MODEM_ACKNOWLEDGED,
    HIL_MODEM_UNANSWERED, /* the network did not answer a join or a confirmed uplink */
    HIL_MODEM_SILENT,
    HIL_MODEM_ERROR,
    /* With the outcomes below, it is certain that nothing was transmitted. */
    HIL_MODEM_BUSY,
    HIL_MODEM_NOT_JOINED,
    HIL_MODEM_NO_ROOM, /* MAC commands are waiting to be sent */
} hil_modem_outcome;

typedef struct {
    uint8_t dev_eui[8], join_eui[8], app_key[16];
} hil_radio_keys;

#define HIL_DOWNLINK_BYTES 7u /* a longer downlink is ignored */
#define HIL_MODEM_START_S 10u /* the longest that a task may take to begin its transmission */

/* `configure`, `join`, `send` and `ask_time` each start a task, and `poll` advances it. No call
 * blocks. Each task transmits at most once, and ends in bounded time. */
typedef struct {
    /* If `keys` is NULL the modem keeps its keys. Otherwise they must outlive the task. */
    void (*configure)(const hil_buses *buses, hil_radio_settings settings,
                      const hil_radio_keys *keys);
    void (*join)(const hil_buses *buses, hil_radio_settings settings);
    void (*send)(const hil_buses *buses, const uint8_t *bytes, uint32_t length, bool confirmed);
    /* Sends LoRaWAN's DeviceTimeReq in an empty uplink. The task is done even with no answer. */
    void (*ask_time)(const hil_buses *buses);
    /* When a downlink comes to port 1, sets *order to its first byte. */
    hil_modem_outcome (*poll)(const hil_buses *buses, uint8_t *order);
    uint32_t (*utc_s)(void); /* the modem's Unix time when `ask_time` ended, or 0 */
    /* Optional. Copies the whole of that downlink, and returns its length. Without this, `poll`
     * must ignore a downlink of more than one byte, and no setting can be changed by radio. */
    uint32_t (*downlink)(uint8_t bytes[HIL_DOWNLINK_BYTES]);
} hil_modem;

const char *hil_region_name(hil_region region);
uint32_t hil_data_rate(hil_radio_settings settings); /* the n of DRn */

#endif
