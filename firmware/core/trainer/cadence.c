#include "trainer/cadence.h"

#include "scalar.h"
#include "store/job.h"

/* Training for 36 times a checkpoint's cost makes it 2.7% of the run, which leaves a margin for
 * drift in either time below the 3% that is promised. */
#define WORK_PER_CHECKPOINT 36u

static uint64_t floor_us;

void cadence_boot(uint32_t checkpoint_floor_ms) { floor_us = (uint64_t)checkpoint_floor_ms * 1000; }

static const model_progress *job_progress(void) {
    return job.loaded ? &model.progress : &job.saved.progress;
}

uint32_t cadence_checkpoint_every(void) {
    if (job.found != RECORD_SOUND) return 0;
    if (job.manifest.options.checkpoint_every) return job.manifest.options.checkpoint_every;
    uint32_t step_us = job_progress()->step_us;
    if (step_us == 0) return job.manifest.steps;
    uint64_t work_us = (uint64_t)job.saved.checkpoint_us * WORK_PER_CHECKPOINT;
    uint32_t shortest = saturated(divide_up(work_us > floor_us ? work_us : floor_us, step_us));
    if (shortest == 0) return 1;
    /* Equal intervals up to the end, so that the final checkpoint is paid for like any other. */
    uint32_t unsaved = job.manifest.steps - job.saved.progress.step;
    return unsaved < shortest ? shortest : (uint32_t)divide_up(unsaved, unsaved / shortest);
}

static bool falls_due(uint32_t every) {
    uint32_t step = model.progress.step;
    return step == job.manifest.steps || (every && step % every == 0);
}

bool cadence_checkpoint_due(void) {
    uint32_t chosen = job.manifest.options.checkpoint_every;
    uint32_t unsaved = model.progress.step - job.saved.progress.step;
    return falls_due(chosen) || (!chosen && unsaved >= cadence_checkpoint_every());
}

bool cadence_evaluation_due(void) { return falls_due(job.manifest.options.eval_every); }

/* How often something that is due every so many steps, and at the end, comes after this step. */
static uint32_t times_left(uint32_t step, uint32_t every) {
    return every ? (job.manifest.steps - 1) / every - step / every + 1 : 1;
}

static uint64_t job_overhead_us(const model_progress *p) {
    const job_manifest *m = &job.manifest;
    uint64_t checkpoints =
        m->options.checkpoint_every
            ? times_left(p->step, m->options.checkpoint_every)
            : divide_up(m->steps - job.saved.progress.step, cadence_checkpoint_every());
    /* A window is one forward pass: a third of one sequence's training. */
    uint64_t windows = least(m->options.eval_windows, (m->corpus.tokens / 10 - 1) / m->context);
    uint32_t evaluation_us = saturated(windows * p->step_us / (3 * m->batch));
    return checkpoints * job.saved.checkpoint_us +
           (uint64_t)times_left(p->step, m->options.eval_every) * evaluation_us;
}

run_outlook cadence_outlook(void) {
    /* While a job is being loaded, the model has an engine but no progress yet. */
    bool of_job = job.found == RECORD_SOUND && (job.loaded || job.loading || !model.engine);
    run_outlook view = {.progress = of_job ? *job_progress() : model.progress,
                        .steps = of_job ? job.manifest.steps : model.settings.recipe.steps};
    uint64_t left_us = (uint64_t)(view.steps - view.progress.step) * view.progress.step_us;
    if (of_job && left_us > 0) left_us += job_overhead_us(&view.progress);
    view.left_s = saturated(divide_up(left_us, 1000000));
    return view;
}
