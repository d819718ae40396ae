#include "hil/run/trainer.h"

#include "hil/protocol/link.h"
#include "hil/run/schedule.h"
#include "hil/scalar.h"
#include "hil/store/job.h"
#include "hil/store/limits.h"

#define STEP_EVENT_GAP_MS 50u
#define HOLD_MS 3000u

void hil_trainer_boot(hil_t *h) {
    const hil_manifest *manifest = &h->store.manifest;
    h->trainer = (hil_trainer){
        .running =
            hil_store_job_state(h) == HIL_JOB_UNFINISHED && manifest->options.mode != HIL_TRIAL,
        .until = manifest->settings.steps,
        .failure = hil_store_failure(h),
        .step_event_ms = h->platform.uptime_ms() - STEP_EVENT_GAP_MS,
    };
}

bool hil_trainer_is_held(hil_t *h) {
    hil_trainer *t = &h->trainer;
    if (h->platform.uptime_ms() - t->held_at_ms >= HOLD_MS) t->held = false;
    return t->held;
}

bool hil_trainer_has_work(hil_t *h) {
    return (!hil_trainer_is_held(h) || h->trainer.stopping) && h->trainer.running;
}

void hil_trainer_hold(hil_t *h) {
    h->trainer.held = true;
    h->trainer.held_at_ms = h->platform.uptime_ms();
}

void hil_trainer_stop(hil_t *h) { h->trainer.stopping = h->trainer.running; }

hil_result hil_trainer_failure(const hil_t *h) {
    bool own = h->trainer.failure != HIL_OK || hil_current_job(h);
    return own ? h->trainer.failure : hil_store_failure(h);
}

/* A failed flash call leaves the weights as good as they were. */
static bool weights_are_invalid(const hil_t *h) {
    return h->trainer.failure != HIL_OK && h->trainer.failure != HIL_FLASH;
}

static void end_run(hil_t *h, hil_result failure) {
    hil_trainer *t = &h->trainer;
    if (failure == HIL_NOT_FINITE && h->store.loaded) hil_store_mark_diverged(h);
    bool was_running = t->running;
    t->failure = failure;
    t->running = t->stopping = t->held = false;
    if (!was_running) return;
    hil_put_status(h);
    hil_link_event(h, "done");
}

hil_result hil_trainer_start(hil_t *h, uint32_t steps) {
    hil_trainer *t = &h->trainer;
    if (!hil_current_job(h)) return HIL_NO_MODEL;
    if (weights_are_invalid(h)) return t->failure;
    uint32_t done = h->model.progress.step;
    t->until = done + hil_min(steps, h->model.job.steps - done);
    t->failure = HIL_OK;
    t->running = true;
    t->held = false;
    t->elapsed_updated_us = h->platform.clock_us();
    return HIL_OK;
}

static void update_elapsed_time(hil_t *h) {
    uint64_t now_us = h->platform.clock_us();
    if (h->trainer.running) h->model.progress.elapsed_us += now_us - h->trainer.elapsed_updated_us;
    h->trainer.elapsed_updated_us = now_us;
}

static hil_result save(hil_t *h) {
    hil_result result = hil_model_verify(h);
    if (result == HIL_OK && !hil_limits_judge(h)) result = HIL_FLASH;
    update_elapsed_time(h);
    if (result == HIL_OK) result = hil_store_checkpoint(h);
    if (result != HIL_OK) return result;
    hil_put_uint(h, "step", h->store.saved.progress.step);
    hil_put_uint(h, "us", h->store.saved.checkpoint_us);
    hil_link_event(h, "saved");
    return HIL_OK;
}

hil_result hil_trainer_checkpoint(hil_t *h) {
    if (!h->store.loaded) return HIL_NO_JOB;
    if (weights_are_invalid(h)) return h->trainer.failure;
    /* A finished job's checkpoint is the deployed model, which taught weights must not replace. */
    if (h->model.has_taught_weights) return HIL_OK;
    hil_result result = save(h);
    if (result == HIL_OK)
        h->trainer.failure = HIL_OK;
    else
        end_run(h, result);
    return result;
}

static void announce_step(hil_t *h) {
    uint32_t now_ms = h->platform.uptime_ms(), step = h->model.progress.step;
    if (now_ms - h->trainer.step_event_ms < STEP_EVENT_GAP_MS) return;
    h->trainer.step_event_ms = now_ms;
    hil_step_record record = h->model.recent[step % HIL_RECENT_STEPS];
    hil_put_uint(h, "step", step);
    hil_put_real(h, "loss", record.loss);
    hil_put_uint(h, "us", record.us);
    hil_link_event(h, "step");
}

/* Runs one step, and then any evaluation or checkpoint that is due. */
static hil_result advance(hil_t *h) {
    hil_result result = hil_model_step(h);
    if (result != HIL_OK) return result;
    announce_step(h);
    if (!h->store.loaded) return HIL_OK;
    hil_evaluation unused;
    if (hil_evaluation_due(h))
        result = hil_model_evaluate(h, h->store.manifest.options.eval_examples, false, &unused);
    return result == HIL_OK && hil_checkpoint_due(h) ? save(h) : result;
}

/* No later loss would reveal a bad final update, so the end of a run checks the weights. */
static hil_result finish_run(hil_t *h) {
    if (h->model.progress.step < h->model.job.steps) return HIL_OK;
    if (!h->store.loaded) return hil_model_verify(h);
    return hil_store_job_state(h) == HIL_JOB_FINISHED ? HIL_OK : save(h);
}

static bool is_over(const hil_t *h) {
    return h->trainer.stopping || h->model.progress.step >= h->trainer.until;
}

void hil_trainer_poll(hil_t *h) {
    hil_result result = HIL_OK;
    if (!hil_current_job(h)) {
        result = hil_store_load(h, false);
        h->trainer.elapsed_updated_us = h->platform.clock_us();
    } else if (!is_over(h)) {
        result = advance(h);
    }
    bool over = result != HIL_OK || is_over(h);
    if (over && result == HIL_OK) result = finish_run(h);
    update_elapsed_time(h);
    if (over) end_run(h, result);
}

hil_result hil_trainer_load(hil_t *h, bool salvage) {
    const hil_store *store = &h->store;
    if (store->found != HIL_RECORD_VALID) return hil_store_job_error(h);
    if (h->trainer.running && hil_current_job(h) && !store->loaded) return HIL_BUSY;
    hil_result result = hil_store_clear_crashes(h);
    if (result != HIL_OK || (store->loaded && !store->dataset_damaged && !weights_are_invalid(h)))
        return result;
    result = hil_store_load(h, salvage);
    h->trainer.elapsed_updated_us = h->platform.clock_us();
    if (result != HIL_OK)
        end_run(h, result);
    else
        h->trainer.failure = hil_store_failure(h);
    return result;
}

void hil_trainer_release(hil_t *h) {
    end_run(h, HIL_OK);
    h->store.loaded = false;
    hil_model_release(h);
}
