/* The board's counters. With `known_counts` it makes up all that the xtensa board counts, so that a
 * suite can check a meter's arithmetic exactly. hil/checks/counters.py makes the same figures. */
#include "host.h"

#define FIELDS 10u /* of nn_cpu_counts, in core/nn/cpu_counts.h */
#define LEAST_TICKS (1u << 30)
#define KNOWN_SECTIONS 32u /* after which the costs repeat */

static uint32_t ticks, counts[FIELDS];
static uint32_t partitions; /* how many have been counted in parallel sections since boot */
static bool is_parallel, is_measuring;

/* A quarter of the figures are 0. */
static uint32_t figure(uint32_t key, uint32_t field) {
    uint32_t number = 16 * key + field + 1, word = number * number * 0x9E3779B9u;
    return word >> 16 & 3 ? word >> 5 : 0;
}

/* A meter reads the counts before and after each piece of work, so the first reading adds its cost.
 * Each partition of a parallel section has a cost of its own, and all other work has the same. */
void nn_read_cpu_counts(uint32_t now[FIELDS]) {
    if (!(board.modes & MODE_KNOWN_COUNTS)) return;
    __builtin_memcpy(now, counts, sizeof counts);
    is_measuring = !is_measuring;
    if (!is_measuring) return;
    uint32_t key = is_parallel ? 1 + partitions++ % (2 * KNOWN_SECTIONS) : 0;
    ticks += LEAST_TICKS + figure(key, 0);
    for (uint32_t i = 0; i < FIELDS; i++) counts[i] += figure(key, i + 1);
}

void counts_run_parallel(hil_work *work, void *context) {
    is_parallel = true;
    work(context, 0);
    work(context, 1);
    is_parallel = false;
}

uint32_t port_counter(void) {
    return board.modes & MODE_KNOWN_COUNTS ? ticks : (uint32_t)workers_clock_ns();
}
