/* Training in the background, a step at a time, with a stored job's evaluations and checkpoints. */
#ifndef HIL_TRAINER_H
#define HIL_TRAINER_H

#include "hil/run/model.h"

/* Call this after hil_store_boot(). An unfinished job is loaded and resumed at the first poll. */
void hil_trainer_boot(hil_t *h);

/* Returns true if training is running and has not been paused by hil_trainer_hold(). */
bool hil_trainer_has_work(hil_t *h);
void hil_trainer_poll(hil_t *h);

/* Trains at most this many more steps. */
hil_result hil_trainer_start(hil_t *h, uint32_t steps);
void hil_trainer_stop(hil_t *h);

/* Pauses training and lessons for a few seconds, so that the weights do not change while the host
 * reads. */
void hil_trainer_hold(hil_t *h);
bool hil_trainer_is_held(hil_t *h);

/* Call these only between steps. */
hil_result hil_trainer_checkpoint(hil_t *h);
hil_result hil_trainer_load(hil_t *h, bool salvage);
void hil_trainer_release(hil_t *h); /* ends training, frees the model and forgets its failure */

/* Returns why training failed or, if there is no model, why the stored job failed. */
hil_result hil_trainer_failure(const hil_t *h);

/* Adds the fields of a `status` reply. */
void hil_put_status(hil_t *h);

#endif
