#include "world.h"

#define I2C_BYTE_US 23u /* nine clocks at 400 kHz */
#define STALL_US 7000000u
#define LOW_BATTERY_MV 3300

world_state world;
const float *(*world_signal)(float rate_hz, uint64_t frame);
static modem_answer unread;
static uint32_t taken;

bool world_suffers(enum world_fault fault, uint32_t period_s, uint32_t lasting_s) {
    return world.fault == (uint32_t)fault &&
           world.now_us / 1000000 % period_s >= period_s - lasting_s;
}

void world_stall(void) {
    if (world_suffers(WORLD_FIFO_OVERRUN, 60, 1)) world.now_us += STALL_US;
}

int16_t world_counts(float counts) {
    if (!(counts > INT16_MIN)) return INT16_MIN;
    return counts < INT16_MAX ? (int16_t)(counts + (counts < 0 ? -0.5f : 0.5f)) : INT16_MAX;
}

int16_t world_sample(uint32_t rate_hz, uint64_t frame, uint32_t axis, float unit) {
    const float *values = world_signal ? world_signal((float)rate_hz, frame) : NULL;
    return values ? world_counts(values[axis] / unit) : vibration_at(rate_hz, frame, axis);
}

static uint64_t now_ms(void) { return world.now_us / 1000 + (uint64_t)world.rtc_offset_ms; }

static void set_now_ms(uint64_t ms) {
    world.rtc_offset_ms = (int64_t)(ms - world.now_us / 1000);
    world_clock_was_set();
}

static bool i2c(uint8_t address, const uint8_t *out, size_t out_length, uint8_t *in,
                size_t in_length) {
    bool acknowledged = accelerometer_transfer(address, out, out_length, in, in_length);
    world.now_us += (acknowledged ? 2 + out_length + in_length : 1) * I2C_BYTE_US;
    return acknowledged;
}

static void uart_write(const char *bytes, size_t length) {
    taken = 0;
    world_ask_modem(bytes, length, &unread);
}

static size_t uart_read(char *bytes, size_t capacity) {
    if (taken == unread.length && world.now_us / 1000 >= unread.next_ms) uart_write("", 0);
    size_t count = 0;
    while (count < capacity && taken < unread.length) bytes[count++] = unread.bytes[taken++];
    return count;
}

/* Only a board with this fault has a pin wired to its battery. */
static int32_t battery_mv(void) { return world.fault == WORLD_LOW_BATTERY ? LOW_BATTERY_MV : -1; }

const hil_buses world_buses = {
    .now_ms = now_ms,
    .set_now_ms = set_now_ms,
    .fast_forward = world_fast_forward,
    .i2c = i2c,
    .i2s_start = microphone_start,
    .i2s_read = microphone_read,
    .uart_write = uart_write,
    .uart_read = uart_read,
    .battery_mv = battery_mv,
};
