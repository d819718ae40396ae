/* The kinds of app, except for hil/stream.h's. */
#include "hil/app_kind.h"
#include "hil/commands/commands.h"
#include "hil/config.h"
#include "hil/run/layout.h"
#include "hil/run/schedule.h"
#include "hil/run/screen.h"
#include "hil/run/trainer.h"
#include "hil/store/job.h"
#include "hil/store/stored_dataset.h"
#include "hil/teach/area.h"
#include "hil/teach/lesson.h"
#include "hil/teach/signature.h"

const hil_app_kind hil_command_app = {
    .commands = (const hil_command *const[]){hil_device_commands, hil_psram_commands,
                                             hil_foreign_job_commands, NULL},
    .find_job = hil_store_notice_job,
    .show = hil_screen_show_idle,
};

/* ---- Training ---- */

#define TRAINER_COMMANDS                                                                           \
    hil_device_commands, hil_psram_commands, hil_model_commands, hil_state_commands,               \
        hil_job_commands, hil_upload_commands, hil_training_commands, hil_evaluation_commands,     \
        hil_training_job_commands

#define TRAINER_MEMBERS                                                                            \
    .find_job = find_job, .show = hil_screen_show_run, .forecast = hil_forecast_run,               \
    .erase_around_dataset = hil_stored_dataset_erase_around,                                       \
    .write_dataset = hil_stored_dataset_write, .load_dataset = hil_stored_dataset_load

static void find_job(hil_t *h) {
    hil_store_boot(h);
    hil_store_count_crashes(h);
}

static const char *check_trainer(hil_t *h) { return hil_learner_problem(&h->learner, true); }

static bool train(hil_t *h, uint32_t *wait_ms) {
    (void)wait_ms;
    if (!hil_trainer_has_work(h)) return false;
    hil_trainer_poll(h);
    return true;
}

const hil_app_kind hil_trainer_app = {
    .commands = (const hil_command *const[]){TRAINER_COMMANDS, NULL},
    .prepare = check_trainer,
    .work = train,
    .has_work = hil_trainer_has_work,
    TRAINER_MEMBERS,
};

/* ---- Training, predicting and being taught ---- */

static const char *prepare(hil_t *h) {
    const char *problem = check_trainer(h);
    if (!problem && h->learner.predict) problem = hil_signature_problem(&h->learner);
    if (!problem && h->learner.layout) hil_layout_complete(&h->learner);
    return problem;
}

static void reopen_teaching_area(hil_t *h) {
    hil_area_close(h);
    hil_area_open(h);
}

static bool train_or_teach(hil_t *h, uint32_t *wait_ms) {
    bool worked = train(h, wait_ms);
    if (!worked && hil_lesson_is_running(h) && !hil_trainer_is_held(h)) {
        hil_lesson_poll(h);
        worked = true;
    }
    hil_teaching_ready(h); /* The last command or step may have loaded a finished job. */
    return worked;
}

static bool has_work(hil_t *h) { return hil_trainer_has_work(h) || hil_lesson_is_running(h); }

#define FULL_MEMBERS                                                                               \
    .prepare = prepare, .job_changed = reopen_teaching_area, .work = train_or_teach,               \
    .has_work = has_work, .guards_teaching = hil_area_is_guarded, TRAINER_MEMBERS

static const hil_app_kind full_app = {
    .commands = (const hil_command *const[]){TRAINER_COMMANDS, NULL}, FULL_MEMBERS};

static const hil_app_kind teachable_app = {
    .commands = (const hil_command *const[]){hil_teaching_commands, TRAINER_COMMANDS, NULL},
    FULL_MEMBERS};

const char *hil_init(hil_t *h, const hil_config *config) {
    bool predicts = config->learner && config->learner->predict;
    const char *problem = hil_init_as(h, config, predicts ? &teachable_app : &full_app);
    if (problem || !predicts || hil_store_job_state(h) != HIL_JOB_FINISHED) return problem;
    /* A model that can predict is ready as soon as this returns. Loading may find a damaged
     * checkpoint, which leaves steps to train again. */
    if (hil_trainer_load(h, true) == HIL_OK) hil_trainer_boot(h);
    hil_teaching_ready(h);
    return NULL;
}
