/* Commands that set a model up, train it, and follow its progress. */
#include "hil/commands/commands.h"
#include "hil/protocol/link.h"
#include "hil/run/dataset.h"
#include "hil/run/memory.h"
#include "hil/run/settings.h"
#include "hil/run/trainer.h"
#include "hil/scalar.h"
#include "hil/store/manifest.h"
#include "hil/store/slot.h"

#define STEPS_PER_REPLY 64u
#define POINTS_PER_REPLY 40u

static hil_result setting(hil_t *h, hil_request *r) {
    static const char *const types[] = {
        [HIL_UINT] = "uint", [HIL_REAL] = "real", [HIL_WORD] = "word", [HIL_INT] = "int"};
    uint32_t index = hil_arg_needed_uint(r, "index", 0, UINT32_MAX);
    uint32_t word = hil_arg_uint(r, "word", 0, UINT32_MAX, 0);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    const hil_setting *s = h->learner.settings;
    for (; s->name && index > 0; index--) s++;
    if (!s->name) return HIL_OK;
    hil_put_word(h, "name", s->name);
    hil_put_word(h, "type", types[s->type]);
    if (s->type == HIL_WORD) {
        const char *const *words = s->words;
        for (; *words && word > 0; word--) words++;
        if (*words) hil_put_word(h, "word", *words);
    } else {
        hil_setting_put(h, "min", s, s->min);
        hil_setting_put(h, "max", s, s->max);
        hil_setting_put(h, "default", s, s->otherwise);
    }
    return HIL_OK;
}

hil_result hil_answer_plan(hil_t *h, hil_request *r, const hil_dataset_label *dataset) {
    hil_settings settings = hil_settings_read(h, r);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!dataset) return HIL_NO_DATASET;
    hil_job job = hil_job_of(h, &settings, dataset);
    hil_plan plan = h->learner.plan(&job);
    hil_put_uint(h, "params", plan.params);
    hil_put_uint(h, "internal_bytes", plan.heap_bytes[HIL_INTERNAL]);
    hil_put_uint(h, "psram_bytes", plan.heap_bytes[HIL_PSRAM]);
    hil_put_uint(h, "weights_bytes", plan.arrays[HIL_WEIGHTS].bytes);
    hil_put_uint(h, "checkpoint_bytes", hil_slot_bytes(&plan));
    hil_put_uint(h, "flash_needed", hil_slot_offset(&plan, dataset, HIL_SLOTS));
    return HIL_OK;
}

static bool has_data(const hil_t *h) { return h->dataset.ready || !hil_needs_dataset(h); }

static hil_result plan(hil_t *h, hil_request *r) {
    if (!h->learner.plan) return HIL_UNKNOWN_COMMAND;
    hil_dataset_label named = {.length = hil_arg_uint(r, "bytes", 1, INT32_MAX, 0)};
    named.shape[0] = hil_arg_uint(r, "examples", 0, UINT32_MAX, 0);
    named.shape[1] = hil_arg_uint(r, "heldout", 0, UINT32_MAX, 0);
    if (named.length) return hil_answer_plan(h, r, &named);
    return hil_answer_plan(h, r, has_data(h) ? &h->dataset.label : NULL);
}

static hil_result configure(hil_t *h, hil_request *r) {
    if (!h->learner.plan) return HIL_UNKNOWN_COMMAND;
    hil_settings settings = hil_settings_read(h, r);
    uint32_t step = hil_arg_uint(r, "step", 0, settings.steps, 0);
    bool seeded = hil_arg_uint(r, "seeded", 0, 1, 1);
    /* Only a declared layout starts as zeros, so no other model can do without `start`. */
    hil_arg_check(r, "seeded", seeded || (h->learner.layout && step == 0));
    bool no_dataset = h->learner.predict && hil_arg_flag(r, "no_dataset");
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!no_dataset && !has_data(h)) return HIL_NO_DATASET;
    hil_dataset_label dataset = no_dataset ? (hil_dataset_label){0} : h->dataset.label;
    hil_job job = hil_job_of(h, &settings, &dataset);
    if (!hil_dataset_suits(&job)) return HIL_BAD_DATASET;
    hil_trainer_release(h);
    uint64_t started_us = hil_work_clock_us(h);
    hil_result result = hil_model_create(h, &settings, &dataset);
    if (result != HIL_OK) return result;
    if (seeded) hil_model_seed(h, step);
    hil_put_uint(h, "params", h->model.plan.params);
    hil_put_uint(h, "state_bytes", hil_memory_state_bytes(h));
    hil_put_uint(h, "us", hil_work_clock_us(h) - started_us);
    return HIL_OK;
}

static hil_result release(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_trainer_release(h);
    return HIL_OK;
}

static hil_result train(hil_t *h, hil_request *r) {
    uint32_t steps = hil_arg_uint(r, "steps", 0, UINT32_MAX, UINT32_MAX);
    bool probe = hil_arg_flag(r, "probe"), count = hil_arg_flag(r, "count");
    hil_result result = hil_args_valid(r) ? hil_trainer_start(h, steps) : HIL_BAD_ARGUMENT;
    if (result != HIL_OK) return result;
    h->model.job.probe = probe;
    h->model.job.count = count;
    hil_put_uint(h, "until", h->trainer.until);
    return HIL_OK;
}

static hil_result stop(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_trainer_stop(h);
    return HIL_OK;
}

static hil_result steps(hil_t *h, hil_request *r) {
    const hil_model *model = &h->model;
    uint32_t first = hil_arg_needed_uint(r, "first", 1, UINT32_MAX);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!hil_current_job(h) && !h->trainer.running) return HIL_NO_MODEL;
    uint32_t last = model->progress.step, oldest = last + 1 - model->recent_count, count = 0;
    if (first < oldest) first = oldest;
    hil_step_record records[STEPS_PER_REPLY];
    for (; count < STEPS_PER_REPLY && first + count <= last; count++)
        records[count] = model->recent[(first + count) % HIL_RECENT_STEPS];
    hil_put_uint(h, "first", first);
    hil_put_base64(h, "data", records, count * sizeof records[0]);
    hil_put_uint(h, "examples", model->batch);
    return HIL_OK;
}

static hil_result history(hil_t *h, hil_request *r) {
    uint32_t first = hil_arg_needed_uint(r, "first", 0, UINT32_MAX);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!hil_current_job(h) && !h->trainer.running) return HIL_NO_MODEL;
    uint32_t total = h->model.history.count;
    first = hil_min(first, total);
    hil_put_uint(h, "total", total);
    hil_put_base64(h, "data", h->model.history.points + first,
                   hil_min(POINTS_PER_REPLY, total - first) * sizeof(hil_history_point));
    return HIL_OK;
}

static hil_result metrics(hil_t *h, hil_request *r) {
    static const char *const takes[] = {"last", "min", "max", NULL};
    uint32_t take = hil_arg_word(r, "take", takes);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    const hil_metric *all = h->model.metrics;
    for (const hil_metric *m = all; m < all + HIL_MAX_METRICS && m->name; m++)
        hil_put_real(h, m->name, take == 0 ? m->value : take == 1 ? m->lowest : m->highest);
    return HIL_OK;
}

const hil_command hil_model_commands[] = {
    {"setting", setting, HIL_AT_ONCE},
    {"plan", plan, HIL_BETWEEN_STEPS},
    {"configure", configure, HIL_WHEN_FREE},
    {"release", release, HIL_WHEN_FREE},
    {"stop", stop, HIL_AT_ONCE},
    {"steps", steps, HIL_AT_ONCE},
    {"history", history, HIL_AT_ONCE},
    {"metrics", metrics, HIL_AT_ONCE},
    {0},
};

const hil_command hil_training_commands[] = {{"train", train, HIL_WHEN_STOPPED}, {0}};
