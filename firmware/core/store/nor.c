#include "store/nor.h"

#include "digest/crc32.h"
#include "port.h"
#include "protocol/link.h"
#include "scalar.h"

#define FORMAT_VERSION 1u

typedef struct {
    char magic[4];
    uint32_t version;
    uint8_t body[RECORD_BODY_BYTES];
    uint32_t crc; /* of all before it */
} envelope;

_Static_assert(sizeof(envelope) == RECORD_BYTES, "docs/checkpoints.md fixes the envelope");

bool nor_erase(uint32_t offset, uint32_t length) {
    for (uint32_t end = offset + length; offset < end;) {
        bool block = offset % PORT_FLASH_BLOCK == 0 && end - offset >= PORT_FLASH_BLOCK;
        uint32_t piece = block ? PORT_FLASH_BLOCK : PORT_FLASH_SECTOR;
        if (!port_flash_erase(offset, piece)) return false;
        offset += piece;
        link_pause();
    }
    return true;
}

bool nor_read(uint32_t offset, void *bytes, uint32_t length) {
    for (uint32_t at = 0; at < length; at += NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t bounce[NOR_PIECE_BYTES];
        uint32_t piece = least(sizeof bounce, length - at);
        if (!port_flash_read(offset + at, bounce, piece)) return false;
        __builtin_memcpy((uint8_t *)bytes + at, bounce, piece);
        link_pause();
    }
    return true;
}

bool nor_write(uint32_t offset, const void *bytes, uint32_t length) {
    for (uint32_t at = 0; at < length; at += NOR_PIECE_BYTES) {
        _Alignas(4) uint8_t bounce[NOR_PIECE_BYTES];
        const uint8_t *source = (const uint8_t *)bytes + at;
        uint32_t piece = least(sizeof bounce, length - at);
        __builtin_memcpy(bounce, source, piece);
        if (!port_flash_write(offset + at, bounce, piece)) return false;
        if (!port_flash_read(offset + at, bounce, piece)) return false;
        if (__builtin_memcmp(bounce, source, piece) != 0) return false;
        link_pause();
    }
    return true;
}

bool nor_set_mark(uint32_t offset) {
    const uint32_t cleared = 0;
    return nor_has_mark(offset) || nor_write(offset, &cleared, sizeof cleared);
}

bool nor_has_mark(uint32_t offset) {
    uint32_t word;
    return port_flash_read(offset, &word, sizeof word) && word == 0;
}

static uint32_t crc_of(const envelope *record) {
    return crc32_extend(0, record, offsetof(envelope, crc));
}

bool record_write(uint32_t offset, const char magic[4], const void *body, uint32_t length) {
    envelope record = {.version = FORMAT_VERSION};
    __builtin_memcpy(record.magic, magic, sizeof record.magic);
    __builtin_memcpy(record.body, body, length);
    record.crc = crc_of(&record);
    return nor_write(offset, &record, sizeof record);
}

record_state record_read(uint32_t offset, const char magic[4], void *body, uint32_t length) {
    envelope record;
    if (!port_flash_read(offset, &record, sizeof record)) return RECORD_UNREADABLE;
    if (__builtin_memcmp(record.magic, magic, sizeof record.magic) != 0 ||
        record.crc != crc_of(&record))
        return RECORD_ABSENT;
    if (record.version != FORMAT_VERSION) return RECORD_UNKNOWN_VERSION;
    __builtin_memcpy(body, record.body, length);
    return RECORD_SOUND;
}
