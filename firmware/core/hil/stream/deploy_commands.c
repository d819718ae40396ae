#include "hil/stream/deploy_commands.h"

#include "hil/commands/commands.h"
#include "hil/protocol/link.h"
#include "hil/run/history.h"
#include "hil/run/model.h"
#include "hil/run/settings.h"
#include "hil/store/job.h"
#include "hil/store/manifest.h"
#include "hil/stream/changes.h"
#include "hil/stream/journal.h"
#include "hil/stream/live.h"
#include "hil/stream/radio.h"
#include "hil/stream/regions.h"
#include "hil/stream/sampler.h"

#define DEFAULT_INTERVAL_S 300u
#define SHORTEST_INTERVAL_S 60u
#define LONGEST_INTERVAL_S (7 * HIL_DAY_S)
#define EARLIEST_TIME_S 1000000000u /* far past what a clock reaches after a power cut */
#define LATEST_TIME_S 3900000000u   /* leaves ten years before 32 bits run out */
#define SCORES_PER_REQUEST 64u

/* Checks that the model in memory could run as an endless job, and begins the sampler. */
static hil_result try_sampler(hil_stream *s, hil_request *r) {
    bool suits = hil_feed_begin(s) && s->config.buses && hil_sampler_can_serve(&s->plan);
    return hil_arg_check(r, "sensor", suits) ? hil_sampler_begin(s) : HIL_BAD_ARGUMENT;
}

static hil_result check_flash(hil_t *h) {
    uint64_t needed = hil_slot_offset(&h->model.plan, &(hil_dataset_label){0}, HIL_SLOTS);
    if (needed <= h->identity.store_bytes) return HIL_OK;
    hil_put_uint(h, "needed", needed);
    hil_put_uint(h, "free", h->identity.store_bytes);
    return HIL_NO_FLASH;
}

/* Tries a job's settings, memory and sensor while another job is still safe in flash. */
hil_result hil_answer_preflight(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    hil_settings settings = hil_settings_read(h, r);
    const char *unstorable = hil_settings_unstorable(h, &settings);
    hil_arg_check(r, unstorable, !unstorable);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    /* A job whose flash has failed must not prevent its own replacement. */
    if (s->live.running && s->live.unsaved) hil_live_save(s);
    hil_live_stop(s);
    s->paused = true;
    s->paused_at_ms = h->platform.uptime_ms();

    hil_result result = hil_model_create(h, &settings, &(hil_dataset_label){0});
    if (result != HIL_OK) return result;
    hil_model_seed(h, 0);
    result = try_sampler(s, r);
    bool answers = result == HIL_OK && hil_sampler_test_sensor(s);
    hil_sampler_end(s);
    if (result == HIL_OK) result = check_flash(h);
    if (result != HIL_OK) return result;
    hil_put_uint(h, "sensor", answers);
    return HIL_OK;
}

static void wipe(void *bytes, size_t length) {
    for (volatile uint8_t *at = bytes; length > 0; length--) *at++ = 0;
}

/* A request is queued as a copy, so the keys are in the link's two buffers too. */
static void forget_keys(hil_t *h, hil_request *r, hil_radio_keys *keys) {
    hil_scanner *scanner = &h->link.scanner;
    wipe(keys, sizeof *keys);
    wipe(r->text, sizeof r->text);
    wipe(scanner->found.text + scanner->length, sizeof scanner->found.text - scanner->length);
    wipe(h->link.input, h->link.input_at);
    wipe(h->link.input + h->link.input_end, sizeof h->link.input - h->link.input_end);
}

static hil_result set_radio(hil_stream *s, hil_radio_settings settings, const hil_radio_keys *keys,
                            bool for_running_job) {
    if (for_running_job && !s->live.opened) return HIL_NO_JOB;
    hil_modem_outcome outcome =
        settings.region == HIL_NO_RADIO ? HIL_MODEM_DONE : hil_configure_modem(s, settings, keys);
    hil_result result = HIL_OK;
    if (outcome == HIL_MODEM_DONE) {
        s->next_radio = settings;
        if (for_running_job) result = hil_change_radio(s, settings);
    }
    hil_put_word(&s->hil, "outcome", hil_modem_outcome_name(outcome));
    return result;
}

hil_result hil_answer_radio(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    hil_radio_settings settings = {HIL_NO_RADIO, 0, 0};
    hil_radio_keys keys;
    bool for_running_job = hil_arg_flag(r, "change");
    hil_arg_require(r, "region");
    settings.region = (uint8_t)hil_arg_word(r, "region", hil_region_names);
    if (settings.region == HIL_NO_RADIO) {
        hil_arg_check(r, "region", for_running_job);
    } else {
        hil_arg_check(r, "region", s->config.modem && s->config.buses);
        settings.spreading_factor = (uint8_t)hil_arg_uint(r, "sf", 7, HIL_MAX_SPREADING_FACTOR, 10);
        settings.sub_band = (uint8_t)hil_arg_uint(r, "sub_band", 1, 8, 2);
    }
    bool has_keys = hil_arg_flag(r, "keys");
    if (has_keys) {
        hil_arg_hex(r, "dev_eui", keys.dev_eui, sizeof keys.dev_eui);
        hil_arg_hex(r, "join_eui", keys.join_eui, sizeof keys.join_eui);
        hil_arg_hex(r, "app_key", keys.app_key, sizeof keys.app_key);
    }
    hil_result result = hil_args_valid(r)
                            ? set_radio(s, settings, has_keys ? &keys : NULL, for_running_job)
                            : HIL_BAD_ARGUMENT;
    /* A reply repeats an unknown key of the request, which here might be a stray secret. */
    if (r->bad_key >= r->text && r->bad_key < r->text + sizeof r->text) r->bad_key = NULL;
    forget_keys(h, r, &keys);
    return result;
}

/* Appends the mean scores of a job that is being restored to the history, and moves the step on. */
hil_result hil_answer_scores(hil_t *h, hil_request *r) {
    struct {
        uint32_t step;
        float mean;
    } points[SCORES_PER_REQUEST];
    hil_progress *progress = &h->model.progress;
    uint32_t length = hil_arg_base64(r, "data", (uint8_t *)points, sizeof points);
    uint32_t count = length / sizeof *points;
    hil_arg_check(r, "data", length % sizeof *points == 0);
    for (uint32_t i = 0, before = progress->step; i < count; before = points[i++].step)
        hil_arg_check(r, "data",
                      points[i].step > before && points[i].step < HIL_MAX_STEPS &&
                          hil_real_is_finite(points[i].mean));
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    h->model.written = true;
    for (uint32_t i = 0; i < count; i++) {
        hil_history_add_step(&h->model.history, points[i].step, points[i].mean);
        progress->step = points[i].step;
        progress->loss = points[i].mean;
    }
    return HIL_OK;
}

hil_result hil_answer_deploy(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    hil_deployment deployment = {0};
    deployment.time_s = hil_arg_needed_uint(r, "time_s", EARLIEST_TIME_S, LATEST_TIME_S);
    deployment.utc_s = hil_arg_uint(r, "utc_s", EARLIEST_TIME_S, LATEST_TIME_S, 0);
    deployment.age_s = hil_arg_uint(r, "age_s", 0, EARLIEST_TIME_S, 0);
    uint32_t interval_s =
        hil_arg_uint(r, "checkpoint_s", SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S, 0);
    /* A stream is never evaluated, but a host marks the jobs of its tests with this number. */
    uint32_t eval_examples = hil_arg_uint(r, "eval_windows", 1, UINT32_MAX, 1);
    if (hil_arg_flag(r, "radio") && hil_arg_check(r, "radio", s->next_radio.region != HIL_NO_RADIO))
        deployment.radio = s->next_radio;
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    /* A job that could never run must not be stored, so find out first. */
    result = try_sampler(s, r);
    hil_sampler_end(s);
    if (result != HIL_OK) return result;
    uint32_t slots = hil_max(hil_slots_that_fit(h, &h->model.plan), 1);
    if (interval_s == 0) interval_s = hil_max(hil_ten_year_interval_s(slots), DEFAULT_INTERVAL_S);
    h->model.progress.elapsed_us = (uint64_t)deployment.age_s * 1000000;
    result = hil_answer_store(h, r,
                              &(hil_store_options){.mode = HIL_ENDLESS,
                                                   .checkpoint_every = interval_s,
                                                   .eval_examples = eval_examples});
    return result == HIL_OK ? hil_live_deploy(s, &deployment) : result;
}

hil_result hil_answer_change(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    if (!s->live.running) return HIL_NO_JOB;
    const hil_manifest *manifest = &h->store.manifest;
    hil_settings settings = hil_settings_read_changes(h, r, manifest->settings);
    uint32_t interval_s = hil_arg_uint(r, "checkpoint_s", SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S,
                                       manifest->options.checkpoint_every);
    uint32_t utc_s = hil_arg_uint(r, "utc_s", EARLIEST_TIME_S, LATEST_TIME_S, 0);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (utc_s && s->live.journal.sync_due_s) hil_clock_correct(s, utc_s);
    if (interval_s == manifest->options.checkpoint_every &&
        __builtin_memcmp(&settings, &manifest->settings, sizeof settings) == 0)
        return hil_journal_write(s) ? HIL_OK : HIL_FLASH;
    const char *refused;
    hil_result result = hil_change_settings(s, &settings, interval_s, &refused);
    hil_arg_check(r, refused, !refused);
    return result;
}

hil_result hil_answer_changeable(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    for (const hil_setting *row = h->learner.settings; row->name; row++)
        hil_put_uint(h, row->name, hil_setting_is_changeable(hil_stream_of(h), row->name));
    return HIL_OK;
}
