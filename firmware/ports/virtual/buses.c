/* Connects the simulated parts to the virtual chip, which keeps the world's clock between boots and
 * simulates the modem. */
#include "machine.h"
#include "parts/world.h"

#define TIME_SPEEDUP (board.modes & MODE_FAST_WORLD ? 1000u : 100u)
#define LONGEST_IDLE_MS 2000u /* so that an idle hour passes as quickly as two idle seconds */
#define PACED_STEP_MS 100u
#define REPORT_GAP_US 500000u   /* the chip adds more than this for each boot */
#define I2S_DRIVER_BYTES 21504u /* the ESP32-S3 port's DMA buffers, and their descriptors */

static bool connected;
static uint64_t connected_us;

void world_clock_was_set(void) { board_send(WIRE_WORLD, (const uint8_t *)&world, sizeof world); }

void world_pass(uint64_t us) {
    static uint64_t reported_us;
    world.now_us += us;
    if (!connected || world.now_us - reported_us < REPORT_GAP_US) return;
    reported_us = world.now_us;
    world_clock_was_set();
}

void world_connect(void) {
    if (connected) return;
    /* The request carries the struct only to tell the chip its size. */
    board_send(WIRE_ASK_WORLD, (const uint8_t *)&world, sizeof world);
    board_receive(&world, sizeof world);
    connected = true;
    connected_us = world.now_us;
}

uint32_t world_uptime_ms(void) { return (uint32_t)((world.now_us - connected_us) / 1000); }

uint32_t world_fast_forward(uint32_t ms) {
    static uint32_t unwaited_ms;
    if (board.modes & MODE_STEPPED) return stepped_announce_wait(ms);
    if (board.paced && ms > PACED_STEP_MS) ms = PACED_STEP_MS;
    world_pass((uint64_t)ms * 1000);
    if (board.paced) return ms;
    unwaited_ms += ms < LONGEST_IDLE_MS ? ms : LONGEST_IDLE_MS;
    uint32_t wait_ms = unwaited_ms / TIME_SPEEDUP;
    unwaited_ms %= TIME_SPEEDUP;
    return wait_ms;
}

void world_ask_modem(const char *written, size_t length, modem_answer *answer) {
    world_clock_was_set();
    board_send(WIRE_MODEM, (const uint8_t *)written, (uint8_t)length);
    board_receive(answer, offsetof(modem_answer, bytes));
    board_receive(answer->bytes, answer->length);
}

static bool i2s_start(uint32_t rate_hz) {
    static void *driver;
    if (!driver) driver = heaps_take_for_driver(I2S_DRIVER_BYTES);
    return driver && microphone_start(rate_hz);
}

const hil_buses *hil_port_buses(void) {
    static hil_buses buses;
    if (!buses.now_ms) {
        buses = world_buses;
        buses.i2s_start = i2s_start;
        buses.analog = &board_analog;
        buses.sleep = &board_sleep;
        buses.stand_in = board_stand_in;
        world_signal = board_signal_at;
        world_sa0 = !(board.modes & MODE_SA0_IS_LOW);
        world_connect();
    }
    return &buses;
}
