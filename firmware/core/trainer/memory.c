#include "trainer/memory.h"

/* ESP-IDF's largest block leaves out what aligning it costs, which is under 64 bytes. */
#define ALIGNING_BYTES 64u

static uint32_t free_at_boot;
static memory_shortage shortage;

static uint32_t free_now(void) {
    return port_heap_measure(HEAP_INTERNAL).free_bytes + port_heap_measure(HEAP_PSRAM).free_bytes;
}

void memory_boot(void) { free_at_boot = free_now(); }

uint32_t memory_taken_since_boot(void) {
    uint32_t now = free_now();
    return free_at_boot > now ? free_at_boot - now : 0;
}

uint32_t memory_internal_room(void) {
    uint32_t largest = port_heap_measure(HEAP_INTERNAL).largest_block_bytes;
    return largest > ALIGNING_BYTES ? largest - ALIGNING_BYTES : 1;
}

bool memory_has_room(const uint32_t needed_bytes[HEAP_COUNT]) {
    static const port_heap largest_first[] = {HEAP_PSRAM, HEAP_INTERNAL};
    for (unsigned i = 0; i < HEAP_COUNT; i++) {
        port_heap heap = largest_first[i];
        uint32_t free_bytes = port_heap_measure(heap).free_bytes;
        if (needed_bytes[heap] <= free_bytes) continue;
        shortage = (memory_shortage){heap, needed_bytes[heap], free_bytes};
        return false;
    }
    return true;
}

void memory_note_refusal(const uint32_t needed_bytes[HEAP_COUNT]) {
    int64_t least_slack = INT64_MAX;
    for (port_heap heap = 0; heap < HEAP_COUNT; heap++) {
        uint32_t largest = port_heap_measure(heap).largest_block_bytes;
        int64_t slack = (int64_t)largest - needed_bytes[heap];
        if (needed_bytes[heap] == 0 || slack >= least_slack) continue;
        least_slack = slack;
        shortage = (memory_shortage){heap, needed_bytes[heap], largest};
    }
}

memory_shortage memory_last_shortage(void) { return shortage; }
