/* The virtual board's hil_platform: its identity, its clock and its display. */
#include "hil/hil.h"
#include "machine.h"
#include "parts/world.h"

#define CHECKPOINT_FLOOR_MS 250u /* a file does not wear out */
#define I2C_MAX_BYTES 160u
#define I2C_BYTE_US 23u /* nine clocks at 400 kHz */
#define I2C_TIMEOUT_US 50000u

/* The platform's clocks start where a real board's are after hours or weeks, so that code which
 * cannot bear that fails at once. One has outgrown 32 bits, and both are about to wrap in them. */
#define CLOCK_AT_BOOT_US ((UINT64_C(2) << 32) - 5000u)
#define UPTIME_AT_BOOT_MS (UINT32_MAX - 2000u)
#define UPTIME_SPEEDUP 20u
#define SLOW_FLUSH_US 100000u

board_settings board;
static uint64_t delays_us;
static uint32_t watchdog_feeds, serial_waits;

void board_start(void) {
    board_receive(&board.version, sizeof board.version);
    if (board.version != BOARD_VERSION) machine_exit(EXIT_OFF);
    board_receive((uint8_t *)&board + sizeof board.version, sizeof board - sizeof board.version);
    heaps_start();
    if (board.modes & MODE_STEPPED) world_connect();
}

void board_run(void) {
    app_main();
    report_text("I (90) main_task: Returned from app_main()\r\n");
    for (uint8_t ignored[64];;) port_serial_read(ignored, sizeof ignored, 1000);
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

int board_report_call(char kind, uint32_t offset, uint32_t length) {
    if (!(board.modes & MODE_WEAK_FLASH)) return 0;
    const uint32_t call[] = {(uint32_t)kind,      offset,         length,
                             (uint32_t)delays_us, watchdog_feeds, serial_waits};
    int8_t outcome;
    board_send(WIRE_CALL, (const uint8_t *)call, sizeof call);
    board_receive(&outcome, sizeof outcome);
    return outcome;
}

void board_delay(uint32_t us) {
    if (board.paced || machine.models_delays || board.modes & MODE_FLASH_CLOCK) delays_us += us;
    if (board.paced) machine_sleep_us(us);
    world_pass(us);
}

static void identify(hil_identity *identity) {
    *identity = (hil_identity){
        .kind = machine.kind,
        .clock = machine.clock,
        .chip = "esp32s3",
        .reset_reason = board.reset_reason,
        .boot_id = board.boot_id,
        .flash_bytes = module_flash_bytes,
        .psram_bytes = board.psram_bytes,
        .store_bytes = board.store_bytes,
        .static_bytes = core_static_bytes,
        .checkpoint_floor_ms = CHECKPOINT_FLOOR_MS,
        .rx_bytes = port_serial_rx_bytes(),
    };
    __builtin_memcpy(identity->build_id, board.build_id, sizeof identity->build_id);
    __builtin_memcpy(identity->mac, board.mac, sizeof identity->mac);
}

static void reboot(void) { machine_exit(EXIT_REBOOT); }

uint64_t port_since_boot_us(void) { return machine_work_us() * board.clock_scale + delays_us; }

static uint64_t clock_us(void) {
    return CLOCK_AT_BOOT_US + (board.modes & MODE_FLASH_CLOCK ? delays_us : port_since_boot_us());
}

static uint32_t uptime_ms(void) {
    if (board.modes & MODE_STEPPED) return UPTIME_AT_BOOT_MS + world_uptime_ms();
    uint32_t speedup = board.modes & MODE_FAST_UPTIME ? UPTIME_SPEEDUP : 1;
    return UPTIME_AT_BOOT_MS + speedup * port_uptime_ms();
}

static void flush_psram(void) {
    if (board.modes & MODE_FLASH_CLOCK) board_delay(SLOW_FLUSH_US);
    port_flush_psram();
}

static void feed_watchdog(void) {
    watchdog_feeds++;
    machine_keep_time();
    faults_during_work();
}

static size_t serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms) {
    serial_waits += wait_ms > 0;
    return port_serial_read(bytes, capacity, wait_ms);
}

/* The chip decides whether a test's display acknowledges each write. */
static bool display_acknowledges(void) {
    uint8_t acknowledges;
    if (board.modes & MODE_STEPPED) world_clock_was_set();
    board_send(WIRE_ASK_DISPLAY, NULL, 0);
    board_receive(&acknowledges, sizeof acknowledges);
    return acknowledges;
}

static bool display_write(const uint8_t *bytes, size_t length) {
    if (board.display == DISPLAY_ABSENT || length > I2C_MAX_BYTES) return false;
    if (board.display == DISPLAY_STUCK) {
        delays_us += I2C_TIMEOUT_US;
        machine_sleep_us(I2C_TIMEOUT_US);
        return false;
    }
    if (board.display == DISPLAY_LOOSE && !display_acknowledges()) return false;
    board_send(WIRE_DISPLAY, bytes, (uint8_t)length);
    board_delay((uint32_t)(length + 1) * I2C_BYTE_US);
    return true;
}

const hil_platform *hil_port(void) {
    static const hil_platform platform = {
        .identify = identify,
        .reboot = reboot,
        .clock_us = clock_us,
        .uptime_ms = uptime_ms,
        .counter = port_counter,
        .feed_watchdog = feed_watchdog,
        .serial_read = serial_read,
        .serial_write = port_serial_write,
        .serial_max_baud = port_serial_max_baud,
        .serial_set_baud = port_serial_set_baud,
        .alloc = port_alloc,
        .free = port_free,
        .heap_stats = port_heap_measure,
        .heaps_intact = port_heaps_intact,
        .stack_stats = port_stack_measure,
        .parallel = port_parallel,
        .flush_psram = flush_psram,
        .flash_read = port_flash_read,
        .flash_write = port_flash_write,
        .flash_erase = port_flash_erase,
        .flash_map = port_flash_map,
        .display_write = display_write,
#ifdef XTENSA_COUNTED
        .count_stalls = machine_count_stalls,
#endif
    };
    return &platform;
}
