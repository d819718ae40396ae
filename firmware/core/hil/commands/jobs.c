/* Commands about the stored job. */
#include "hil/commands/commands.h"
#include "hil/protocol/link.h"
#include "hil/run/settings.h"
#include "hil/run/trainer.h"
#include "hil/store/job.h"
#include "hil/store/limits.h"
#include "hil/store/manifest.h"
#include "hil/store/slot.h"
#include "hil/teach/area.h"
#include "hil/teach/lesson.h"

static const char *const modes[] = {[HIL_ATTACHED] = "attached",
                                    [HIL_DETACHED] = "detached",
                                    [HIL_TRIAL] = "trial",
                                    [HIL_ENDLESS] = "endless",
                                    NULL};

/* Until its first checkpoint, a job is restored from its seed alone. So the model must be
 * untrained, unless the host wrote its state, in which case a checkpoint is stored with the job. */
static hil_result check_storable(hil_t *h, hil_request *r) {
    const hil_model *model = &h->model;
    const char *unstorable = hil_settings_unstorable(h, &model->settings);
    bool at_start = model->written || model->progress.step == 0;
    if (!hil_arg_check(r, unstorable, !unstorable) ||
        !hil_arg_check(r, "step", at_start && hil_trainer_failure(h) == HIL_OK))
        return HIL_BAD_ARGUMENT;
    if (model->job.dataset.length && !model->job.data) return HIL_NO_DATASET;
    return model->written ? hil_model_verify(h) : HIL_OK;
}

hil_result hil_answer_store(hil_t *h, hil_request *r, const hil_store_options *options) {
    hil_result result = check_storable(h, r);
    if (result != HIL_OK) return result;
    result = hil_store_create(h, options);
    if (result == HIL_NO_FLASH) {
        hil_put_uint(h, "needed",
                     hil_slot_offset(&h->model.plan, &h->model.job.dataset, HIL_SLOTS));
        hil_put_uint(h, "free", h->identity.store_bytes);
    }
    return result;
}

/* Clears a word in each later block of the empty slots. A trial's first checkpoints then show that
 * a slot is wholly erased, which would otherwise take two more checkpoints. */
static hil_result mark_slots_used(hil_t *h) {
    const hil_store *store = &h->store;
    uint64_t slot_bytes = hil_slot_bytes(&h->model.plan);
    for (unsigned slot = store->next_slot; slot < HIL_SLOTS; slot++)
        for (uint32_t at = HIL_FLASH_BLOCK; at < slot_bytes; at += HIL_FLASH_BLOCK)
            if (!hil_nor_set_mark(h, hil_slot_at(&store->manifest, slot) + at)) return HIL_FLASH;
    return HIL_OK;
}

static hil_result store(hil_t *h, hil_request *r) {
    hil_store_options options;
    hil_arg_require(r, "mode");
    options.mode = hil_arg_word(r, "mode", modes);
    hil_arg_check(r, "mode", options.mode != HIL_ENDLESS);
    options.checkpoint_every = hil_arg_uint(r, "checkpoint_every", 0, UINT32_MAX, 0);
    options.eval_every = hil_arg_uint(r, "eval_every", 0, UINT32_MAX, 0);
    options.eval_examples = hil_arg_uint(r, "eval_windows", 1, UINT32_MAX, 128);
    hil_result result = hil_args_valid_with_model(h, r);
    uint64_t started_us = hil_work_clock_us(h);
    if (result == HIL_OK) result = hil_answer_store(h, r, &options);
    if (result == HIL_OK && options.mode == HIL_TRIAL) result = mark_slots_used(h);
    if (result == HIL_OK) hil_put_uint(h, "us", hil_work_clock_us(h) - started_us);
    return result;
}

static hil_result checkpoint(hil_t *h, hil_request *r) {
    hil_result result = hil_args_valid(r) ? hil_trainer_checkpoint(h) : HIL_BAD_ARGUMENT;
    if (result != HIL_OK) return result;
    hil_put_uint(h, "step", h->store.saved.progress.step);
    hil_put_uint(h, "us", h->store.saved.checkpoint_us);
    return HIL_OK;
}

static hil_result load(hil_t *h, hil_request *r) {
    bool salvage = hil_arg_flag(r, "salvage");
    hil_result result = hil_args_valid(r) ? hil_trainer_load(h, salvage) : HIL_BAD_ARGUMENT;
    if (result == HIL_OK) hil_put_uint(h, "step", h->model.progress.step);
    return result;
}

/* Goes back one checkpoint, because a diverged job's newest one may be finite but useless. */
static hil_result rewind_job(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_result result = h->store.loaded && h->store.diverged ? hil_store_rewind(h) : HIL_NO_JOB;
    if (result == HIL_OK) hil_put_uint(h, "step", h->model.progress.step);
    return result;
}

hil_result hil_answer_job(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (h->store.found != HIL_RECORD_VALID) return hil_store_job_error(h);
    const hil_manifest *m = &h->store.manifest;
    hil_put_word(h, "mode", modes[m->options.mode]);
    hil_put_hex(h, "sha256", m->dataset.sha256, sizeof m->dataset.sha256);
    hil_put_uint(h, "dataset_bytes", m->dataset.length);
    hil_settings_put(h, &m->settings);
    hil_put_uint(h, "seeded", m->seeded);
    if (!m->seeded) hil_put_hex(h, "init_hash", m->init_hash, sizeof m->init_hash);
    hil_put_real(h, "first_heldout", m->first_heldout);
    hil_put_uint(h, "checkpoint_every", m->options.checkpoint_every);
    hil_put_uint(h, "eval_every", m->options.eval_every);
    hil_put_uint(h, "eval_windows", m->options.eval_examples);
    hil_put_uint(h, "exported", h->store.exported);
    hil_limits_put(h);
    return HIL_OK;
}

/* What was taught is released only by a host that names its revision, and so has read it all. */
static hil_result exported(hil_t *h, hil_request *r) {
    uint32_t revision = hil_arg_uint(r, "revision", 0, UINT32_MAX, 0);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    bool read_all = revision == hil_area_revision(h) && !hil_lesson_is_running(h);
    if (read_all && hil_area_set_guarded(h, false) != HIL_OK) return HIL_FLASH;
    bool over = hil_store_job_state(h) == HIL_JOB_FINISHED || h->store.diverged;
    return over ? hil_store_mark_exported(h) : hil_store_job_error(h);
}

static hil_result discard(hil_t *h, hil_request *r) {
    hil_arg_needed_uint(r, "confirm", 1, 1);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_trainer_release(h);
    return hil_store_discard(h);
}

static hil_result discard_foreign_job(hil_t *h, hil_request *r) {
    hil_arg_needed_uint(r, "confirm", 1, 1);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    bool erased = hil_manifest_erase(h);
    hil_store_notice_job(h);
    return erased ? HIL_OK : HIL_FLASH;
}

/* For an app that runs no jobs, but must not destroy another's unasked. */
const hil_command hil_foreign_job_commands[] = {{"discard", discard_foreign_job, HIL_BETWEEN_STEPS},
                                                {0}};

const hil_command hil_job_commands[] = {
    {"load", load, HIL_BETWEEN_STEPS},
    {"job", hil_answer_job, HIL_AT_ONCE},
    {"discard", discard, HIL_BETWEEN_STEPS},
    {0},
};

const hil_command hil_training_job_commands[] = {
    {"store", store, HIL_WHEN_FREE},
    {"checkpoint", checkpoint, HIL_BETWEEN_STEPS},
    {"rewind", rewind_job, HIL_WHEN_STOPPED},
    {"exported", exported, HIL_WHEN_STOPPED},
    {"limits", hil_limits_answer, HIL_WHEN_STOPPED},
    {0},
};
