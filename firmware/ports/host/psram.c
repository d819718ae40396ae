/* PSRAM, watched through page protection. A watched access faults once, and is then allowed. */
#include "host.h"

#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2u << 20)

static uint8_t *psram;
static int protection = PROT_READ | PROT_WRITE;
static volatile unsigned seen, watched, forbidden;

uint8_t *machine_psram(void) {
    size_t bytes = MACHINE_PSRAM_BYTES + HUGE_PAGE_BYTES;
    psram = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (psram == MAP_FAILED) abort();
    psram += -(uintptr_t)psram % HUGE_PAGE_BYTES;
#ifdef MADV_HUGEPAGE /* A change of protection takes time for each page. */
    madvise(psram, MACHINE_PSRAM_BYTES, MADV_HUGEPAGE);
#endif
    return psram;
}

static void protect(void) {
    unsigned faulting = (watched & ~seen) | forbidden;
    int wanted = faulting & PSRAM_READ    ? PROT_NONE
                 : faulting & PSRAM_WRITE ? PROT_READ
                                          : PROT_READ | PROT_WRITE;
    if (wanted == protection) return;
    uint64_t start_ns = workers_clock_ns();
    if (mprotect(psram, MACHINE_PSRAM_BYTES, wanted) != 0) abort();
    protection = wanted;
    workers_set_clock_ns(start_ns); /* The watching is not the firmware's work. */
}

void machine_psram_watch(unsigned accesses, unsigned forbidden_accesses) {
    seen = 0;
    watched = accesses;
    forbidden = forbidden_accesses;
    protect();
}

unsigned machine_psram_seen(void) { return seen; }

bool psram_holds(const void *address) {
    return (uintptr_t)address - (uintptr_t)psram < MACHINE_PSRAM_BYTES;
}

/* A host does not say portably whether a fault was a load or a store. So the first fault counts as
 * a load, and a store faults again. */
bool psram_allows_fault(void) {
    unsigned access = protection == PROT_NONE ? PSRAM_READ : PSRAM_WRITE;
    if (access & forbidden) return false;
    seen |= access;
    protect();
    return true;
}
