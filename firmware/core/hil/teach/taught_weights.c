#include "hil/teach/taught_weights.h"

#include "hil/digest/crc32.h"
#include "hil/run/model.h"
#include "hil/scalar.h"
#include "hil/store/slot.h"

#define MAGIC "HILW"
#define VERSION 1u
#define REVERTED_AT HIL_NOR_RECORD_BYTES
#define WEIGHTS_AT 512u

uint32_t hil_taught_slot_bytes(uint32_t weights_bytes) {
    return (uint32_t)hil_divide_up((uint64_t)WEIGHTS_AT + weights_bytes, HIL_FLASH_BLOCK) *
           HIL_FLASH_BLOCK;
}

static uint32_t slot_of(const hil_teaching *t, uint32_t sequence) {
    return t->area.slots_at + sequence % t->area.slot_count * t->area.slot_bytes;
}

hil_result hil_taught_find(hil_t *h, uint32_t before) {
    hil_teaching *t = &h->teaching;
    hil_saved_lesson newest = {0}, found;
    for (uint32_t slot = 0; slot < t->area.slot_count; slot++) {
        hil_record record;
        hil_record_state state = hil_record_read(h, slot_of(t, slot), MAGIC, VERSION, &record);
        if (state == HIL_RECORD_ABSENT) continue;
        if (state != HIL_RECORD_VALID) return HIL_FLASH;
        __builtin_memcpy(&found, record.body, sizeof found);
        t->last_sequence = hil_max(t->last_sequence, found.sequence);
        if (found.sequence < before && found.sequence > newest.sequence) newest = found;
    }
    uint32_t slot = slot_of(t, newest.sequence);
    t->saved = hil_nor_has_mark(h, slot + REVERTED_AT) ? (hil_saved_lesson){0} : newest;
    t->kept_number = newest.learned_number;
    t->tried_number = t->saved.learned_number;
    return HIL_OK;
}

static hil_result load(hil_t *h) {
    const hil_teaching *t = &h->teaching;
    if (!t->saved.sequence) return hil_slot_load_weights(h, h->store.saved_at, &h->store.saved);
    uint32_t crc = 0;
    if (!hil_slot_read_array(h, slot_of(t, t->saved.sequence) + WEIGHTS_AT, HIL_WEIGHTS, true,
                             &crc))
        return HIL_FLASH;
    return crc == t->saved.weights_crc ? HIL_OK : HIL_CORRUPT;
}

hil_result hil_taught_restore(hil_t *h) {
    const hil_teaching *t = &h->teaching;
    hil_result result;
    hil_model_restart(h);
    for (;;) {
        result = load(h);
        if (result == HIL_CORRUPT) result = load(h); /* A weak supply can cause a misread bit. */
        if (result != HIL_CORRUPT || !t->saved.sequence) break;
        h->store.fallback = true;
        result = hil_taught_find(h, t->saved.sequence);
        if (result != HIL_OK) break;
    }
    if (result == HIL_OK) return HIL_OK;
    h->store.loaded = false;
    hil_model_release(h);
    return result;
}

hil_result hil_taught_save_more(hil_t *h, bool *done) {
    hil_teaching *t = &h->teaching;
    hil_lesson_run *run = &h->model.lesson;
    uint32_t sequence = t->last_sequence + 1;
    /* After damage, the weights in use may be older than the newest record. */
    if (t->saved.sequence && slot_of(t, sequence) == slot_of(t, t->saved.sequence)) sequence++;
    uint32_t slot = slot_of(t, sequence);
    if (run->erased_bytes < t->area.slot_bytes) {
        /* A torn erase could spare the record and take its mark, so the record goes first. */
        bool erased = (run->erased_bytes || hil_slot_revoke(h, slot)) &&
                      hil_nor_erase(h, slot + run->erased_bytes, HIL_FLASH_BLOCK);
        run->erased_bytes += HIL_FLASH_BLOCK;
        return erased ? HIL_OK : HIL_FLASH;
    }
    if (run->written_bytes < t->area.weights_bytes) {
        _Alignas(4) uint8_t piece[HIL_NOR_PIECE_BYTES];
        uint32_t at = run->written_bytes,
                 length = hil_min(sizeof piece, t->area.weights_bytes - at);
        h->learner.read(&h->model.job, HIL_WEIGHTS, at, piece, length);
        run->record.weights_crc = hil_crc32_extend(run->record.weights_crc, piece, length);
        run->written_bytes += length;
        return hil_nor_write(h, slot + WEIGHTS_AT + at, piece, length) ? HIL_OK : HIL_FLASH;
    }
    hil_record record = {.version = VERSION};
    run->record.sequence = sequence;
    __builtin_memcpy(record.body, &run->record, sizeof run->record);
    if (!hil_record_write(h, slot, MAGIC, &record)) return HIL_FLASH;
    t->saved = run->record;
    t->last_sequence = sequence;
    t->kept_number = run->record.learned_number;
    *done = true;
    return HIL_OK;
}

bool hil_taught_revert(hil_t *h) {
    hil_teaching *t = &h->teaching;
    if (t->saved.sequence && !hil_nor_set_mark(h, slot_of(t, t->saved.sequence) + REVERTED_AT))
        return false;
    t->saved = (hil_saved_lesson){0};
    t->tried_number = 0;
    return true;
}
