/* The simulated parts on a virtual board's buses, and their clock. That clock counts waiting and
 * the time that buses and flash take, but not computing, so a run repeats exactly. */
#ifndef WORLD_H
#define WORLD_H

#include "hil/buses.h"

#define MODEM_BYTES 200u

/* hil/virtual/world.py has the same numbers. */
enum world_fault {
    WORLD_SOUND,
    WORLD_FIFO_OVERRUN,
    WORLD_NACK,
    WORLD_NO_SENSOR,
    WORLD_SENSOR_RESET,
    WORLD_BEARING,
    WORLD_LOW_BATTERY
};

typedef struct {
    uint64_t now_us;
    int64_t rtc_offset_ms; /* the board's clock minus this one */
    uint32_t fault;
    uint32_t ramp; /* if set, sensors return each frame's number in place of the vibration */
    hil_sleep_ledger ledger;
} world_state;

typedef struct {
    uint64_t next_ms; /* the modem stays silent until then, unless it is written to */
    uint32_t length;
    char bytes[MODEM_BYTES];
} modem_answer;

extern world_state world;
extern const hil_buses world_buses;

/* ---- Implemented by whoever runs the board ---- */

uint32_t world_fast_forward(uint32_t ms);
void world_clock_was_set(void);
void world_ask_modem(const char *written, size_t length, modem_answer *answer);

/* The level of the accelerometer's pin SA0, which is the last bit of its address. */
extern bool world_sa0;

/* Optional. Returns a frame of a signal that replaces the synthetic machine's, or NULL. */
extern const float *(*world_signal)(float rate_hz, uint64_t frame);

/* ---- The parts ---- */

/* Rounds to the nearest count, within a sensor's range. */
int16_t world_counts(float counts);

/* Returns a sensor's sample in counts. `unit` is the value of one count, in the signal's unit. */
int16_t world_sample(uint32_t rate_hz, uint64_t frame, uint32_t axis, float unit);

/* Returns whether this fault is active now. It lasts for `lasting_s` in every `period_s`. */
bool world_suffers(enum world_fault fault, uint32_t period_s, uint32_t lasting_s);

/* Call this before a sensor is read. Under the fault `fifo-overrun` it makes the read late. */
void world_stall(void);

static inline uint64_t world_frame(uint32_t rate_hz) { return world.now_us * rate_hz / 1000000; }

/* Returns the synthetic machine's vibration, in counts of 0.122 mg. */
int16_t vibration_at(uint32_t rate_hz, uint64_t frame, uint32_t axis);

void accelerometer_power_on(void);
bool accelerometer_transfer(uint8_t address, const uint8_t *out, size_t out_length, uint8_t *in,
                            size_t in_length);

bool microphone_start(uint32_t rate_hz);
size_t microphone_read(int32_t *samples, size_t capacity, bool *lost);

#endif
