/* PSRAM, watched by the model of the cache, which sees every access. */
#include "cache.h"
#include "cpu.h"

uint8_t *machine_psram(void) {
    static _Alignas(64) uint8_t psram[MACHINE_PSRAM_BYTES];
    return (uint8_t *)((uintptr_t)psram + EXTERNAL_OFFSET);
}

void machine_psram_watch(unsigned accesses, unsigned forbidden) {
    (void)accesses;
    cpu_cache.seen = 0;
    cpu_cache.forbidden = forbidden;
}

unsigned machine_psram_seen(void) { return cpu_cache.seen; }

void machine_allocated(hil_heap heap) { (void)heap; }
