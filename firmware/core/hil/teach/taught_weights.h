/* The weights that lessons have saved. They take turns in a few slots, and the deployed model's
 * checkpoint is never written, so the board can always go back to it. */
#ifndef HIL_TAUGHT_WEIGHTS_H
#define HIL_TAUGHT_WEIGHTS_H

#include "hil/state.h"

uint32_t hil_taught_slot_bytes(uint32_t weights_bytes);

/* Adopts the newest saved lesson whose sequence is below `before`. If there is none, or if it was
 * reverted, that is the deployed model. */
hil_result hil_taught_find(hil_t *h, uint32_t before);

/* Starts the model afresh, and gives it the weights in use. Damaged weights give way to those of
 * the lesson before. If nothing can be loaded, the model is released. */
hil_result hil_taught_restore(hil_t *h);

/* Takes one small step of saving the model's weights for its lesson. The lesson's record is written
 * last, and `*done` is then set. */
hil_result hil_taught_save_more(hil_t *h, bool *done);

/* Goes back to the deployed model in flash. The model in memory must then be restored. */
bool hil_taught_revert(hil_t *h);

#endif
