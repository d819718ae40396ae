/* Identity, time and the display. */
#include "machine.h"

#define FLASH_BYTES (16u << 20)
#define CHECKPOINT_FLOOR_MS 250u /* a file does not wear out */
#define I2C_MAX_BYTES 160u
#define I2C_BYTE_US 23u /* nine clocks at 400 kHz */
#define I2C_TIMEOUT_US 50000u

board_settings board;
static uint64_t delays_us;

void board_start(void) {
    board_receive(&board.version, sizeof board.version);
    if (board.version != BOARD_VERSION) machine_exit(EXIT_OFF);
    board_receive((uint8_t *)&board + sizeof board.version, sizeof board - sizeof board.version);
    heaps_start();
}

void board_receive(void *bytes, size_t length) {
    for (size_t have = 0; have < length;) {
        long got = machine_read(WIRES_FD, (uint8_t *)bytes + have, length - have);
        if (got <= 0) machine_exit(EXIT_OFF);
        have += (size_t)got;
    }
}

void board_send(enum wire_message kind, const uint8_t *bytes, uint8_t length) {
    static uint8_t message[2 + UINT8_MAX];
    message[0] = (uint8_t)kind;
    message[1] = length;
    if (length) __builtin_memcpy(message + 2, bytes, length);
    if (machine_write(WIRES_FD, message, 2u + length) <= 0) machine_exit(EXIT_OFF);
}

void board_delay(uint32_t us) {
    if (board.paced || machine.models_delays) delays_us += us;
    if (board.paced) machine_sleep_us(us);
}

void port_identify(port_identity *identity) {
    *identity = (port_identity){
        .kind = machine.kind,
        .clock = machine.clock,
        .chip = "esp32s3",
        .reset_reason = board.reset_reason,
        .boot_id = board.boot_id,
        .flash_bytes = FLASH_BYTES,
        .psram_bytes = board.psram_bytes,
        .checkpoint_floor_ms = CHECKPOINT_FLOOR_MS,
    };
    __builtin_memcpy(identity->build_id, board.build_id, sizeof identity->build_id);
    __builtin_memcpy(identity->mac, board.mac, sizeof identity->mac);
}

void port_reboot(void) { machine_exit(EXIT_REBOOT); }

uint64_t port_clock_us(void) { return machine_work_us() * board.clock_scale + delays_us; }

void port_breathe(void) {
    machine_breathe();
    faults_during_work();
}

uint32_t port_static_bytes(void) { return core_static_bytes; }

bool port_display_write(const uint8_t *bytes, size_t length) {
    if (board.display == DISPLAY_ABSENT || length > I2C_MAX_BYTES) return false;
    if (board.display == DISPLAY_STUCK) {
        delays_us += I2C_TIMEOUT_US;
        machine_sleep_us(I2C_TIMEOUT_US);
        return false;
    }
    board_send(WIRE_DISPLAY, bytes, (uint8_t)length);
    board_delay((uint32_t)(length + 1) * I2C_BYTE_US);
    return true;
}
