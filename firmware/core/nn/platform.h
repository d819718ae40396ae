/* This is all that nn/ needs from the machine. Only worker 0 calls these, except `counter`. */
#ifndef NN_PLATFORM_H
#define NN_PLATFORM_H

#include "hil/arena.h"
#include "tally.h"

typedef struct {
    void *context; /* the first argument of each callback below `memory` */
    hil_allocator memory;

    /* Runs work(argument, 0) here and work(argument, 1) on the other core, and returns when both
     * have finished. With only one core it is NULL, which changes no result. */
    void (*parallel)(void *context, void (*work)(void *argument, unsigned worker), void *argument);

    /* Returns the calling worker's count of instructions, cycles or nanoseconds, which may wrap.
     * This callback may be NULL. */
    uint32_t (*counter)(void *context);

    /* This is called between parallel sections, while the other worker is idle. It must not change
     * the model, and may be NULL. */
    void (*pause)(void *context);

    /* Writes every changed line of the data cache back to PSRAM. This callback may be NULL. */
    void (*flush)(void *context);
} nn_platform;

static inline uint32_t nn_platform_counter(const nn_platform *platform) {
    return platform->counter ? platform->counter(platform->context) : 0;
}

static inline void nn_platform_pause(const nn_platform *platform) {
    nn_tally(0, NN_TALLY_PAUSES, 1);
    if (platform->pause) platform->pause(platform->context);
}

/* Worker 1 may not touch PSRAM in a parallel section, because the ESP32-S3 can lose writes when
 * both cores use it (docs/speed.md). The exception is that both workers may read it after this
 * call, until somebody writes it. Call this between parallel sections. */
static inline void nn_platform_flush(const nn_platform *platform) {
    nn_tally(0, NN_TALLY_FLUSHES, 1);
    if (platform->flush) platform->flush(platform->context);
}

#endif
