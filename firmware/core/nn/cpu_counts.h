/* The xtensa board counts these beside instructions. They are zero on any other board, unless a
 * suite has the virtual board make them up. Each count wraps. */
#ifndef NN_CPU_COUNTS_H
#define NN_CPU_COUNTS_H

#include "tally.h"

typedef struct {
    uint32_t stalls;        /* cycles in which the chip would start no instruction */
    uint32_t loads, stores; /* loads and stores of four floats at once */
    uint32_t int8_mac;      /* multiply-adds in the vector unit's int8 matmuls */
    uint32_t int8_cycles;   /* instructions and stalls in the int8 matmul functions */
    uint32_t int8_slack;    /* the extra cycles that those would take at the cautious rate */
    uint32_t bus_cycles;    /* cycles of waiting for the transfers below, and for flushes */
    uint32_t psram_fills, psram_writebacks, flash_fills; /* cache lines that crossed the bus */
} nn_cpu_counts;

#define NN_CACHE_LINE_BYTES 64u

/* ports/qemu/start.S and ports/host/counts.c define this. */
void nn_read_cpu_counts(nn_cpu_counts *now);

static inline nn_cpu_counts nn_cpu_counts_now(void) {
    nn_cpu_counts now = {0};
#if defined(XTENSA_COUNTED) || defined(NN_TALLIES)
    nn_read_cpu_counts(&now);
#endif
    return now;
}

static inline nn_cpu_counts nn_cpu_counts_since(const nn_cpu_counts *then) {
    nn_cpu_counts now = nn_cpu_counts_now();
    return (nn_cpu_counts){now.stalls - then->stalls,
                           now.loads - then->loads,
                           now.stores - then->stores,
                           now.int8_mac - then->int8_mac,
                           now.int8_cycles - then->int8_cycles,
                           now.int8_slack - then->int8_slack,
                           now.bus_cycles - then->bus_cycles,
                           now.psram_fills - then->psram_fills,
                           now.psram_writebacks - then->psram_writebacks,
                           now.flash_fills - then->flash_fills};
}

#endif
