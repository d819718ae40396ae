/* Two sets of held-out examples judge a lesson. The job's own know nothing of what is being taught,
 * so they only veto weights that have forgotten too much. The taught ones choose the best of the
 * weights that pass. Without those, the latest weights that pass are the best. */
#include "hil/teach/lesson.h"

#include "hil/protocol/link.h"
#include "hil/run/memory.h"
#include "hil/run/model.h"
#include "hil/run/settings.h"
#include "hil/scalar.h"
#include "hil/store/job.h"
#include "hil/teach/area.h"
#include "hil/teach/example_store.h"
#include "hil/teach/scoring.h"
#include "hil/teach/signature.h"
#include "hil/teach/taught_weights.h"

#define STEPS_PER_EXAMPLE 6u
#define LEAST_DEFAULT_STEPS 100u
#define LEAST_STEPS_FOR_NEW_CLASSES 300u
#define MOST_DEFAULT_STEPS 1000u
#define DEFAULT_MAX_DROP 3.0f
#define EVALUATIONS 10u
#define LOSS_SPAN_STEPS 10u

hil_result hil_teaching_ready(hil_t *h) {
    hil_record_state found = h->teaching.found;
    if (!h->learner.predict) return HIL_UNKNOWN_COMMAND;
    if (h->yielding) return HIL_BUSY;
    if (hil_store_job_state(h) != HIL_JOB_FINISHED) return HIL_NO_JOB;
    if (!h->store.loaded) return HIL_NO_MODEL;
    if (found != HIL_RECORD_VALID && found != HIL_RECORD_ABSENT) return HIL_CORRUPT;
    if (h->model.has_taught_weights) return HIL_OK;
    h->model.has_taught_weights = true;
    return h->teaching.saved.sequence ? hil_taught_restore(h) : HIL_OK;
}

static bool set_lr(const hil_t *h, hil_settings *settings, float lr) {
    for (const hil_setting *s = h->learner.settings; s->name; s++) {
        if (s->type != HIL_REAL || !hil_same_text(s->name, "lr")) continue;
        settings->own[hil_setting_index(s)].real = lr;
        return true;
    }
    return false;
}

static uint32_t default_steps(const hil_t *h) {
    uint32_t unlearned = hil_examples_count_after(h, h->teaching.saved.learned_number);
    return hil_min(hil_max(STEPS_PER_EXAMPLE * unlearned, LEAST_DEFAULT_STEPS), MOST_DEFAULT_STEPS);
}

static uint8_t *best_weights(const hil_t *h) {
    return (uint8_t *)(h->model.lesson.outputs + h->learner.signature.outputs);
}

hil_result hil_lesson_begin(hil_t *h, hil_lesson lesson) {
    const hil_teaching *t = &h->teaching;
    hil_settings settings = h->model.settings;
    settings.steps = lesson.steps ? lesson.steps : default_steps(h);
    settings.seed += t->last_sequence + 1; /* so that each lesson draws other batches */
    if ((lesson.lr != 0 && !set_lr(h, &settings, lesson.lr)) || !hil_settings_valid(h, &settings) ||
        !(lesson.max_drop >= 0))
        return HIL_BAD_ARGUMENT;
    if (hil_examples_training_count(h) == 0) return HIL_NO_EXAMPLES;
    if (h->store.dataset_damaged) return HIL_CORRUPT;
    bool keeps_best = lesson.patience || hil_heldout_set_size(h, HIL_TAUGHT_HELDOUT);
    uint32_t bytes = h->learner.signature.outputs * sizeof(float);
    float *outputs = hil_memory_take_large(h, bytes + (keeps_best ? t->area.weights_bytes : 0));
    if (!outputs) return HIL_NO_MEMORY;
    h->model.lesson = (hil_lesson_run){
        .phase = HIL_LESSON_STARTING,
        .settings = settings,
        .patience = lesson.patience,
        .keeps_best = keeps_best,
        .has_default_steps = lesson.steps == 0,
        .max_drop = lesson.max_drop,
        .loss = HIL_NOT_A_NUMBER,
        .job_score = HIL_NOT_A_NUMBER,
        .best_score = HIL_NOT_A_NUMBER,
        .record = {.learned_number = t->examples.last_number, .deployed_score = HIL_NOT_A_NUMBER},
        .outputs = outputs,
    };
    return HIL_OK;
}

void hil_lesson_skip_training(hil_t *h) {
    h->model.lesson.settings.steps = 0;
    h->model.lesson.has_default_steps = false;
}

static void end(hil_t *h, hil_lesson_state outcome, hil_result failure) {
    hil_lesson_run *run = &h->model.lesson;
    h->platform.free(run->outputs);
    run->outputs = NULL;
    run->phase = HIL_LESSON_IDLE;
    run->outcome = outcome;
    run->failure = failure;
}

void hil_lesson_abandon(hil_t *h) { end(h, HIL_LESSON_NONE, HIL_OK); }

static bool dataset_has_class(const hil_t *h, uint32_t class_number) {
    const hil_job *job = &h->model.job;
    for (uint32_t i = 0; i < job->dataset.shape[0] - job->dataset.shape[1]; i++)
        if (hil_class_of(&h->learner, job->data + i * h->learner.example_bytes) == class_number)
            return true;
    return false;
}

static bool adds_classes(hil_t *h) {
    for (uint32_t number = 0; number < hil_class_count(&h->learner); number++) {
        if (hil_count_examples(h, number) && !dataset_has_class(h, number)) return true;
        hil_yield(h);
    }
    return false;
}

static hil_result start(hil_t *h) {
    hil_lesson_run *run = &h->model.lesson;
    const hil_saved_lesson *before = &h->teaching.saved;
    hil_result result = hil_taught_restore(h);
    if (result != HIL_OK) return result;
    bool trains = run->settings.steps > 0;
    run->phase = trains ? HIL_LESSON_TRAINING : HIL_LESSON_SAVING;
    run->adds_classes = adds_classes(h);
    /* A model that was trained without a class has learned to avoid it, which is slow to undo. */
    if (run->has_default_steps && run->adds_classes && h->model.job.data)
        run->settings.steps = hil_max(run->settings.steps, LEAST_STEPS_FOR_NEW_CLASSES);
    run->evaluate_every =
        (uint32_t)hil_divide_up(run->settings.steps, run->keeps_best ? EVALUATIONS : 1);
    run->record.lessons = before->lessons + trains;
    /* Every lesson is held to the deployed model's score, so that small drops cannot add up. */
    if (before->sequence)
        run->record.deployed_score = before->deployed_score;
    else
        result = hil_score(h, HIL_JOB_HELDOUT, run->outputs, &run->record.deployed_score);
    if (result != HIL_OK) return result;
    return hil_score(h, HIL_TAUGHT_HELDOUT, run->outputs, &run->best_score);
}

static bool forgets_too_much(const hil_t *h, float job_score) {
    const hil_lesson_run *run = &h->model.lesson;
    uint32_t count = hil_heldout_set_size(h, HIL_JOB_HELDOUT);
    if (count == 0) return false;
    /* New classes compete with the old ones, which costs any model a little. The default also
     * forgives one more example, since a small held-out set is noisy. */
    float usual = (run->adds_classes ? 2 : 1) * DEFAULT_MAX_DROP + 100 / (float)count;
    float allowed = run->max_drop > 0 ? run->max_drop : usual;
    return run->record.deployed_score - job_score > allowed + 0.001f; /* for rounding */
}

static hil_result evaluate(hil_t *h) {
    hil_lesson_run *run = &h->model.lesson;
    float job_score, score;
    hil_result result = hil_score(h, HIL_JOB_HELDOUT, run->outputs, &job_score);
    if (result == HIL_OK) result = hil_score(h, HIL_TAUGHT_HELDOUT, run->outputs, &score);
    if (result != HIL_OK) return result;
    /* With no taught held-out examples both scores are NaN, so the latest weights are a gain. */
    bool accepted = !forgets_too_much(h, job_score) && !(score < run->best_score);
    bool gained = accepted && score != run->best_score;
    run->evaluations_without_gain = gained ? 0 : run->evaluations_without_gain + 1;
    if (accepted || !run->best_step) run->job_score = job_score;
    if (!accepted) return HIL_OK;
    run->best_score = score;
    run->best_step = run->step;
    if (run->step < run->settings.steps)
        h->learner.read(&h->model.job, HIL_WEIGHTS, 0, best_weights(h),
                        h->teaching.area.weights_bytes);
    return HIL_OK;
}

static hil_result step(hil_t *h) {
    hil_lesson_run *run = &h->model.lesson;
    hil_job job = h->model.job;
    job.settings = run->settings.own;
    job.seed = run->settings.seed;
    job.steps = run->settings.steps;
    job.probe = job.count = false;
    h->model.examples_drawn = 0;
    float loss = h->learner.step(&job, run->step);
    float span = (float)hil_min(++run->step, LOSS_SPAN_STEPS);
    run->loss = run->step == 1 ? loss : run->loss + (loss - run->loss) / span;
    return hil_real_is_finite(loss) ? HIL_OK : HIL_NOT_FINITE;
}

/* Sets *rejected if training has ended with no weights that are worth saving. */
static hil_result train(hil_t *h, bool *rejected) {
    hil_lesson_run *run = &h->model.lesson;
    hil_result result = step(h);
    bool over = run->step == run->settings.steps;
    if (result == HIL_OK && (over || run->step % run->evaluate_every == 0)) result = evaluate(h);
    over |= run->patience && run->evaluations_without_gain >= run->patience;
    if (result != HIL_OK || !over) return result;
    *rejected = run->best_step == 0;
    if (*rejected) return HIL_OK;
    if (run->best_step != run->step)
        h->learner.write(&h->model.job, HIL_WEIGHTS, 0, best_weights(h),
                         h->teaching.area.weights_bytes);
    run->phase = HIL_LESSON_SAVING;
    result = hil_model_verify(h);
    return result == HIL_OK ? hil_area_set_guarded(h, true) : result;
}

static hil_result advance(hil_t *h, bool *kept, bool *rejected) {
    hil_lesson_run *run = &h->model.lesson;
    if (run->phase == HIL_LESSON_SAVING) return hil_taught_save_more(h, kept);
    if (!hil_examples_map(h)) return HIL_FLASH;
    return run->phase == HIL_LESSON_STARTING ? start(h) : train(h, rejected);
}

void hil_lesson_poll(hil_t *h) {
    hil_lesson_run *run = &h->model.lesson;
    /* The host may have written the model, or stored another job. */
    if (!h->store.loaded || hil_examples_training_count(h) == 0) {
        hil_lesson_abandon(h);
        return;
    }
    bool kept = false, rejected = false;
    uint64_t started_us = hil_work_clock_us(h);
    hil_result result = advance(h, &kept, &rejected);
    run->work_us += hil_work_clock_us(h) - started_us;
    if (result == HIL_OK && !kept && !rejected) return;
    uint32_t tried_number = run->record.learned_number;
    if (!kept && h->store.loaded) {
        hil_result restored = hil_taught_restore(h);
        if (result == HIL_OK) result = restored;
    }
    h->teaching.tried_number = tried_number;
    end(h, kept ? HIL_LESSON_KEPT : result ? HIL_LESSON_FAILED : HIL_LESSON_REJECTED, result);
    hil_link_event(h, "done");
}
