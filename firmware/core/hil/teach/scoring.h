/* Scores the model on held-out examples, in percent. The score is the accuracy for classes and for
 * binary labels, and the share of the variance that is explained (R squared) for real labels. */
#ifndef HIL_SCORING_H
#define HIL_SCORING_H

#include "hil/state.h"

typedef enum { HIL_JOB_HELDOUT, HIL_TAUGHT_HELDOUT } hil_heldout_set;

uint32_t hil_heldout_set_size(const hil_t *h, hil_heldout_set set);

/* `outputs` is room for one prediction. The taught examples must be mapped. An empty set scores
 * NaN, and an output that is not finite is a failure. */
hil_result hil_score(hil_t *h, hil_heldout_set set, float *outputs, float *score);

/* Runs the learner's `predict`, and checks that its outputs are finite. */
hil_result hil_run_model(hil_t *h, const void *input, float *outputs);

#endif
