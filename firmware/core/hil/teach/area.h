/* The teaching area is the flash behind a finished job. A record beside the job's manifest
 * describes it, so whatever discards the job discards its teaching too. */
#ifndef HIL_AREA_H
#define HIL_AREA_H

#include "hil/state.h"

/* Reads what the stored job has been taught. Call it after hil_store_boot(). */
void hil_area_open(hil_t *h);

/* Drops from memory all that is known of the area, once its job has been discarded. */
void hil_area_close(hil_t *h);

/* Returns the layout that the area has or would get. Its capacity is 0 if it does not fit, and
 * `*needed_bytes` is then the size of the smallest partition in which it would. */
hil_teaching_area hil_area_layout(const hil_t *h, uint64_t *needed_bytes);

/* Creates the area, unless it exists. The job must be loaded. */
hil_result hil_area_create(hil_t *h);

/* Returns a number that rises with each example that is added and each lesson that is saved. */
static inline uint32_t hil_area_revision(const hil_t *h) {
    return h->teaching.examples.last_number + h->teaching.last_sequence;
}

/* Returns whether the area holds anything that no host has exported. */
bool hil_area_is_guarded(const hil_t *h);
hil_result hil_area_set_guarded(hil_t *h, bool guarded);

#endif
