#include "hil/config.h"

#include "hil/scalar.h"

bool hil_is_name(const char *name) {
    uint32_t length = 0;
    for (; name && name[length]; length++) {
        char c = name[length];
        if (!((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '.'))
            return false;
    }
    return length > 0 && length <= HIL_MAX_NAME;
}

static const char *platform_problem(const hil_platform *p) {
    if (!p || !p->identify || !p->reboot || !p->clock_us || !p->uptime_ms || !p->serial_read ||
        !p->serial_write || !p->alloc || !p->free || !p->heap_stats)
        return "the platform lacks a callback that hil/platform.h does not call optional";
    return NULL;
}

static const char *setting_problem(const hil_setting *s) {
    /* These keys appear in the same frames as the settings, so no setting may use them. */
    static const char *const reserved[] = {
        "seed",     "steps",     "workers",          "step",
        "mode",     "sha256",    "checkpoint_every", "eval_every",
        "exported", "boot",      "eval_windows",     "dataset_bytes",
        "seeded",   "init_hash", "first_heldout"};
    if (!hil_is_name(s->name)) return "a setting's name is not 1 to 31 of a-z, 0-9, _ and .";
    for (unsigned i = 0; i < HIL_COUNT_OF(reserved); i++)
        if (hil_same_text(s->name, reserved[i]))
            return "a setting has one of the library's own names, such as seed, steps or mode";
    if (s->offset % 4 || s->offset >= 4 * HIL_MAX_SETTINGS)
        return "the settings must be a struct of at most 24 fields, each a uint32_t, int32_t or "
               "float";
    return s->type == HIL_WORD && !(s->words && s->words[0]) ? "a setting has no words" : NULL;
}

const char *hil_learner_problem(const hil_learner *l, bool trains) {
    if (l->commands && !l->start && !l->step && !l->layout && !l->plan) return NULL;
    if (!l->start || (trains && !(l->step && l->evaluate)))
        return "the learner needs start, step and evaluate";
    if (!l->layout && !(l->plan && l->create && l->destroy && l->read && l->write))
        return "the learner needs layout, or all of plan, create, destroy, read and write";
    for (const hil_setting *s = l->settings; s->name; s++) {
        if (s - l->settings == HIL_MAX_SETTINGS) return "the learner has over 24 settings";
        if (setting_problem(s)) return setting_problem(s);
    }
    return NULL;
}

const char *hil_config_error(const hil_platform *p, const char *problem) {
    char line[128] = "hil_init failed: ";
    size_t length = sizeof "hil_init failed: " - 1;
    for (const char *c = problem; *c && length < sizeof line - 1; c++) line[length++] = *c;
    line[length++] = '\n';
    if (p && p->serial_write) p->serial_write(line, length);
    return problem;
}

static void do_nothing(void) {}
static uint32_t count_nothing(void) { return 0; }

static void run_serially(hil_work *work, void *context) {
    for (unsigned worker = 0; worker < HIL_WORKERS; worker++) work(context, worker);
}

void hil_parallel_at_once(const hil_job *job, hil_work *work, void *context) {
    (job->workers == 1 ? run_serially : job->hil->platform.parallel)(work, context);
}

void hil_flush_psram(const hil_job *job) { job->hil->platform.flush_psram(); }

void hil_parallel(const hil_job *job, hil_work *work, void *context) {
    if (job->workers == 1 || job->hil->model.plan.heap_bytes[HIL_PSRAM] > 0) {
        run_serially(work, context);
        return;
    }
    hil_flush_psram(job); /* The work may read the dataset or the samples, which are in PSRAM. */
    hil_parallel_at_once(job, work, context);
}

const char *hil_config_apply(hil_t *h, const hil_config *config) {
    static const hil_setting no_settings[] = {HIL_SETTINGS_END};
    const char *problem = platform_problem(config->platform);
    if (problem) return problem;
    if (!config->learner || !hil_is_name(config->learner->name))
        return "the learner's name is not 1 to 31 of a-z, 0-9, _ and .";
    h->idle_wait_ms = config->idle_wait_ms;
    h->platform = *config->platform;
    if (!h->platform.feed_watchdog) h->platform.feed_watchdog = do_nothing;
    if (!h->platform.flush_psram) h->platform.flush_psram = do_nothing;
    if (!h->platform.counter) h->platform.counter = count_nothing;
    if (!h->platform.parallel) h->platform.parallel = run_serially;
    h->learner = *config->learner;
    if (!h->learner.settings) h->learner.settings = no_settings;
    return NULL;
}
