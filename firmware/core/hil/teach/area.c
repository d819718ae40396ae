#include "hil/teach/area.h"

#include "hil/run/model.h"
#include "hil/scalar.h"
#include "hil/store/manifest.h"
#include "hil/store/places.h"
#include "hil/teach/example_store.h"
#include "hil/teach/taught_weights.h"

#define MAGIC "HILT"
#define VERSION 1u
#define COPIES 2u
#define GUARD_BYTES (HIL_FLASH_SECTOR - HIL_STORE_GUARD_AT)
#define DEFAULT_CAPACITY 256u
#define LEAST_CAPACITY 16u
/* A lesson after each of 100 examples a day erases each slot 91,000 times in ten years. */
#define SLOT_COUNT 4u

static uint32_t copy_at(unsigned copy) {
    return HIL_STORE_TEACHING_AT + copy * HIL_NOR_RECORD_BYTES;
}

static hil_teaching_area lay_out(const hil_t *h, uint32_t weights_bytes, uint32_t capacity) {
    hil_teaching_area area = {
        .slots_at = hil_slot_at(&h->store.manifest, HIL_SLOTS),
        .slot_bytes = hil_taught_slot_bytes(weights_bytes),
        .slot_count = SLOT_COUNT,
        .capacity = capacity,
        .example_bytes = h->learner.example_bytes,
        .weights_bytes = weights_bytes,
    };
    area.pages_at = area.slots_at + area.slot_count * area.slot_bytes;
    hil_examples_size_pages(&area);
    return area;
}

static uint64_t end_of(const hil_teaching_area *area) {
    return area->pages_at + (uint64_t)area->page_count * area->page_bytes;
}

hil_teaching_area hil_area_layout(const hil_t *h, uint64_t *needed_bytes) {
    if (h->teaching.found == HIL_RECORD_VALID) return h->teaching.area;
    uint32_t wanted = h->learner.max_examples ? h->learner.max_examples : DEFAULT_CAPACITY;
    for (uint32_t capacity = wanted; capacity >= hil_min(wanted, LEAST_CAPACITY); capacity--) {
        hil_teaching_area area = lay_out(h, hil_array_bytes(h, HIL_WEIGHTS), capacity);
        *needed_bytes = end_of(&area);
        if (*needed_bytes <= h->identity.store_bytes) return area;
    }
    return (hil_teaching_area){0};
}

/* The record must be the one that this firmware would write for the same capacity. */
static bool is_usable(hil_t *h, const hil_teaching_area *area) {
    if (!h->learner.predict || area->capacity > UINT16_MAX) return false;
    hil_plan plan = hil_manifest_plan(h, &h->store.manifest);
    hil_teaching_area own = lay_out(h, (uint32_t)plan.arrays[HIL_WEIGHTS].bytes, area->capacity);
    return __builtin_memcmp(area, &own, sizeof own) == 0 && end_of(area) <= h->identity.store_bytes;
}

static hil_record_state read_record(hil_t *h, hil_teaching_area *area) {
    hil_record record;
    for (unsigned copy = 0; copy < COPIES; copy++) {
        hil_record_state state = hil_record_read(h, copy_at(copy), MAGIC, VERSION, &record);
        if (state == HIL_RECORD_ABSENT) continue;
        if (state != HIL_RECORD_VALID) return state;
        __builtin_memcpy(area, record.body, sizeof *area);
        return is_usable(h, area) ? HIL_RECORD_VALID : HIL_RECORD_UNKNOWN_VERSION;
    }
    /* The last copy is begun only once the first is whole, so no power cut explains this. */
    return record.crc == UINT32_MAX ? HIL_RECORD_ABSENT : HIL_RECORD_DAMAGED;
}

static bool count_guard_changes(hil_t *h) {
    uint8_t byte = 0;
    for (uint32_t at = 0; at < GUARD_BYTES && byte == 0; at++) {
        if (!h->platform.flash_read(HIL_STORE_GUARD_AT + at, &byte, 1)) return false;
        for (unsigned bit = 0; bit < 8 && !(byte >> bit & 1); bit++) h->teaching.guard_changes++;
    }
    return true;
}

void hil_area_close(hil_t *h) {
    h->platform.free(h->teaching.examples.index);
    h->teaching = (hil_teaching){0};
}

void hil_area_open(hil_t *h) {
    hil_teaching *t = &h->teaching;
    if (h->store.found != HIL_RECORD_VALID) return;
    hil_record_state found = read_record(h, &t->area);
    if (found == HIL_RECORD_VALID && (!count_guard_changes(h) || hil_examples_open(h) != HIL_OK ||
                                      hil_taught_find(h, UINT32_MAX) != HIL_OK)) {
        hil_area_close(h);
        found = HIL_RECORD_UNREADABLE;
    }
    t->found = found;
}

/* An earlier job may have left a valid slot or page at any of these offsets. */
static bool invalidate(hil_t *h, uint32_t first_at, uint32_t spacing, uint32_t count) {
    for (uint32_t at = first_at; at < first_at + count * spacing; at += spacing) {
        char magic[4];
        if (!h->platform.flash_read(at, magic, sizeof magic)) return false;
        if (__builtin_memcmp(magic, "HIL", 3) == 0 && !hil_nor_set_mark(h, at)) return false;
    }
    return true;
}

hil_result hil_area_create(hil_t *h) {
    hil_teaching *t = &h->teaching;
    if (t->found == HIL_RECORD_VALID) return HIL_OK;
    uint64_t needed_bytes;
    hil_teaching_area area = hil_area_layout(h, &needed_bytes);
    if (area.capacity == 0) return HIL_NO_FLASH;
    if (!invalidate(h, area.slots_at, area.slot_bytes, area.slot_count) ||
        !invalidate(h, area.pages_at, area.page_bytes, area.page_count))
        return HIL_FLASH;
    t->area = area;
    hil_result result = hil_examples_open(h);
    hil_record record = {.version = VERSION};
    __builtin_memcpy(record.body, &area, sizeof area);
    for (unsigned copy = 0; result == HIL_OK && copy < COPIES; copy++)
        if (!hil_record_write(h, copy_at(copy), MAGIC, &record)) result = HIL_FLASH;
    if (result == HIL_OK)
        t->found = HIL_RECORD_VALID;
    else
        hil_area_close(h);
    return result;
}

bool hil_area_is_guarded(const hil_t *h) {
    const hil_teaching *t = &h->teaching;
    if (t->found != HIL_RECORD_VALID) return t->found != HIL_RECORD_ABSENT;
    return t->guard_changes % 2 == 0 || h->model.lesson.phase != HIL_LESSON_IDLE;
}

/* Each change clears the next bit. Once the bits have run out, the area stays guarded. */
hil_result hil_area_set_guarded(hil_t *h, bool guarded) {
    hil_teaching *t = &h->teaching;
    uint32_t bit = t->guard_changes;
    if (t->found != HIL_RECORD_VALID || guarded == (bit % 2 == 0) || bit == 8 * GUARD_BYTES)
        return HIL_OK;
    uint8_t byte = (uint8_t)(0xFEu << bit % 8);
    if (!hil_nor_write(h, HIL_STORE_GUARD_AT + bit / 8, &byte, 1)) return HIL_FLASH;
    t->guard_changes++;
    return HIL_OK;
}
