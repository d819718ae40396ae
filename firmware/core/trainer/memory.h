/* What training takes from the heaps, and why something did not fit. */
#ifndef TRAINER_MEMORY_H
#define TRAINER_MEMORY_H

#include "port.h"

typedef struct {
    port_heap heap;
    uint32_t needed_bytes;
    uint32_t free_bytes; /* the largest block, when it is that and not the total which binds */
} memory_shortage;

void memory_boot(void);

/* Both heaps together. */
uint32_t memory_taken_since_boot(void);

/* The most that one allocation is sure to get of internal RAM; never 0. */
uint32_t memory_internal_room(void);

/* Whether each heap has this much free in all. If not, records the shortage. */
bool memory_has_room(const uint32_t needed_bytes[HEAP_COUNT]);

/* Records why an allocation failed although there was room in all. */
void memory_note_refusal(const uint32_t needed_bytes[HEAP_COUNT]);

memory_shortage memory_last_shortage(void);

#endif
