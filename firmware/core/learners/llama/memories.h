/* Decides which of the three memories each part of a model lies in. The arena holds the parts. */
#ifndef LLAMA_MEMORIES_H
#define LLAMA_MEMORIES_H

#include "hil/state.h"
#include "nn/meter.h"

typedef enum { MEMORY_INTERNAL, MEMORY_PSRAM, MEMORY_FLASH, MEMORIES } memory; /* fastest first */

typedef struct {
    void *at; /* NULL when nothing had room */
    memory in;
} region;

typedef struct {
    hil_arena arena;
    hil_allocator allocator;
    memory fastest;           /* the fastest memory that weights and the cache may use */
    uint32_t room[HIL_HEAPS]; /* what each heap can still give */
    uint32_t held[MEMORIES];  /* the bytes in each */
    hil_shortage shortage;    /* describes the first allocation that failed, or is all zeros */
    uint8_t *reserved;        /* internal RAM that is set aside for copies of the image */
    uint32_t reserved_bytes;
} memories;

void llama_memories_open(memories *m, const hil_platform *platform, memory fastest);
void llama_memories_close(memories *m);

/* Allocates zeroed memory in the first heap from `first` to `last` that has room. */
region llama_memories_take(memories *m, uint32_t bytes, memory first, memory last);

/* Sets aside one block of internal RAM, of at most `bytes`, for the next function. That spares
 * each copy the overhead of a block of its own. */
void llama_memories_reserve(memories *m, uint32_t bytes);

/* Copies part of the image to the fastest heap that has room. With none, returns the part
 * itself. */
region llama_memories_stage(memories *m, const void *mapped, uint32_t bytes);

/* Reads one byte of each cache line in a range, so that later reads find it in the cache. */
static inline void prefetch(const void *start, uint32_t bytes) {
    const volatile uint8_t *at = start;
    for (uint32_t offset = 0; offset < bytes; offset += NN_CACHE_LINE_BYTES) (void)at[offset];
    if (bytes) (void)at[bytes - 1];
    nn_tally(0, NN_TALLY_WARMED, bytes);
}

#endif
