/* Decides when a stored job checkpoints and evaluates, and estimates the time that is left. */
#ifndef HIL_SCHEDULE_H
#define HIL_SCHEDULE_H

#include "hil/state.h"

/* Returns the stored job's current checkpoint interval in steps, or 0 if there is no job. */
uint32_t hil_checkpoint_interval(const hil_t *h);

/* Call these after each step of the loaded job. Both return true after the last step. */
bool hil_checkpoint_due(const hil_t *h);
bool hil_evaluation_due(const hil_t *h);

/* Estimates the rest of a run. Only a `stored` one also has checkpoints and evaluations. */
uint32_t hil_seconds_left(hil_t *h, const hil_progress *progress, uint32_t steps, bool stored);

/* The model's progress, or the stored job's when no model is in memory. */
typedef struct {
    hil_progress progress;
    uint32_t steps, left_s;
} hil_run_summary;

hil_run_summary hil_summarize_run(hil_t *h);

#endif
