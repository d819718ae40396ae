/* Tallies of what changes only the speed. The `virtual` board counts no instructions, so its suites
 * hold these to limits. They repeat exactly, and a build for a chip leaves them out. */
#ifndef NN_TALLY_H
#define NN_TALLY_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    NN_TALLY_CYCLES, /* as the layers estimate them */
    NN_TALLY_COPIED, /* These three are bytes. */
    NN_TALLY_COPIED_SLOWLY,
    NN_TALLY_WARMED,
    NN_TALLY_FLUSHES,
    NN_TALLY_PAUSES,
    NN_TALLY_OVERLAPPED, /* the cycles in which both workers are busy */
    NN_TALLY_KINDS,
} nn_tally_kind;

/* A meter gives the tallies from this index on, so that a list of its counters never shows them. */
#define NN_FIRST_TALLY 60000u

#if __STDC_HOSTED__ && (defined(__unix__) || defined(__APPLE__))
#define NN_TALLIES 1
void nn_tally(unsigned worker, nn_tally_kind kind, uint64_t amount);

/* The meter calls these. The totals are of all work from `clear` to the last `close`. */
void nn_tally_clear(void);
void nn_tally_close(bool overlapped);
bool nn_tally_read(uint32_t kind, char *name, uint64_t *value);
#else
#define nn_tally(worker, kind, amount) ((void)0)
#define nn_tally_clear() ((void)0)
#define nn_tally_close(overlapped) ((void)0)
#endif

#endif
