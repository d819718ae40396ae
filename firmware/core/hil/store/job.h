/* The lifecycle of the stored job: it is stored, checkpointed, loaded, ended and discarded. */
#ifndef HIL_JOB_H
#define HIL_JOB_H

#include "hil/state.h"

typedef enum {
    HIL_JOB_NONE,
    HIL_JOB_UNFINISHED,
    HIL_JOB_FINISHED,
    HIL_JOB_FAILED,
    HIL_JOB_UNKNOWN,
    HIL_JOB_DAMAGED,
    HIL_JOB_ENDLESS
} hil_job_state;

/* Finds the stored job and its newest checkpoint, without loading them. */
void hil_store_boot(hil_t *h);

/* Call this next, to count the last boot if it crashed. An endless job does not count them, since
 * nobody is there to start it again. */
void hil_store_count_crashes(hil_t *h);

/* In place of those, for an app that runs no jobs: finds only whether there is one to guard. */
void hil_store_notice_job(hil_t *h);

hil_job_state hil_store_job_state(const hil_t *h);
hil_result hil_store_failure(const hil_t *h); /* why the job is HIL_JOB_FAILED */
bool hil_store_is_guarded(const hil_t *h);

/* Returns the error for a command that cannot run on the job that is stored, or without one. */
static inline hil_result hil_store_job_error(const hil_t *h) {
    return hil_store_is_guarded(h) ? HIL_GUARDED : HIL_NO_JOB;
}

/* Stores the model in memory as the job. It must be untrained, or written by the host. */
hil_result hil_store_create(hil_t *h, const hil_store_options *options);

/* Replaces the dataset and the model with the job's, from its newest valid checkpoint. With
 * `salvage`, a damaged dataset is left out: the weights can then be read, but not trained. */
hil_result hil_store_load(hil_t *h, bool salvage);

/* Loads the checkpoint before the newest one. The job must be loaded, and must not train again. */
hil_result hil_store_rewind(hil_t *h);

/* Erases one more sector for the next checkpoint. Returns false when done, or on a failure. */
bool hil_store_erase_ahead(hil_t *h);

/* Saves the loaded model, which must have passed hil_model_verify(). */
hil_result hil_store_checkpoint(hil_t *h);

/* Keeps the newest checkpoint from being overwritten, in place of any that was kept before. The
 * job must have more than two slots. */
void hil_store_keep_newest(hil_t *h);

/* Reads the record of the checkpoint that is kept. Returns its offset, or 0 if there is none. */
uint32_t hil_store_read_kept(const hil_t *h, hil_checkpoint *kept);

hil_result hil_store_clear_crashes(hil_t *h);
hil_result hil_store_mark_exported(hil_t *h);
void hil_store_mark_diverged(hil_t *h);
hil_result hil_store_discard(hil_t *h);

#endif
