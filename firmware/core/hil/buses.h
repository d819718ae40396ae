/* The buses to sensors and a radio, for the drivers in devices/. A port starts each bus when it is
 * first used. Only the task that calls hil_poll() may use them. */
#ifndef HIL_BUSES_H
#define HIL_BUSES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_I2S_FRAMES 4000u /* how many frames a port buffers between reads */

struct hil_sensor;

/* An analog input, and a pin that powers the sensor on it. */
typedef struct {
    void (*power)(bool on);
    void (*wait_ms)(uint32_t ms);
    int32_t (*read_mv)(void); /* returns a negative value on a failure */
} hil_analog;

/* The library keeps these times in memory that survives deep sleep. Any other reset zeroes it. */
typedef struct {
    uint64_t slept_ms, wake_ms;   /* when the last sleep began, and when it was to end */
    uint64_t awake_ms, asleep_ms; /* totals */
    uint32_t awake_airtime_ms;    /* the airtime of the wakes in those totals */
    uint32_t slept_airtime_ms;    /* the job's airtime when the last sleep began */
} hil_sleep_ledger;

typedef struct {
    hil_sleep_ledger *ledger;
    bool (*host_is_attached)(void);
    /* Does not return: the board boots after `ms`, or sooner when its button is pressed. */
    void (*enter)(uint32_t ms);
} hil_sleep;

typedef struct {
    /* The wall clock. It keeps running through a reset or deep sleep, and restarts at 0 after a
     * power cut. */
    uint64_t (*now_ms)(void);
    void (*set_now_ms)(uint64_t now_ms);
    /* Optional. Advances a simulated clock by `ms`, and returns the real time left to wait. */
    uint32_t (*fast_forward)(uint32_t ms);

    /* Writes, then reads after a repeated start if in_length is not 0. Returns false on a NACK or a
     * stuck bus, and must not block for more than 50 ms. */
    bool (*i2c)(uint8_t address, const uint8_t *out, size_t out_length, uint8_t *in,
                size_t in_length);

    /* I2S in Philips format, with 64 clocks per frame. A read returns the buffered samples of the
     * left channel, and sets *lost to true if the buffer has overflowed. */
    bool (*i2s_start)(uint32_t rate_hz);
    size_t (*i2s_read)(int32_t *samples, size_t capacity, bool *lost);

    /* The modem's UART, at 9,600 baud. Neither call blocks. */
    void (*uart_write)(const char *bytes, size_t length);
    size_t (*uart_read)(char *bytes, size_t capacity);

    const hil_analog *analog; /* optional */
    const hil_sleep *sleep;   /* optional */

    /* Optional, for a simulated board. Returns the driver to use in place of this one. */
    const struct hil_sensor *(*stand_in)(const struct hil_sensor *driver);

    /* Optional. Returns the battery's voltage, or a negative value if it cannot be read. */
    int32_t (*battery_mv)(void);
} hil_buses;

/* Returns the buses of the board that this program is built for. */
const hil_buses *hil_port_buses(void);

#ifdef __cplusplus
}
#endif

#endif
