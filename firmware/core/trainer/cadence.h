/* When a stored job checkpoints and evaluates, and so how long the rest of a run takes. */
#ifndef CADENCE_H
#define CADENCE_H

#include "trainer/model.h"

void cadence_boot(uint32_t checkpoint_floor_ms);

/* The stored job's interval in force, in steps; 0 with no job. */
uint32_t cadence_checkpoint_every(void);

/* For the loaded job, after a step. Both are due after the last. */
bool cadence_checkpoint_due(void);
bool cadence_evaluation_due(void);

/* The model's progress, or the stored job's when no model is in memory. */
typedef struct {
    model_progress progress;
    uint32_t steps, left_s;
} run_outlook;

run_outlook cadence_outlook(void);

#endif
