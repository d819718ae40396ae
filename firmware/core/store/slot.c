#include "store/slot.h"

#include "digest/crc32.h"
#include "port.h"
#include "protocol/link.h"
#include "scalar.h"

#define MAGIC "HILC"
#define SUPERSEDED_AT RECORD_BYTES
#define HISTORY_AT 512u
#define ARRAYS_AT 4096u

_Static_assert(sizeof(slot_record) == 40 && sizeof(loss_history) == 3088,
               "docs/checkpoints.md fixes these");

static const engine_array arrays[] = {ENGINE_WEIGHTS, ENGINE_MOMENTUM};

/* Each array starts on a flash page, so that no page is programmed twice. */
static uint64_t padded(uint64_t array_bytes) { return divide_up(array_bytes, 256) * 256; }

uint64_t slot_used_bytes(const engine_config *config) {
    uint64_t params = engine_plan_for(config).params;
    return ARRAYS_AT + COUNT_OF(arrays) * padded(params * (config->compact ? 2 : 4));
}

static uint32_t array_at(unsigned index) {
    return ARRAYS_AT + index * (uint32_t)padded(engine_array_bytes(model.engine));
}

record_state slot_read_record(uint32_t slot, slot_record *record) {
    return record_read(slot, MAGIC, record, sizeof *record);
}

/* Erases the slot and writes all but the record, as far as `limit` bytes into it. */
static bool write_payload(uint32_t slot, uint32_t limit, slot_record *record) {
    uint32_t total = engine_array_bytes(model.engine);
    if (!nor_erase(slot, (uint32_t)divide_up(limit, PORT_FLASH_BLOCK) * PORT_FLASH_BLOCK))
        return false;
    record->history_crc = crc32_extend(0, &model.history, sizeof model.history);
    if (!nor_write(slot + HISTORY_AT, &model.history, sizeof model.history)) return false;
    record->arrays_crc = 0;
    for (unsigned i = 0; i < COUNT_OF(arrays); i++) {
        for (uint32_t at = 0; at < total; at += NOR_PIECE_BYTES) {
            _Alignas(4) uint8_t piece[NOR_PIECE_BYTES];
            uint32_t length = least(sizeof piece, total - at), to = array_at(i) + at;
            if (to + length > limit) return true;
            engine_read(model.engine, arrays[i], at, piece, length);
            record->arrays_crc = crc32_extend(record->arrays_crc, piece, length);
            if (!nor_write(slot + to, piece, length)) return false;
        }
    }
    return true;
}

bool slot_write(uint32_t slot, uint32_t sequence, slot_record *record) {
    uint64_t started_us = link_work_clock_us();
    if (!write_payload(slot, array_at(COUNT_OF(arrays)), record)) return false;
    record->sequence = sequence;
    record->checkpoint_us = saturated(link_work_clock_us() - started_us);
    record->progress = model.progress;
    record->progress.elapsed_us += record->checkpoint_us;
    return record_write(slot, MAGIC, record, sizeof *record);
}

bool slot_rehearse(uint32_t slot, uint32_t *estimate_us) {
    uint32_t whole = array_at(COUNT_OF(arrays)), part = least(whole, PORT_FLASH_BLOCK);
    uint64_t started_us = link_work_clock_us();
    slot_record unused;
    if (!write_payload(slot, part, &unused)) return false;
    *estimate_us = saturated((link_work_clock_us() - started_us) * whole / part);
    return true;
}

static bool history_is_usable(const loss_history *h, uint32_t step) {
    uint32_t before = 0;
    if (h->origin != 0 || h->count > HISTORY_POINTS || h->stride == 0 ||
        h->stride > MODEL_MAX_STEPS)
        return false;
    for (uint32_t i = 0; i < h->count; before = h->points[i++].step)
        if (h->points[i].step <= before) return false;
    return before == step;
}

outcome slot_load_history(uint32_t slot, const slot_record *record) {
    /* In one call with no pause, so that the host never sees it unchecked. It is internal RAM. */
    loss_history *history = &model.history;
    bool read = port_flash_read(slot + HISTORY_AT, history, sizeof *history);
    if (read && crc32_extend(0, history, sizeof *history) == record->history_crc &&
        history_is_usable(history, record->progress.step))
        return OUTCOME_OK;
    history_begin(history, 0);
    return read ? OUTCOME_CORRUPT : OUTCOME_FLASH;
}

outcome slot_load_arrays(uint32_t slot, const slot_record *record) {
    uint32_t total = engine_array_bytes(model.engine), crc = 0;
    for (unsigned i = 0; i < COUNT_OF(arrays); i++) {
        for (uint32_t at = 0; at < total; at += NOR_PIECE_BYTES) {
            _Alignas(4) uint8_t piece[NOR_PIECE_BYTES];
            uint32_t length = least(sizeof piece, total - at);
            if (!nor_read(slot + array_at(i) + at, piece, length)) return OUTCOME_FLASH;
            crc = crc32_extend(crc, piece, length);
            engine_write(model.engine, arrays[i], at, piece, length);
        }
    }
    return crc == record->arrays_crc ? OUTCOME_OK : OUTCOME_CORRUPT;
}

bool slot_revoke(uint32_t slot) { return nor_set_mark(slot); }
bool slot_supersede(uint32_t slot) { return nor_set_mark(slot + SUPERSEDED_AT); }
bool slot_is_superseded(uint32_t slot) { return nor_has_mark(slot + SUPERSEDED_AT); }
