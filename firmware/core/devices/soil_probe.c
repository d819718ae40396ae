/* The driver for a capacitive probe with an analog output, such as DFRobot's SEN0193. The probe is
 * powered from a GPIO, and only while it is read. */
#include "devices/devices.h"

#include "hil/scalar.h"

#define SETTLE_MS 250u
#define SAMPLES 32u
#define ABSENT_MV 100 /* with no probe, the wiring's resistor pulls the input to ground */

static bool suits(const hil_stream_plan *plan) { return plan->channels == 1 && plan->rate_hz == 0; }

static bool start(const hil_buses *buses, const hil_stream_plan *plan) {
    (void)plan;
    return buses->analog != NULL;
}

/* Returns the mean of the samples without the highest and the lowest, or -1 on a failure. A count
 * holds at most 3,276.7 mV, which is beyond the ADC's range. */
static int16_t sample_tenths_mv(const hil_analog *analog) {
    int32_t sum = 0, low = INT32_MAX, high = 0;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        int32_t mv = analog->read_mv();
        if (mv < 0) return -1;
        sum += mv;
        if (mv < low) low = mv;
        if (mv > high) high = mv;
    }
    return (int16_t)hil_min(10 * (uint32_t)(sum - low - high) / (SAMPLES - 2), INT16_MAX);
}

static int32_t read_probe(const hil_buses *buses, const hil_stream_plan *plan, int16_t *counts,
                          uint32_t most_frames, bool *lost) {
    (void)plan, (void)most_frames, (void)lost;
    buses->analog->power(true);
    buses->analog->wait_ms(SETTLE_MS);
    counts[0] = sample_tenths_mv(buses->analog);
    buses->analog->power(false);
    return counts[0] < 10 * ABSENT_MV ? -1 : 1;
}

const hil_sensor hil_soil_probe = {
    .unit = 0.1f, .suits = suits, .start = start, .read = read_probe};
