#include "hil/stream/changes.h"

#include "hil/digest/crc32.h"
#include "hil/run/settings.h"
#include "hil/store/amendment.h"
#include "hil/stream/journal.h"
#include "hil/stream/live.h"
#include "hil/stream/messages.h"
#include "hil/stream/orders.h"
#include "hil/stream/outbox.h"
#include "hil/stream/radio.h"
#include "hil/stream/sampler.h"

/* A value of the journal's `must_join`: the modem may hold settings that are not the job's. */
#define MUST_CONFIGURE 2u
#define MODEM_POLL_MS 10u
#define LARGEST_EXACT_INTEGER 16777216.0f /* in a float */

bool hil_setting_is_changeable(const hil_stream *s, const char *name) {
    for (const char *const *each = s->config.learner->changeable; each && *each; each++)
        if (hil_same_text(*each, name)) return true;
    return false;
}

static bool can_run_with(hil_stream *s, const hil_settings *settings) {
    hil_t *h = &s->hil;
    if (!hil_settings_valid(h, settings) || !hil_amendment_keeps_layout(h, settings)) return false;
    hil_job job = hil_job_of(h, settings, &h->store.manifest.dataset);
    hil_stream_plan plan = s->config.learner->plan(&job);
    return plan.channels == s->plan.channels && hil_sampler_can_serve(&plan);
}

/* Returns the name of a setting that may not take its new value, or NULL. A setting that is listed
 * as changeable is refused too, if its value resizes the state or does not suit the sensor. */
static const char *find_refused(hil_stream *s, const hil_settings *settings) {
    hil_settings tried = s->hil.store.manifest.settings;
    const char *first_refused = NULL;
    if (settings->seed != tried.seed) return "seed";
    if (settings->steps != tried.steps) return "steps";
    if (settings->workers != tried.workers) return "workers";
    for (const hil_setting *row = s->hil.learner.settings; row->name; row++) {
        uint32_t index = hil_setting_index(row);
        if (settings->own[index].uint == tried.own[index].uint) continue;
        if (row->unstored || !hil_setting_is_changeable(s, row->name)) return row->name;
        tried.own[index] = settings->own[index];
        if (can_run_with(s, &tried))
            first_refused = NULL;
        else if (!first_refused)
            first_refused = row->name;
    }
    return first_refused;
}

hil_result hil_change_settings(hil_stream *s, const hil_settings *settings, uint32_t checkpoint_s,
                               const char **refused) {
    hil_t *h = &s->hil;
    hil_manifest *manifest = &h->store.manifest;
    if ((*refused = find_refused(s, settings))) return HIL_BAD_ARGUMENT;
    /* This checkpoint is what the job goes back to if the change cannot be stored. */
    hil_result result = hil_live_save(s);
    if (result != HIL_OK) return result;

    hil_settings before = manifest->settings;
    uint32_t checkpoint_s_before = manifest->options.checkpoint_every;
    hil_sampler_end(s);
    manifest->settings = h->model.settings = *settings;
    manifest->options.checkpoint_every = checkpoint_s;
    hil_amendment_update(h);
    if (s->config.learner->settings_changed)
        s->config.learner->settings_changed(&h->model.job, before.own);
    result = hil_live_save(s);
    if (result == HIL_OK) {
        hil_live_save(s); /* so that one damaged checkpoint cannot undo the change */
        s->live.journal.heartbeat_due_s = 0;
    } else {
        manifest->settings = before;
        manifest->options.checkpoint_every = checkpoint_s_before;
        hil_amendment_update(h);
    }
    /* The learner may have derived values from its old settings in its scratch memory. */
    hil_live_stop(s);
    hil_live_resume(s);
    return result;
}

/* Returns the changeable setting whose name has a CRC-32 that ends in `key`, or NULL. */
static const hil_setting *find_by_key(const hil_stream *s, uint16_t key) {
    for (const hil_setting *row = s->hil.learner.settings; row->name; row++) {
        uint32_t crc = 0;
        for (const char *c = row->name; *c; c++) crc = hil_crc32_extend(crc, c, 1);
        if ((uint16_t)crc == key && hil_setting_is_changeable(s, row->name)) return row;
    }
    return NULL;
}

static bool change_one(hil_stream *s, const hil_setting *row, float number) {
    const hil_manifest *manifest = &s->hil.store.manifest;
    hil_value value = {.real = number};
    if (row->type != HIL_REAL) {
        float least = row->type == HIL_INT ? -LARGEST_EXACT_INTEGER : 0;
        if (!(number >= least && number <= LARGEST_EXACT_INTEGER)) return false;
        value.integer = (int32_t)number;
        if ((float)value.integer != number) return false;
    }
    hil_settings settings = manifest->settings;
    settings.own[hil_setting_index(row)] = value;
    if (!hil_settings_valid(&s->hil, &settings)) return false;
    if (s->hil.learner.resolve) s->hil.learner.resolve(settings.own);
    const char *refused;
    return __builtin_memcmp(&settings, &manifest->settings, sizeof settings) == 0 ||
           hil_change_settings(s, &settings, manifest->options.checkpoint_every, &refused) ==
               HIL_OK;
}

void hil_change_by_downlink(hil_stream *s, const uint8_t *bytes) {
    uint16_t key = (uint16_t)(bytes[0] << 8 | bytes[1]);
    hil_value value = {.uint = 0};
    for (uint32_t i = 0; i < sizeof value; i++) value.uint = value.uint << 8 | bytes[2 + i];
    const hil_setting *row = find_by_key(s, key);
    hil_setting_fields answer = {key, value.real, row && change_one(s, row, value.real)};
    uint8_t message[HIL_MESSAGE_BYTES];
    hil_outbox_add(s, message, hil_setting_pack(message, answer));
}

/* The learner is fed meanwhile, because the modem can take longer than a sensor's FIFO lasts. */
static void wait_for_modem(hil_stream *s) {
    hil_live_wait_ms(s, MODEM_POLL_MS);
    hil_yield(&s->hil);
    hil_live_sample(s);
}

static hil_modem_outcome send_settings(hil_stream *s, hil_radio_settings settings,
                                       const hil_radio_keys *keys) {
    s->config.modem->configure(s->config.buses, settings, keys);
    for (uint8_t unused_order;; wait_for_modem(s)) {
        hil_modem_outcome outcome = s->config.modem->poll(s->config.buses, &unused_order);
        if (outcome != HIL_MODEM_WORKING) return outcome;
    }
}

static void finish_transmission(hil_stream *s) {
    for (; s->live.radio.task != HIL_RADIO_IDLE; wait_for_modem(s))
        hil_order_from_downlink(s, hil_radio_poll(s));
}

hil_modem_outcome hil_configure_modem(hil_stream *s, hil_radio_settings settings,
                                      const hil_radio_keys *keys) {
    hil_live *live = &s->live;
    finish_transmission(s);
    if (live->opened && live->journal.radio.region != HIL_NO_RADIO) {
        live->journal.must_join = MUST_CONFIGURE;
        live->tried_to_restore_modem = false;
        hil_journal_write(s);
    }
    return send_settings(s, settings, keys);
}

void hil_restore_modem(hil_stream *s) {
    hil_live *live = &s->live;
    if (live->journal.must_join != MUST_CONFIGURE || live->tried_to_restore_modem ||
        !s->config.modem)
        return;
    live->tried_to_restore_modem = true;
    if (send_settings(s, live->journal.radio, NULL) == HIL_MODEM_DONE)
        live->journal.must_join = true;
}

/* The radio starts as in a new deployment: with a whole allowance of airtime, a join, and a
 * heartbeat that asks for an acknowledgement. Alarms that are waiting stay. */
hil_result hil_change_radio(hil_stream *s, hil_radio_settings settings) {
    hil_journal *j = &s->live.journal;
    finish_transmission(s);
    hil_journal before = *j;
    j->radio = settings;
    j->must_join = settings.region != HIL_NO_RADIO;
    j->heartbeat_due_s = j->acknowledged_s = j->quiet_until_s = j->refilled_at_s = 0;
    j->failures = j->unanswered = j->downlink_debt = 0;
    j->outcome = HIL_MODEM_WORKING;
    if (hil_journal_write(s)) return HIL_OK;
    before.sequence = j->sequence;
    *j = before;
    return HIL_FLASH;
}
