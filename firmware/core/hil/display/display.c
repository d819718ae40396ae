/* Limits the display to 1% of the time, because training waits for every write to its bus. */
#include "hil/display/display.h"

#include "hil/display/sh1106.h"
#include "hil/display/view.h"
#include "hil/scalar.h"

#define REFRESH_MS 3000u     /* a picture takes 25 ms at 400 kHz */
#define FIRST_RETRY_MS 8000u /* a stuck bus takes 50 ms, perhaps after most of a picture */
#define LAST_RETRY_MS 32000u

static void back_off(hil_t *h) {
    hil_display *d = &h->display;
    d->started = false;
    d->used_at_ms = h->platform.uptime_ms();
    d->wait_ms =
        d->wait_ms < FIRST_RETRY_MS ? FIRST_RETRY_MS : hil_min(2 * d->wait_ms, LAST_RETRY_MS);
}

bool hil_display_due(hil_t *h) {
    hil_display *d = &h->display;
    if (!h->platform.display_write || h->platform.uptime_ms() - d->used_at_ms < d->wait_ms)
        return false;
    d->started = d->started || hil_sh1106_start(&h->platform);
    if (!d->started) back_off(h);
    return d->started;
}

void hil_display_send(hil_t *h, const hil_canvas *picture) {
    if (hil_sh1106_show(&h->platform, picture)) {
        h->display.used_at_ms = h->platform.uptime_ms();
        h->display.wait_ms = REFRESH_MS;
    } else {
        back_off(h);
    }
}

void hil_display_show(hil_t *h, const hil_display_view *view) {
    hil_canvas picture = {0};
    hil_draw_view(&picture, view);
    hil_display_send(h, &picture);
}
