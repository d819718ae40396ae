/* Measures the use of the heaps, and records why an allocation failed. */
#ifndef HIL_MEMORY_H
#define HIL_MEMORY_H

#include "hil/state.h"

static inline hil_heap hil_large_heap(const hil_t *h) {
    return h->identity.psram_bytes ? HIL_PSRAM : HIL_INTERNAL;
}

void hil_memory_boot(hil_t *h);

/* Returns the measured memory of the library and the learner, without the dataset. */
uint32_t hil_memory_state_bytes(const hil_t *h);

/* Returns the largest allocation of internal RAM that cannot fail. The result is never 0. */
uint32_t hil_memory_internal_room(const hil_t *h);

/* Returns whether each heap has this many free bytes in total. If not, it records the shortage. */
bool hil_memory_has_room(hil_t *h, const uint32_t needed_bytes[HIL_HEAPS]);

/* Allocates from the large heap. If that fails, it records the shortage and returns NULL. */
void *hil_memory_take_large(hil_t *h, uint32_t bytes);

/* Records why an allocation failed although the heap had enough free bytes in total. */
void hil_memory_record_failure(hil_t *h, const uint32_t needed_bytes[HIL_HEAPS]);

#endif
