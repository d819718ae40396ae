#include "hil/store/nor.h"

#include "hil/digest/crc32.h"
#include "hil/scalar.h"

_Static_assert(sizeof(hil_record) == HIL_NOR_RECORD_BYTES,
               "docs/reference/checkpoints.md fixes the envelope");

/* Counts a write or an erase, and returns whether a simulated power cut has stopped it. */
static bool is_cut(hil_t *h) { return ++h->flash_writes >= h->cut_at && h->cut_at; }

bool hil_nor_erase(hil_t *h, uint32_t offset, uint32_t length) {
    for (uint32_t end = offset + length; offset < end;) {
        bool block = offset % HIL_FLASH_BLOCK == 0 && end - offset >= HIL_FLASH_BLOCK;
        uint32_t piece = block ? HIL_FLASH_BLOCK : HIL_FLASH_SECTOR;
        if (is_cut(h) || !h->platform.flash_erase(offset, piece)) return false;
        offset += piece;
        hil_yield(h);
    }
    return true;
}

bool hil_nor_read(hil_t *h, uint32_t offset, void *bytes, uint32_t length) {
    for (uint32_t at = 0; at < length; at += HIL_NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t bounce[HIL_NOR_PIECE_BYTES];
        uint32_t piece = hil_min(sizeof bounce, length - at);
        if (!h->platform.flash_read(offset + at, bounce, piece)) return false;
        __builtin_memcpy((uint8_t *)bytes + at, bounce, piece);
        hil_yield(h);
    }
    return true;
}

bool hil_nor_write(hil_t *h, uint32_t offset, const void *bytes, uint32_t length) {
    for (uint32_t at = 0; at < length; at += HIL_NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t bounce[HIL_NOR_PIECE_BYTES];
        const uint8_t *source = (const uint8_t *)bytes + at;
        uint32_t piece = hil_min(sizeof bounce, length - at);
        __builtin_memcpy(bounce, source, piece);
        if (is_cut(h)) {
            if (h->flash_writes == h->cut_at)
                h->platform.flash_write(offset + at, bounce, piece / 2);
            return false;
        }
        if (!h->platform.flash_write(offset + at, bounce, piece)) return false;
        if (!h->platform.flash_read(offset + at, bounce, piece)) return false;
        if (__builtin_memcmp(bounce, source, piece) != 0) return false;
        hil_yield(h);
    }
    return true;
}

bool hil_nor_set_mark(hil_t *h, uint32_t offset) {
    const uint32_t cleared = 0;
    return hil_nor_has_mark(h, offset) || hil_nor_write(h, offset, &cleared, sizeof cleared);
}

bool hil_nor_has_mark(const hil_t *h, uint32_t offset) {
    uint32_t word;
    return h->platform.flash_read(offset, &word, sizeof word) && word == 0;
}

static uint32_t crc_of(const hil_record *record) {
    return hil_crc32_extend(0, record, offsetof(hil_record, crc));
}

bool hil_record_write(hil_t *h, uint32_t offset, const char magic[4], hil_record *record) {
    __builtin_memcpy(record->magic, magic, sizeof record->magic);
    record->crc = crc_of(record);
    return hil_nor_write(h, offset, record, sizeof *record);
}

hil_record_state hil_record_read(const hil_t *h, uint32_t offset, const char magic[4],
                                 uint32_t newest, hil_record *record) {
    if (!h->platform.flash_read(offset, record, sizeof *record)) return HIL_RECORD_UNREADABLE;
    if (__builtin_memcmp(record->magic, magic, sizeof record->magic) != 0 ||
        record->crc != crc_of(record))
        return HIL_RECORD_ABSENT;
    bool known = record->version >= 1 && record->version <= newest;
    return known ? HIL_RECORD_VALID : HIL_RECORD_UNKNOWN_VERSION;
}
