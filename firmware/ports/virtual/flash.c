/* Simulates NOR flash in a file, with a W25Q128's delays, and with torn writes on a power cut. */
#include "machine.h"

#define PAGE_BYTES 256u
#define SECTOR_ERASE_US 45000u
#define BLOCK_ERASE_US 239000u /* measured on an N32R8V: espressif/openocd-esp32, issue 259 */
/* This includes the driver's overhead. With a typical block erase of 150 ms, it gives the 129 KB/s
 * that adafruit/tinyuf2 (pull request 86) measured on an ESP32-S2. */
#define PAGE_WRITE_US 1400u
#define READ_BYTES_PER_US 10u

static uint8_t cells[HIL_FLASH_SECTOR];

static bool inside(uint32_t offset, uint32_t length) {
    return offset <= board.store_bytes && length <= board.store_bytes - offset;
}

static bool load(uint32_t offset, void *bytes, uint32_t length) {
    return machine_read_at((int)board.flash_fd, board.store_offset + offset, bytes, length);
}

static bool save(uint32_t offset, uint32_t length) {
    return machine_write_at((int)board.flash_fd, board.store_offset + offset, cells, length);
}

static uint32_t draw(void) {
    uint32_t x = board.cut_seed += 0x9e3779b9u;
    x = (x ^ (x >> 16)) * 0x85ebca6bu;
    x = (x ^ (x >> 13)) * 0xc2b2ae35u;
    return x ^ (x >> 16);
}

/* Draws how far an operation got, as each bit's chance in 2^32 of having changed. It favours the
 * extremes, which are the hard cases: all but a few bits look untouched, or finished. */
static uint32_t draw_progress(void) {
    uint32_t chance = draw();
    chance >>= draw() % 14;
    return draw() & 1 ? chance : ~chance;
}

static uint8_t draw_changed_bits(uint32_t progress) {
    uint8_t bits = 0;
    for (int bit = 0; bit < 8; bit++) bits = (uint8_t)(bits << 1 | (draw() < progress));
    return bits;
}

/* The pages before the torn one are fully written, and those after it are untouched. */
static _Noreturn void tear_write(uint32_t offset, const uint8_t *bytes, uint32_t length) {
    uint32_t torn_page = (offset + draw() % length) / PAGE_BYTES, progress = draw_progress();
    for (uint32_t i = 0; i < length; i++) {
        uint32_t page = (offset + i) / PAGE_BYTES;
        if (page < torn_page) cells[i] &= bytes[i];
        if (page == torn_page) cells[i] &= (uint8_t)(bytes[i] | ~draw_changed_bits(progress));
    }
    save(offset, length);
    machine_exit(EXIT_CUT);
}

/* All the cells of a sector or block are erased together, so all are left partly erased. */
static _Noreturn void tear_erase(uint32_t offset, uint32_t length) {
    uint32_t progress = draw_progress();
    for (uint32_t at = offset; at < offset + length; at += sizeof cells) {
        load(at, cells, sizeof cells);
        for (uint32_t i = 0; i < sizeof cells; i++)
            if (cells[i] != 0xff) cells[i] |= draw_changed_bits(progress);
        save(at, sizeof cells);
    }
    machine_exit(EXIT_CUT);
}

static bool write_in_sector(uint32_t offset, const uint8_t *bytes, uint32_t length) {
    if (!load(offset, cells, length)) return false;
    if (faults_cut_due(CUT_IN_WRITE)) tear_write(offset, bytes, length);
    for (uint32_t i = 0; i < length; i++) cells[i] &= bytes[i];
    board_delay(((offset + length - 1) / PAGE_BYTES - offset / PAGE_BYTES + 1) * PAGE_WRITE_US);
    return save(offset, length);
}

static bool erase_unit(uint32_t offset, uint32_t length) {
    if (faults_cut_due(CUT_IN_ERASE)) tear_erase(offset, length);
    board_delay(length == HIL_FLASH_BLOCK ? BLOCK_ERASE_US : SECTOR_ERASE_US);
    __builtin_memset(cells, 0xff, sizeof cells);
    for (uint32_t at = offset; at < offset + length; at += sizeof cells)
        if (!save(at, sizeof cells)) return false;
    return true;
}

/* In a silent failure, a write changes nothing, or a read gets one bit wrong. */
enum call_outcome { CALL_WORKS, CALL_FAILS, CALL_FAILS_SILENTLY };

static enum call_outcome outcome_of_call(char kind, uint32_t offset, uint32_t length) {
    if (!inside(offset, length)) return CALL_FAILS;
    return (enum call_outcome)board_report_call(kind, offset, length);
}

bool port_flash_read(uint32_t offset, void *bytes, uint32_t length) {
    enum call_outcome outcome = outcome_of_call('r', offset, length);
    if (outcome == CALL_FAILS) return false;
    board_delay(length / READ_BYTES_PER_US);
    bool loaded = load(offset, bytes, length);
    if (outcome == CALL_FAILS_SILENTLY && length > 0) *(uint8_t *)bytes ^= 1;
    return loaded;
}

bool port_flash_write(uint32_t offset, const void *bytes, uint32_t length) {
    enum call_outcome outcome = outcome_of_call('w', offset, length);
    if (outcome != CALL_WORKS) return outcome == CALL_FAILS_SILENTLY;
    for (uint32_t done = 0, piece; done < length; done += piece) {
        piece = HIL_FLASH_SECTOR - (offset + done) % HIL_FLASH_SECTOR;
        if (piece > length - done) piece = length - done;
        if (!write_in_sector(offset + done, (const uint8_t *)bytes + done, piece)) return false;
    }
    return true;
}

bool port_flash_erase(uint32_t offset, uint32_t length) {
    if (outcome_of_call('e', offset, length) != CALL_WORKS || (offset | length) % HIL_FLASH_SECTOR)
        return false;
    for (uint32_t end = offset + length, unit; offset < end; offset += unit) {
        bool aligned = (board.store_offset + offset) % HIL_FLASH_BLOCK == 0;
        unit = aligned && end - offset >= HIL_FLASH_BLOCK ? HIL_FLASH_BLOCK : HIL_FLASH_SECTOR;
        if (!erase_unit(offset, unit)) return false;
    }
    return true;
}

const void *port_flash_map(uint32_t offset, uint32_t length) {
    if (outcome_of_call('m', offset, length) != CALL_WORKS) return NULL;
    return machine_map((int)board.flash_fd, board.store_offset + offset, length);
}
