#include "hil/run/memory.h"

#include "hil/scalar.h"

/* ESP-IDF reports its largest free block without the cost of alignment, which is under 64 bytes. */
#define ALIGNING_BYTES 64u

static uint32_t free_now(const hil_t *h) {
    return h->platform.heap_stats(HIL_INTERNAL).free_bytes +
           h->platform.heap_stats(HIL_PSRAM).free_bytes;
}

void hil_memory_boot(hil_t *h) { h->memory.free_at_boot = free_now(h); }

uint32_t hil_memory_state_bytes(const hil_t *h) {
    uint32_t taken = h->memory.free_at_boot - hil_min(h->memory.free_at_boot, free_now(h));
    return taken - hil_min(taken, h->dataset.heap_bytes) + h->identity.static_bytes;
}

uint32_t hil_memory_internal_room(const hil_t *h) {
    uint32_t largest = h->platform.heap_stats(HIL_INTERNAL).largest_block_bytes;
    return largest > ALIGNING_BYTES ? largest - ALIGNING_BYTES : 1;
}

bool hil_memory_has_room(hil_t *h, const uint32_t needed_bytes[HIL_HEAPS]) {
    static const hil_heap largest_first[] = {HIL_PSRAM, HIL_INTERNAL};
    for (unsigned i = 0; i < HIL_HEAPS; i++) {
        hil_heap heap = largest_first[i];
        uint32_t free_bytes = h->platform.heap_stats(heap).free_bytes;
        if (needed_bytes[heap] <= free_bytes) continue;
        h->memory.shortage = (hil_shortage){heap, needed_bytes[heap], free_bytes};
        return false;
    }
    return true;
}

void hil_memory_record_failure(hil_t *h, const uint32_t needed_bytes[HIL_HEAPS]) {
    int64_t least_slack = INT64_MAX;
    for (hil_heap heap = 0; heap < HIL_HEAPS; heap++) {
        uint32_t largest = h->platform.heap_stats(heap).largest_block_bytes;
        int64_t slack = (int64_t)largest - needed_bytes[heap];
        if (needed_bytes[heap] == 0 || slack >= least_slack) continue;
        least_slack = slack;
        h->memory.shortage = (hil_shortage){heap, needed_bytes[heap], largest};
    }
}

void *hil_memory_take_large(hil_t *h, uint32_t bytes) {
    uint32_t needed[HIL_HEAPS] = {0};
    needed[hil_large_heap(h)] = bytes;
    if (!hil_memory_has_room(h, needed)) return NULL;
    void *block = h->platform.alloc(hil_large_heap(h), bytes);
    if (!block) hil_memory_record_failure(h, needed);
    return block;
}
