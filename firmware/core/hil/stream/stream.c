/* Installs the stream library's commands and its main loop, in place of the trainer's. */
#include "hil/stream.h"

#include "hil/app_kind.h"
#include "hil/commands/commands.h"
#include "hil/config.h"
#include "hil/display/view.h"
#include "hil/run/layout.h"
#include "hil/run/screen.h"
#include "hil/store/job.h"
#include "hil/stream/deploy_commands.h"
#include "hil/stream/journal.h"
#include "hil/stream/live.h"
#include "hil/stream/live_commands.h"
#include "hil/stream/orders.h"
#include "hil/stream/replay.h"
#include "hil/stream/sampler.h"

#define IDLE_WAIT_MS 100u

static hil_result phase(hil_t *h, hil_request *r) {
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    hil_put_word(h, "phase", hil_feed_phase(hil_stream_of(h)));
    return HIL_OK;
}

/* An endless job never has a final result, so an export does not lift its guard. */
static hil_result exported(hil_t *h, hil_request *r) {
    return hil_args_valid(r) ? hil_store_job_error(h) : HIL_BAD_ARGUMENT;
}

static const hil_command commands[] = {
    {"replay", hil_answer_replay, HIL_WHEN_FREE},
    {"feed", hil_answer_feed, HIL_WHEN_FREE},
    {"fed", hil_answer_fed, HIL_WHEN_FREE},
    {"order", hil_answer_order, HIL_BETWEEN_STEPS},
    {"orders", hil_answer_orders, HIL_AT_ONCE},
    {"phase", phase, HIL_BETWEEN_STEPS},
    {"radio", hil_answer_radio, HIL_BETWEEN_STEPS},
    {"preflight", hil_answer_preflight, HIL_BETWEEN_STEPS},
    {"scores", hil_answer_scores, HIL_WHEN_FREE},
    {"deploy", hil_answer_deploy, HIL_WHEN_FREE},
    {"change", hil_answer_change, HIL_BETWEEN_STEPS},
    {"changeable", hil_answer_changeable, HIL_AT_ONCE},
    {"live", hil_answer_live, HIL_BETWEEN_STEPS},
    {"checkpoint", hil_answer_save, HIL_BETWEEN_STEPS},
    {"saved", hil_answer_saved, HIL_BETWEEN_STEPS},
    {"exported", exported, HIL_AT_ONCE},
    {0},
};

static bool work(hil_t *h, uint32_t *wait_ms) {
    *wait_ms = hil_live_poll(h);
    return false;
}

static void yield(hil_t *h) { hil_sampler_read(hil_stream_of(h)); }

static const char *radio_note(const hil_live *live) {
    const hil_journal *j = &live->journal;
    if (live->running && !live->sampler.answers && !live->sampler.untried) return "no sensor";
    if (j->radio.region == HIL_NO_RADIO) return "";
    if (j->outcome == HIL_MODEM_SILENT) return "no modem";
    if (j->must_join || j->transmissions == 0) return "joining";
    return j->waiting ? "unsent" : j->unanswered ? "no signal" : "radio ok";
}

/* The display's curve shows the latest scores, which a history of years would hide. */
static void show(hil_t *h) {
    hil_stream *s = hil_stream_of(h);
    const hil_model *model = &h->model;
    bool endless = s->live.opened && hil_store_job_state(h) == HIL_JOB_ENDLESS;
    if (!endless && !model->streaming) {
        hil_screen_show_idle(h);
        return;
    }
    hil_caption caption = hil_screen_caption(h);
    float curve[HIL_DISPLAY_CURVE_POINTS];
    const hil_progress *progress = hil_current_job(h) ? &model->progress : &h->store.saved.progress;
    uint32_t local_s = endless ? hil_local_s(s) : 0;
    hil_display_view view = {
        .state = endless && !(s->live.running && model->streaming) ? "failed" : hil_feed_phase(s),
        .step = progress->step,
        .loss = progress->loss,
        .curve = curve,
        .curve_points = hil_min(model->recent_count, HIL_DISPLAY_CURVE_POINTS),
        .text = caption.text,
        .text_length = caption.length,
        .note = endless ? radio_note(&s->live) : "replay",
        .age_s = local_s - hil_min(local_s, s->live.journal.deployed_s),
    };
    for (uint32_t i = 0; i < view.curve_points; i++)
        curve[i] = model->recent[(view.step + 1 - view.curve_points + i) % HIL_RECENT_STEPS].loss;
    hil_canvas picture = {0};
    hil_draw_endless_view(&picture, &view);
    hil_display_send(h, &picture);
}

static bool has_setting(const hil_learner *learner, const char *name) {
    for (const hil_setting *row = learner->settings; row && row->name; row++)
        if (hil_same_text(row->name, name)) return true;
    return false;
}

/* Returns what is wrong with the learner, or NULL. */
static const char *find_mistake(const hil_stream_learner *l) {
    if (!l || !l->plan || !l->feed || !l->heartbeat || !l->phase)
        return "a stream's learner needs plan, feed, heartbeat and phase";
    for (const char *const *name = l->changeable; name && *name; name++)
        if (!has_setting(&l->learner, *name)) return "a name in changeable is not a setting";
    for (uint32_t i = 0; l->orders && l->orders[i]; i++) {
        const char *name = l->orders[i];
        if (!l->order || i >= HIL_MAX_OWN_ORDERS || !hil_is_name(name) ||
            hil_same_text(name, "restart") || hil_same_text(name, "boot"))
            return "orders needs order, and at most 12 names of a-z, 0-9 and _, other than "
                   "restart and boot";
    }
    return NULL;
}

static const char *prepare(hil_t *h) {
    const char *problem = hil_learner_problem(&h->learner, false);
    if (!problem && h->learner.layout) hil_layout_complete(&h->learner);
    return problem;
}

static const hil_app_kind stream_app = {
    .commands = (const hil_command *const[]){commands, hil_device_commands, hil_model_commands,
                                             hil_state_commands, hil_job_commands, NULL},
    .prepare = prepare,
    .find_job = hil_store_boot,
    .work = work,
    .yield = yield,
    .show = show,
};

const char *hil_stream_init(hil_stream *s, const hil_stream_config *config) {
    const hil_stream_learner *l = config->learner;
    __builtin_memset(s, 0, sizeof *s);
    s->config = *config;
    const char *mistake = find_mistake(l);
    if (mistake) return hil_config_error(config->platform, mistake);
    const hil_config base = {&l->learner, config->platform, IDLE_WAIT_MS};
    return hil_init_as(&s->hil, &base, &stream_app);
}
