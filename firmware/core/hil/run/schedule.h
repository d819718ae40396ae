/* Decides when a stored job checkpoints and evaluates, and estimates the time that is left. */
#ifndef HIL_SCHEDULE_H
#define HIL_SCHEDULE_H

#include "hil/state.h"

/* Call these after each step of the loaded job. Both return true after the last step. */
bool hil_checkpoint_due(const hil_t *h);
bool hil_evaluation_due(const hil_t *h);

/* The model's progress, or the stored job's when no model is in memory. */
typedef struct {
    hil_progress progress;
    uint32_t steps, left_s;
    uint32_t checkpoint_every; /* the stored job's current interval, or 0 if there is no job */
} hil_run_summary;

hil_run_summary hil_summarize_run(hil_t *h);

/* Completes the summary of a run that trains. Only a `stored` one has checkpoints and evaluations
 * in its time left. */
void hil_forecast_run(hil_t *h, hil_run_summary *run, bool stored);

#endif
