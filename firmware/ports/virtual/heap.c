/* The N16R8's two heaps. Every block has a checksummed header before it and guard bytes after it,
 * so that a write just outside it is detected. */
#include "machine.h"

#define ALIGNMENT 16u
#define GUARD_BYTES 16u
#define GUARD_BYTE 0xba
#define UNWRITTEN 0xce /* this is -1.7e9 as a float, so that an uninitialized read shows */
#define MAIN_RAM_BYTES (250u * 1024)
#define SPARE_RAM_BYTES (50u * 1024)
/* On the chip, static data shrinks the main region. This much of it leaves MAIN_RAM_BYTES. */
#define USUAL_STATIC_BYTES (20u * 1024)
#define PSRAM_OVERHEAD_BYTES 2464u /* ESP-IDF's boot logs show about this much less as free */

typedef struct {
    uint32_t span;  /* the distance from this header to the next */
    uint32_t asked; /* the size that the caller asked for */
    uint32_t used;
    uint32_t checksum;
} header;

#define OVERHEAD ((uint32_t)sizeof(header) + GUARD_BYTES)

typedef struct {
    hil_heap heap;
    uint8_t *start, *end;
} region;

enum { REGIONS = 3 };
static region regions[REGIONS];
static uint32_t free_min_bytes[HIL_HEAPS];
static uint8_t *newest_block;

static uint32_t checksum_of(const header *h) {
    return 0xabba1234u ^ h->span ^ (h->asked * 0x9e3779b1u) ^ (h->used << 31);
}

static void set_header(header *h, uint32_t span, uint32_t asked, bool used) {
    *h = (header){.span = span, .asked = asked, .used = used};
    h->checksum = checksum_of(h);
}

static uint8_t *payload(header *h) { return (uint8_t *)(h + 1); }

static bool report_corruption(const char *what, const void *address) {
    report_hex(what, (uintptr_t)address);
    report_text("\r\n");
    return false;
}

static bool head_intact(header *h) {
    if (h->checksum == checksum_of(h) && h->used <= 1) return true;
    return report_corruption("CORRUPT HEAP: Bad head at ", h);
}

static bool tail_intact(header *h) {
    for (uint8_t *at = payload(h) + h->asked; h->used && at < (uint8_t *)h + h->span; at++)
        if (*at != GUARD_BYTE) return report_corruption("CORRUPT HEAP: Bad tail at ", at);
    return true;
}

/* Returns the block after `h`, or the first block if `h` is NULL, or NULL after the last. */
static header *next_unchecked(const region *r, header *h) {
    uint8_t *at = h ? (uint8_t *)h + h->span : r->start;
    return at < r->end ? (header *)at : NULL;
}

static header *next(const region *r, header *h) {
    h = next_unchecked(r, h);
    if (h && !head_intact(h)) machine_abort();
    return h;
}

static region make_region(hil_heap heap, uint8_t *start, uint32_t bytes, uint32_t taken) {
    uint32_t span = bytes > taken + OVERHEAD ? (bytes - taken) & ~(ALIGNMENT - 1) : 0;
    if (span) set_header((header *)start, span, 0, false);
    return (region){heap, start, start + span};
}

void heaps_start(void) {
    static _Alignas(ALIGNMENT) uint8_t main_ram[MAIN_RAM_BYTES], spare_ram[SPARE_RAM_BYTES];
    uint32_t usual =
        core_static_bytes < USUAL_STATIC_BYTES ? core_static_bytes : USUAL_STATIC_BYTES;
    regions[0] = make_region(HIL_INTERNAL, main_ram, MAIN_RAM_BYTES, core_static_bytes - usual);
    regions[1] = make_region(HIL_INTERNAL, spare_ram, SPARE_RAM_BYTES, usual);
    regions[2] = make_region(HIL_PSRAM, machine_psram(), board.psram_bytes, PSRAM_OVERHEAD_BYTES);
    for (int heap = 0; heap < HIL_HEAPS; heap++)
        free_min_bytes[heap] = port_heap_measure((hil_heap)heap).free_bytes;
}

bool heaps_hold(const void *block) {
    for (const region *r = regions; r < regions + REGIONS; r++)
        if ((uintptr_t)block - (uintptr_t)r->start < (uintptr_t)(r->end - r->start)) return true;
    return false;
}

uint32_t heap_block_bytes(const void *block) { return ((const header *)block)[-1].asked; }

void heaps_lose_psram_line(void) {
    const uint32_t line_bytes = 64;
    header *last = NULL;
    for (header *h = NULL; (h = next(&regions[REGIONS - 1], h));)
        if (h->used && h->asked >= 2 * line_bytes) last = h;
    if (last) __builtin_memset(payload(last) + last->asked / 2, 0, line_bytes);
}

hil_heap_stats port_heap_measure(hil_heap heap) {
    hil_heap_stats stats = {.free_min_bytes = free_min_bytes[heap]};
    for (const region *r = regions; r < regions + REGIONS; r++)
        for (header *h = NULL; r->heap == heap && (h = next(r, h));) {
            if (h->used) continue;
            stats.free_bytes += h->span;
            if (h->span - OVERHEAD > stats.largest_block_bytes)
                stats.largest_block_bytes = h->span - OVERHEAD;
        }
    return stats;
}

static header *best_fit(hil_heap heap, uint32_t span, int searched) {
    header *best = NULL;
    for (const region *r = regions; r < regions + searched; r++)
        for (header *h = NULL; r->heap == heap && (h = next(r, h));)
            if (!h->used && h->span >= span && (!best || h->span < best->span)) best = h;
    return best;
}

/* Takes a block from the first `searched` regions. */
static void *take(hil_heap heap, size_t bytes, int searched) {
    if (bytes == 0 || bytes > MACHINE_PSRAM_BYTES) return NULL;
    uint32_t span = ((uint32_t)bytes + OVERHEAD + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
    header *h = best_fit(heap, span, searched);
    if (!h) return NULL;

    if (h->span - span > OVERHEAD)
        set_header((header *)((uint8_t *)h + span), h->span - span, 0, false);
    else
        span = h->span;
    set_header(h, span, (uint32_t)bytes, true);
    __builtin_memset(payload(h), UNWRITTEN, bytes);
    __builtin_memset(payload(h) + bytes, GUARD_BYTE, span - sizeof *h - bytes);

    uint32_t free_bytes = port_heap_measure(heap).free_bytes;
    if (free_bytes < free_min_bytes[heap]) free_min_bytes[heap] = free_bytes;
    return payload(h);
}

void *port_alloc(hil_heap heap, size_t bytes) {
    if (board_report_call('a', heap, (uint32_t)bytes)) return NULL;
    void *block = take(heap, bytes, REGIONS);
    if (block) machine_allocated(heap);
    newest_block = block;
    return block;
}

void *heaps_take_for_driver(size_t bytes) {
    void *block = take(HIL_INTERNAL, bytes, 1);
    return block ? block : take(HIL_INTERNAL, bytes, REGIONS);
}

static void release(const region *r, header *before, header *h) {
    if (!tail_intact(h)) machine_abort();
    header *after = next(r, h);
    uint32_t span = h->span + (after && !after->used ? after->span : 0);
    if (before && !before->used)
        set_header(before, before->span + span, 0, false);
    else
        set_header(h, span, 0, false);
}

void port_free(void *block) {
    if (!block) return;
    for (const region *r = regions; r < regions + REGIONS; r++)
        for (header *before = NULL, *h; (h = next(r, before)); before = h)
            if (h->used && payload(h) == block) {
                release(r, before, h);
                return;
            }
    report_corruption("CORRUPT HEAP: free() of a block that is not allocated, at ", block);
    machine_abort();
}

bool port_heaps_intact(void) {
    int stray = board_report_call('c', 0, 0);
    if (stray && newest_block)
        newest_block[stray < 0 ? (int)heap_block_bytes(newest_block) + stray : stray] ^= 1;
    for (const region *r = regions; r < regions + REGIONS; r++)
        for (header *h = NULL; (h = next_unchecked(r, h));)
            if (!head_intact(h) || !tail_intact(h)) return false;
    return true;
}
