/* What the two virtual ports share. This folder implements most of port.h on a few calls that
 * ports/host makes to the operating system and ports/qemu makes through semihosting. */
#ifndef MACHINE_H
#define MACHINE_H

#include "hil/buses.h"
#include "port.h"

/* Users' firmware may well have globals of these names. */
#define board virtual_board
#define machine virtual_machine

/* ---- The interface to the virtual chip (hil/virtual/app.py), which starts the app ---- */

#define BOARD_VERSION 1u
#define WIRES_FD 0 /* carries the board_settings first, and then the wire messages */

enum board_fault {
    FAULT_NONE,
    FAULT_PANIC,
    FAULT_HANG,
    FAULT_BROWNOUT,
    FAULT_UNPLUG,
    FAULT_PSRAM_ERRATUM
};
/* What the suite may ask of a boot. hil/virtual/conditions.py describes these. */
enum board_mode {
    MODE_FAST_UPTIME = 1,
    MODE_FAST_WORLD = 2,
    MODE_WEAK_FLASH = 4,
    MODE_STEPPED = 8,
    MODE_FLASH_CLOCK = 16,
    MODE_SA0_IS_LOW = 32,
    MODE_KNOWN_COUNTS = 64
};
enum board_display { DISPLAY_ABSENT, DISPLAY_PRESENT, DISPLAY_STUCK, DISPLAY_LOOSE };
enum board_cut { CUT_NEVER, CUT_IN_WORK, CUT_IN_WRITE, CUT_IN_ERASE };
enum wire_message {
    WIRE_DISPLAY = 'D',
    WIRE_ASK_DISPLAY = 'O',
    WIRE_FAULT_STRUCK = 'F',
    WIRE_ASK_TIME = 'T',
    WIRE_ASK_WORLD = 'A',
    WIRE_WORLD = 'W',
    WIRE_MODEM = 'M',
    WIRE_PROBE = 'P',
    WIRE_ASK_HOST = 'H',
    WIRE_SLEEP = 'S',
    WIRE_BAUD = 'B',
    WIRE_FREE_MEMORY = 'R',
    WIRE_SIGNAL = 'G',
    WIRE_CALL = 'N',
    WIRE_HELD = 'E'
};
enum board_exit {
    EXIT_REBOOT = 64,
    EXIT_PANIC,
    EXIT_BROWNOUT,
    EXIT_UNPLUG,
    EXIT_CUT,
    EXIT_OFF,
    EXIT_SLEEP
};

typedef struct {
    uint32_t version, serial_fd, flash_fd;
    uint32_t store_offset, store_bytes, psram_bytes;
    uint32_t boot_id, paced, clock_scale;
    uint16_t fault, modes;
    uint32_t display, cut_in, cut_after, cut_seed;
    uint8_t build_id[32];
    uint8_t mac[8];
    char reset_reason[24];
} board_settings;

/* ---- Implemented by each port ---- */

#define MACHINE_STACK_BYTES 16384u
#define MACHINE_PSRAM_BYTES (8u << 20)

typedef struct {
    const char *kind, *clock;
    bool models_delays; /* whether its clock counts flash and I2C time on an unpaced board */
} machine_description;

extern const machine_description machine;

long machine_read(int fd, void *bytes, size_t capacity);
long machine_write(int fd, const void *bytes, size_t length);
bool machine_read_at(int fd, uint32_t offset, void *bytes, size_t length);
bool machine_write_at(int fd, uint32_t offset, const void *bytes, size_t length);
const void *machine_map(int fd, uint32_t offset, size_t length); /* valid until the next call */
bool machine_readable(int fd, uint32_t wait_ms);
void machine_sleep_us(uint32_t us);
uint64_t machine_work_us(void);
hil_psram_traffic machine_count_stalls(void); /* only on the xtensa board; see hil/platform.h */
void machine_keep_time(void);

enum psram_access { PSRAM_READ = 1, PSRAM_WRITE = 2 };

uint8_t *machine_psram(void); /* Call this once. The memory is aligned to a cache line. */
/* From now on, notes at least these `accesses` of PSRAM. A forbidden one crashes, with
 * psram_rule_report(). Both arguments are sets of psram_access. */
void machine_psram_watch(unsigned accesses, unsigned forbidden);
unsigned machine_psram_seen(void); /* the accesses that were noted since that call */
void machine_flush_psram(void);
void machine_allocated(hil_heap heap); /* A block was taken, so a new model may be about to run. */

_Noreturn void machine_abort(void);
_Noreturn void machine_exit(enum board_exit why);

/* ---- Implemented here ---- */

extern board_settings board;
extern const hil_analog board_analog;
extern const hil_sleep board_sleep;
extern const uint32_t core_static_bytes, module_flash_bytes; /* from the build */

void board_start(void);
_Noreturn void board_run(void); /* runs app_main() and then idles, as ESP-IDF does */
void board_send(enum wire_message kind, const uint8_t *bytes, uint8_t length);
void board_receive(void *bytes, size_t length);
/* With `weak_flash`, reports a call of the platform to the chip, and returns what is to become of
 * it. 0 lets it work. hil/virtual/conditions.py describes the calls. */
int board_report_call(char kind, uint32_t offset, uint32_t length);
void board_delay(uint32_t us); /* adds time that real hardware would take */

void world_connect(void); /* takes the world's clock from the chip */
void world_pass(uint64_t us);
uint32_t world_uptime_ms(void);

/* In a stepped world, these two return how long to wait in real time. */
uint32_t stepped_announce_wait(uint32_t ms);
uint32_t stepped_wait(uint32_t ms);
void stepped_cancel_wait(void);

/* Returns one frame of the user's signal, or NULL if there is no such signal. */
const float *board_signal_at(float rate_hz, uint64_t frame);
const struct hil_sensor *board_stand_in(const struct hil_sensor *driver);

void heaps_start(void);
void *heaps_take_for_driver(size_t bytes); /* from the main region if it can, as ESP-IDF does */
bool heaps_hold(const void *block);
void heaps_lose_psram_line(void); /* It is the middle line of the last block in PSRAM. */
uint32_t heap_block_bytes(const void *block); /* the size that the caller asked for */

void psram_rule_assume_flushed(void);
void psram_rule_before_worker_1(void);
void psram_rule_before_worker_0(void);
void psram_rule_after_section(void);
void psram_rule_report(unsigned worker); /* begins the crash report for a forbidden access */

void faults_arm(void); /* call this when training has begun */
void faults_watch_output(const char *line, size_t length);
void faults_during_work(void);
bool faults_cut_due(enum board_cut place);

void stack_paint(uint8_t *low, size_t bytes);
uint32_t stack_untouched_bytes(const uint8_t *low, size_t bytes);

/* These print crash reports as ESP-IDF does. They are safe in a signal handler. */
void report_text(const char *text);
void report_hex(const char *before, uintptr_t value);
void report_exception(unsigned worker, const char *name, uintptr_t pc, uintptr_t address);
void report_abort(unsigned worker, uintptr_t pc);
void report_stack_overflow(unsigned worker);
void report_frame(uintptr_t pc, uintptr_t sp);
_Noreturn void report_end(void);

#endif
