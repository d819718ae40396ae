#include "hil/store/slot.h"

#include "hil/digest/crc32.h"
#include "hil/protocol/link.h"
#include "hil/run/history.h"
#include "hil/run/model.h"
#include "hil/run/settings.h"
#include "hil/scalar.h"

#define MAGIC "HILC"
#define VERSION 1u
/* Firmware that does not know amendments refuses this version, and so leaves the job alone. */
#define AMENDED_VERSION 2u
#define SUPERSEDED_AT HIL_NOR_RECORD_BYTES
#define HISTORY_AT 512u
#define ARRAYS_AT 4096u
#define TIMED_BYTES 12288u /* how much of a slot is written to estimate the cost of the whole */

_Static_assert(sizeof(hil_checkpoint) == 152 && sizeof(hil_history) == 3088,
               "docs/reference/checkpoints.md fixes these");

/* Each array starts on a flash page, so that no page is programmed twice. */
uint64_t hil_slot_array_at(const hil_plan *plan, uint32_t array) {
    uint64_t at = ARRAYS_AT;
    for (uint32_t i = 0; i < array; i++) at += hil_divide_up(plan->arrays[i].bytes, 256) * 256;
    return at;
}

uint64_t hil_slot_bytes(const hil_plan *plan) { return hil_slot_array_at(plan, HIL_MAX_ARRAYS); }

hil_record_state hil_slot_read_record(const hil_t *h, uint32_t slot, hil_checkpoint *checkpoint) {
    hil_record record;
    hil_record_state state = hil_record_read(h, slot, MAGIC, AMENDED_VERSION, &record);
    if (state == HIL_RECORD_VALID) __builtin_memcpy(checkpoint, record.body, sizeof *checkpoint);
    return state;
}

/* Erases the slot and writes all but the record, as far as `limit` bytes into it. */
static bool write_payload(hil_t *h, uint32_t slot, uint32_t limit, hil_checkpoint *checkpoint) {
    const hil_model *model = &h->model;
    bool erased = h->store.erased_bytes >= limit;
    h->store.erased_bytes = 0;
    if (!erased &&
        !hil_nor_erase(h, slot, (uint32_t)hil_divide_up(limit, HIL_FLASH_BLOCK) * HIL_FLASH_BLOCK))
        return false;
    checkpoint->history_crc = hil_crc32_extend(0, &model->history, sizeof model->history);
    if (!hil_nor_write(h, slot + HISTORY_AT, &model->history, sizeof model->history)) return false;
    checkpoint->arrays_crc = 0;
    for (uint32_t array = 0; array < HIL_MAX_ARRAYS; array++) {
        uint32_t total = hil_array_bytes(h, array),
                 start = (uint32_t)hil_slot_array_at(&model->plan, array);
        for (uint32_t at = 0; at < total; at += HIL_NOR_PIECE_BYTES) {
            _Alignas(4) uint8_t piece[HIL_NOR_PIECE_BYTES];
            uint32_t length = hil_min(sizeof piece, total - at);
            if (start + at + length > limit) return true;
            h->learner.read(&model->job, array, at, piece, length);
            checkpoint->arrays_crc = hil_crc32_extend(checkpoint->arrays_crc, piece, length);
            if (!hil_nor_write(h, slot + start + at, piece, length)) return false;
        }
    }
    return true;
}

bool hil_slot_write(hil_t *h, uint32_t slot, uint32_t sequence, hil_checkpoint *checkpoint) {
    uint64_t started_us = hil_work_clock_us(h);
    if (!write_payload(h, slot, (uint32_t)hil_slot_bytes(&h->model.plan), checkpoint)) return false;
    checkpoint->sequence = sequence;
    checkpoint->checkpoint_us = hil_saturated(hil_work_clock_us(h) - started_us);
    checkpoint->progress = h->model.progress;
    checkpoint->progress.elapsed_us += checkpoint->checkpoint_us;
    checkpoint->amendment = h->store.amendment;
    hil_record record = {.version = checkpoint->amendment.checkpoint_s ? AMENDED_VERSION : VERSION};
    __builtin_memcpy(record.body, checkpoint, sizeof *checkpoint);
    return hil_record_write(h, slot, MAGIC, &record);
}

bool hil_slot_estimate(hil_t *h, uint32_t slot, uint32_t *estimate_us) {
    uint32_t whole = (uint32_t)hil_slot_bytes(&h->model.plan), part = hil_min(whole, TIMED_BYTES);
    uint64_t started_us = hil_work_clock_us(h);
    if (!hil_nor_erase(h, slot, HIL_FLASH_BLOCK)) return false;
    uint64_t erased_us = hil_work_clock_us(h);
    h->store.erased_bytes = part;
    hil_checkpoint unused;
    if (!write_payload(h, slot, part, &unused)) return false;
    uint64_t erase_us = (erased_us - started_us) * hil_divide_up(whole, HIL_FLASH_BLOCK);
    uint64_t write_us =
        (hil_work_clock_us(h) - erased_us) * (whole - HISTORY_AT) / (part - HISTORY_AT);
    *estimate_us = hil_saturated(erase_us + write_us);
    return true;
}

static bool history_is_usable(const hil_history *history, uint32_t step) {
    uint32_t before = history->origin;
    if (history->count > HIL_HISTORY_POINTS || history->stride == 0 ||
        history->stride > HIL_MAX_STEPS)
        return false;
    for (uint32_t i = 0; i < history->count; before = history->points[i++].step)
        if (history->points[i].step <= before) return false;
    return before == step;
}

hil_result hil_slot_load_history(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint) {
    /* This is one read into internal RAM with no yield, so the host never sees it unchecked. */
    hil_history *history = &h->model.history;
    bool read = h->platform.flash_read(slot + HISTORY_AT, history, sizeof *history);
    if (read && hil_crc32_extend(0, history, sizeof *history) == checkpoint->history_crc &&
        history_is_usable(history, checkpoint->progress.step))
        return HIL_OK;
    hil_history_begin(history, 0);
    return read ? HIL_CORRUPT : HIL_FLASH;
}

bool hil_slot_read_array(hil_t *h, uint32_t start, uint32_t array, bool into_model, uint32_t *crc) {
    uint32_t total = hil_array_bytes(h, array);
    for (uint32_t at = 0; at < total; at += HIL_NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t piece[HIL_NOR_PIECE_BYTES];
        uint32_t length = hil_min(sizeof piece, total - at);
        if (!hil_nor_read(h, start + at, piece, length)) return false;
        *crc = hil_crc32_extend(*crc, piece, length);
        if (into_model) h->learner.write(&h->model.job, array, at, piece, length);
    }
    return true;
}

/* The checksum covers every array, so those after the first `count` are read too. */
static hil_result load_first_arrays(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint,
                                    uint32_t count) {
    uint32_t crc = 0;
    for (uint32_t array = 0; array < HIL_MAX_ARRAYS; array++) {
        uint32_t start = slot + (uint32_t)hil_slot_array_at(&h->model.plan, array);
        if (!hil_slot_read_array(h, start, array, array < count, &crc)) return HIL_FLASH;
    }
    return crc == checkpoint->arrays_crc ? HIL_OK : HIL_CORRUPT;
}

hil_result hil_slot_load_arrays(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint) {
    return load_first_arrays(h, slot, checkpoint, HIL_MAX_ARRAYS);
}

hil_result hil_slot_load_weights(hil_t *h, uint32_t slot, const hil_checkpoint *checkpoint) {
    return load_first_arrays(h, slot, checkpoint, 1);
}

bool hil_slot_revoke(hil_t *h, uint32_t slot) { return hil_nor_set_mark(h, slot); }

bool hil_slot_supersede(hil_t *h, uint32_t slot) {
    return hil_nor_set_mark(h, slot + SUPERSEDED_AT);
}

bool hil_slot_is_superseded(const hil_t *h, uint32_t slot) {
    return hil_nor_has_mark(h, slot + SUPERSEDED_AT);
}
