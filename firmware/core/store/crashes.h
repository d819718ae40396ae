/* The crashes since the stored job's newest checkpoint, counted in flash. */
#ifndef CRASHES_H
#define CRASHES_H

#include <stdbool.h>
#include <stdint.h>

#define CRASH_LIMIT 3u

typedef struct {
    uint32_t count;
    const char *reason; /* the last one's reset reason; NULL with no crash */
} crash_tally;

/* Counts this boot too, when its reset reason is a crash. */
crash_tally crashes_count(const char *reset_reason);

bool crashes_clear(void);

#endif
