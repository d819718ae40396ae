#include "hil/protocol/link.h"
#include "hil/run/schedule.h"
#include "hil/run/trainer.h"
#include "hil/store/job.h"

static const char *state_word(const hil_t *h) {
    if (h->trainer.running) return "training";
    if (h->trainer.failure != HIL_OK) return "failed";
    return hil_current_job(h) && !h->store.loading ? "ready" : "idle";
}

static void put_stored_job(hil_t *h, const hil_run_summary *run) {
    static const char *const phases[] = {
        [HIL_JOB_NONE] = "none",         [HIL_JOB_UNFINISHED] = "unfinished",
        [HIL_JOB_FINISHED] = "finished", [HIL_JOB_FAILED] = "failed",
        [HIL_JOB_UNKNOWN] = "unknown",   [HIL_JOB_DAMAGED] = "damaged",
        [HIL_JOB_ENDLESS] = "endless"};
    const hil_store *store = &h->store;
    hil_put_word(h, "job", phases[hil_store_job_state(h)]);
    hil_put_uint(h, "guarded", hil_store_is_guarded(h));
    if (h->teaching.found != HIL_RECORD_ABSENT) hil_put_uint(h, "taught", 1);
    hil_put_uint(h, "loaded", store->loaded);
    hil_put_uint(h, "saved_step", store->saved.progress.step);
    hil_put_uint(h, "checkpoint_us", store->saved.checkpoint_us);
    hil_put_uint(h, "checkpoint_every", run->checkpoint_every);
    hil_put_uint(h, "resumed_step", store->resumed_step);
    hil_put_uint(h, "fallback", store->fallback);
    hil_put_uint(h, "corpus_damaged", store->dataset_damaged);
    hil_put_uint(h, "crashes", store->crashes.count);
    hil_put_word(h, "crash_reason", store->crashes.reason ? store->crashes.reason : "none");
}

void hil_put_status(hil_t *h) {
    hil_run_summary run = hil_summarize_run(h);
    hil_put_word(h, "state", state_word(h));
    hil_put_word(h, "error", hil_result_name(hil_trainer_failure(h)));
    hil_put_uint(h, "step", run.progress.step);
    hil_put_uint(h, "steps", run.steps);
    hil_put_real(h, "loss", run.progress.loss);
    hil_put_real(h, "heldout", run.progress.heldout_loss);
    hil_put_uint(h, "step_us", run.progress.step_us);
    hil_put_uint(h, "elapsed_us", run.progress.elapsed_us);
    hil_put_uint(h, "left_s", run.left_s);
    put_stored_job(h, &run);
}
