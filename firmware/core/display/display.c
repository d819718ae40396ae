/* When to use the bus. Training waits for every write, so the bus gets 1% of the time at most. */
#include "display.h"

#include "display/layout.h"
#include "display/sh1106.h"
#include "port.h"
#include "scalar.h"

#define REFRESH_MS 3000u     /* a picture takes 25 ms at 400 kHz */
#define FIRST_RETRY_MS 8000u /* a stuck bus takes 50 ms, perhaps after most of a picture */
#define LAST_RETRY_MS 32000u

static struct {
    uint32_t used_at_ms, wait_ms;
    bool started;
} bus;

static void back_off(void) {
    bus.started = false;
    bus.used_at_ms = port_uptime_ms();
    bus.wait_ms =
        bus.wait_ms < FIRST_RETRY_MS ? FIRST_RETRY_MS : least(2 * bus.wait_ms, LAST_RETRY_MS);
}

bool display_due(void) {
    if (port_uptime_ms() - bus.used_at_ms < bus.wait_ms) return false;
    bus.started = bus.started || sh1106_start();
    if (!bus.started) back_off();
    return bus.started;
}

void display_show(const display_view *view) {
    canvas picture = {0};
    layout_draw(&picture, view);
    if (sh1106_show(&picture)) {
        bus.used_at_ms = port_uptime_ms();
        bus.wait_ms = REFRESH_MS;
    } else {
        back_off();
    }
}
