#include "cpu_counts.h"

#ifdef NN_TALLIES
#define PSRAM_CYCLES_PER_BYTE 3u

static uint64_t pending[2][NN_TALLY_KINDS], totals[NN_TALLY_KINDS];

/* A host program that is not the virtual board has no such counts. */
__attribute__((weak)) void nn_read_cpu_counts(nn_cpu_counts *now) { (void)now; }

void nn_tally(unsigned worker, nn_tally_kind kind, uint64_t amount) {
    pending[worker][kind] += amount;
    if (kind == NN_TALLY_COPIED || kind == NN_TALLY_WARMED)
        pending[worker][NN_TALLY_CYCLES] += PSRAM_CYCLES_PER_BYTE * amount;
}

void nn_tally_clear(void) {
    __builtin_memset(totals, 0, sizeof totals);
    __builtin_memset(pending, 0, sizeof pending);
}

void nn_tally_close(bool overlapped) {
    for (unsigned kind = 0; kind < NN_TALLY_KINDS; kind++)
        totals[kind] += pending[0][kind] + pending[1][kind];
    unsigned idler = pending[1][NN_TALLY_CYCLES] < pending[0][NN_TALLY_CYCLES];
    if (overlapped) totals[NN_TALLY_OVERLAPPED] += pending[idler][NN_TALLY_CYCLES];
    __builtin_memset(pending, 0, sizeof pending);
}

bool nn_tally_read(uint32_t kind, char *name, uint64_t *value) {
    static const char names[NN_TALLY_KINDS][16] = {
        "cycles", "copied", "copied_slowly", "warmed", "flushes", "pauses", "overlapped",
    };
    if (kind >= NN_TALLY_KINDS) return false;
    __builtin_memcpy(name, names[kind], sizeof *names);
    *value = totals[kind];
    return true;
}
#endif
