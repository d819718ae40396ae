#include "hil/run/screen.h"

#include "hil/display/display.h"
#include "hil/run/schedule.h"
#include "hil/run/trainer.h"
#include "hil/scalar.h"
#include "hil/store/job.h"
#include "hil/store/limits.h"

#define WORSE_FRACTION 0.02f

/* Resamples the history, whose points are uneven, into a curve that is evenly spaced in steps. */
static uint32_t trace_curve(const hil_history *h, float curve[HIL_DISPLAY_CURVE_POINTS]) {
    if (h->count == 0) return 0;
    uint32_t span = h->points[h->count - 1].step - h->origin,
             count = hil_min(span, HIL_DISPLAY_CURVE_POINTS);
    for (uint32_t i = 0, at = 0; i < count; i++) {
        while ((uint64_t)(h->points[at].step - h->origin) * count < (uint64_t)(i + 1) * span) at++;
        curve[i] = h->points[at].train_loss;
    }
    return count;
}

/* This follows `failure` in hil/learner/trainer.py. An unknown loss does not count as worse. */
static const char *verdict_word(const hil_t *h, const hil_run_summary *run) {
    if (hil_store_job_state(h) != HIL_JOB_FINISHED || (hil_current_job(h) && !h->store.loaded))
        return "done";
    hil_limits_verdict limits = hil_limits_read_verdict(h);
    if (limits != HIL_LIMITS_UNDECIDED) return limits == HIL_LIMITS_MISSED ? "missed" : "done";
    float began = h->store.manifest.first_heldout;
    bool worse = run->progress.heldout_loss > began + WORSE_FRACTION * __builtin_fabsf(began);
    return worse ? "worse" : "done";
}

static const char *state_word(const hil_t *h, const hil_run_summary *run) {
    if (h->trainer.running) return "training";
    if (hil_trainer_failure(h) != HIL_OK) return "failed";
    if (run->steps == 0 || run->progress.step != run->steps) return "idle";
    return verdict_word(h, run);
}

void hil_screen_show_idle(hil_t *h) {
    hil_canvas picture = {0};
    hil_canvas_text(&picture, 0, 0, "idle");
    hil_display_send(h, &picture);
}

hil_caption hil_screen_caption(hil_t *h) {
    hil_caption caption = {.elapsed_us = h->model.progress.elapsed_us,
                           .training = h->trainer.running,
                           .finished =
                               h->store.loaded && hil_store_job_state(h) == HIL_JOB_FINISHED};
    if (hil_current_job(h) && h->learner.caption) h->learner.caption(&h->model.job, &caption);
    caption.length = hil_min(caption.length, HIL_CAPTION_LENGTH);
    return caption;
}

void hil_screen_show_run(hil_t *h) {
    hil_caption caption = hil_screen_caption(h);
    float curve[HIL_DISPLAY_CURVE_POINTS];
    hil_run_summary run = hil_summarize_run(h);
    hil_display_view view = {
        .state = state_word(h, &run),
        .step = run.progress.step,
        .steps = run.steps,
        .loss = run.progress.loss,
        .left_s = run.left_s,
        .curve = curve,
        .curve_points = trace_curve(&h->model.history, curve),
        .text = caption.text,
        .text_length = caption.length,
    };
    hil_display_show(h, &view);
}
