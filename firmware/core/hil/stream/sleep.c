/* Deep sleep between readings. Waking is a boot, which loads the checkpoint that was made here. */
#include "hil/stream/journal.h"

#define WAIT_FOR_HOST_MS 60000u /* after power-on, a reset or the button */
#define EARLY_MS 5000u          /* a wake that is this early came from the button */

/* Only wakes with no host count towards the battery's projection, as in the field. */
static void count_wake(hil_stream *s, uint64_t now_ms) {
    hil_sleep_ledger *ledger = s->config.buses->sleep->ledger;
    if (s->wait_for_host_ms || s->hil.link.heard) return;
    ledger->awake_ms += now_ms > ledger->wake_ms ? now_ms - ledger->wake_ms : 0;
    ledger->asleep_ms += ledger->wake_ms - ledger->slept_ms;
    ledger->awake_airtime_ms += s->live.journal.airtime_ms - ledger->slept_airtime_ms;
}

void hil_stream_sleep(const hil_job *job, uint32_t ms) {
    hil_stream *s = hil_stream_of(job->hil);
    const hil_buses *buses = s->config.buses;
    const hil_sleep *sleep = buses->sleep;
    if (!sleep) return;
    uint64_t now_ms = buses->now_ms(), wake_ms = now_ms + ms;
    bool by_timer = sleep->ledger->wake_ms && now_ms + EARLY_MS >= sleep->ledger->wake_ms;
    bool attached = sleep->host_is_attached();
    if (!s->wait_for_host_ms && (attached || !by_timer))
        s->wait_for_host_ms = now_ms + WAIT_FOR_HOST_MS;
    if (attached || now_ms < s->wait_for_host_ms) return;

    /* The board sleeps even if the checkpoint fails. Staying awake would drain the battery, and
     * wear the flash further. */
    uint32_t heard_ms = s->hil.link.heard_ms;
    hil_stream_save(job);
    if (s->hil.link.heard_ms != heard_ms) return; /* a host spoke during the checkpoint */
    now_ms = buses->now_ms();
    if (!s->live.running || now_ms >= wake_ms) return;
    count_wake(s, now_ms);
    sleep->ledger->slept_ms = now_ms;
    sleep->ledger->slept_airtime_ms = s->live.journal.airtime_ms;
    sleep->ledger->wake_ms = wake_ms;
    sleep->enter((uint32_t)(wake_ms - now_ms));
}
