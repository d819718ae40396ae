/* A stepped world, whose clock stands still until a test lets it run. Time then passes only while
 * the firmware waits, and as fast as it can compute, so the host's speed changes nothing. */
#include "machine.h"
#include "parts/world.h"

#define HELD_WAIT_MS 1000u /* real time; the chip sends a blank line when the clock may go on */

static uint32_t wanted_ms; /* the wait that the firmware is about to begin */

/* A second wait with no listening and no reply since the first is a command's, for the sensor or
 * the modem. That one cannot be held, or the command would never be answered. */
uint32_t stepped_announce_wait(uint32_t ms) {
    if (wanted_ms) world_pass((uint64_t)ms * 1000);
    return wanted_ms = ms;
}

void stepped_cancel_wait(void) { wanted_ms = 0; }

uint32_t stepped_wait(uint32_t ms) {
    static uint64_t until_us;
    uint64_t us = (uint64_t)(wanted_ms > ms ? wanted_ms : ms) * 1000;
    wanted_ms = 0;
    if (machine_readable((int)board.serial_fd, 0)) return 0;
    if (world.now_us >= until_us) {
        world_clock_was_set();
        board_send(WIRE_HELD, NULL, 0);
        board_receive(&until_us, sizeof until_us);
    }
    if (world.now_us >= until_us) return HELD_WAIT_MS;
    world_pass(us < until_us - world.now_us ? us : until_us - world.now_us);
    return 0;
}
