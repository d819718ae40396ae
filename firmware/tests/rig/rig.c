/* The firmware on the memory port, in lock-step with a test: rig FLASH_FILE.
 *
 * It prints the board's frames, and "#on" or "#off REASON" when it wants orders, one a line:
 *   set NAME N     change a field of the board        send HEX   put bytes on the serial line
 *   boot REASON    cut the power, and start again     overrun    damage the guard words
 *   run MS         go on until idle, or that long     wait MS    go on for that long
 *   app NAME       boot into this one from now on     erases     print each sector's count
 *   live MS        go on for that long in the world
 * run, wait, live and boot hand control back to the board. It prints "#modem MS HEX" to write to
 * the modem, which answers "NEXT_MS HEX". */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "classifier.h"
#include "memory_port.h"
#include "regression.h"
#include "tally.h"

static uint8_t input[1 << 20];
static size_t input_read, input_length;
static uint64_t deadline_us;
static bool stop_when_idle;

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "rig: bad %s\n", what);
    exit(2);
}

static void set_field(const char *name, uint32_t value) {
    static const struct {
        const char *name;
        uint32_t *field;
    } fields[] = {
        {"flash_bytes", &board.flash_bytes},
        {"internal_bytes", &board.heap_bytes[HIL_INTERNAL]},
        {"psram_bytes", &board.heap_bytes[HIL_PSRAM]},
        {"internal_largest", &board.largest_block_bytes[HIL_INTERNAL]},
        {"psram_largest", &board.largest_block_bytes[HIL_PSRAM]},
        {"floor_ms", &board.checkpoint_floor_ms},
        {"layer_us", &board.layer_us},
        {"cut_in", &board.cut_in},
        {"tear_seed", &board.tear_seed},
        {"weak_writes", &board.weak_writes},
        {"misread_at", &board.misread_at},
        {"slow_erase_us", &board.slow_erase_us},
        {"world_fault", &world.fault},
        {"ramp", &world.ramp},
        {"sleeps", &board.sleeps},
        {"has_display", &board.has_display},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (strcmp(name, fields[i].name)) continue;
        *fields[i].field = value;
        return;
    }
    fail(name);
}

static uint8_t byte_at(const char *hex) {
    return (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
}

static void queue_input(const char *hex) {
    if (input_read == input_length) input_read = input_length = 0;
    for (; hex[0] && hex[1]; hex += 2) {
        if (input_length == sizeof input) fail("amount of input");
        input[input_length++] = byte_at(hex);
    }
}

static void print_world(void) {
    if (board.app) printf("#world %llu\n", (unsigned long long)world.now_us / 1000);
}

static void ask_modem(const char *written, size_t length, modem_answer *answer) {
    char line[32 + 2 * MODEM_BYTES], *hex;
    printf("#modem %llu ", (unsigned long long)world.now_us / 1000);
    for (size_t i = 0; i < length; i++) printf("%02x", (uint8_t)written[i]);
    puts("");
    fflush(stdout);
    if (!fgets(line, sizeof line, stdin)) fail("answer");
    answer->next_ms = strtoull(line, &hex, 10);
    for (hex++; hex[0] != '\n'; hex += 2) answer->bytes[answer->length++] = (char)byte_at(hex);
}

static void choose_app(const char *name) {
    if (!strcmp(name, "tally")) board.app = tally_main;
    if (!strcmp(name, "own-orders")) board.app = tally_with_own_orders_main;
    if (!strcmp(name, "regression")) board.app = regression_main;
    if (!strcmp(name, "classifier")) board.app = classifier_main;
    if (!strcmp(name, "wide-classifier")) board.app = wide_classifier_main;
    if (!strcmp(name, "listening-classifier")) board.app = listening_classifier_main;
    if (!strcmp(name, "vibration")) board.app = vibration_main;
    if (!strcmp(name, "soil")) board.app = soil_main;
    if (!strcmp(name, "llama")) board.app = llama_main;
    if (!board.app) fail(name);
    board.ask_modem = ask_modem;
}

/* Returns whether the last order was to boot. */
static bool take_orders(void) {
    static char *line, reason[32];
    static size_t capacity;
    fflush(stdout);
    while (getline(&line, &capacity, stdin) > 0) {
        const char *order = strtok(line, " \n"), *first = strtok(NULL, " \n"),
                   *second = strtok(NULL, " \n");
        if (!strcmp(order, "set")) {
            set_field(first, (uint32_t)strtoul(second, NULL, 10));
        } else if (!strcmp(order, "send")) {
            queue_input(first ? first : "");
        } else if (!strcmp(order, "app")) {
            choose_app(first);
        } else if (!strcmp(order, "erases")) {
            printf("#erases");
            for (uint32_t i = 0; i < board.flash_bytes / HIL_FLASH_SECTOR; i++)
                printf(" %u", board.erases[i]);
            puts("");
        } else if (!strcmp(order, "live")) {
            board.world_deadline_us = world.now_us + 1000 * strtoull(first, NULL, 10);
            deadline_us = 0;
            return false;
        } else if (!strcmp(order, "overrun")) {
            board_overrun();
        } else if (!strcmp(order, "boot")) {
            snprintf(reason, sizeof reason, "%s", first);
            board.reset_reason = reason;
            input_read = input_length = deadline_us = board.world_deadline_us = 0;
            return true;
        } else if ((stop_when_idle = !strcmp(order, "run")) || !strcmp(order, "wait")) {
            board.world_deadline_us = 0;
            deadline_us = board_clock_us() + 1000 * strtoull(first, NULL, 10);
            return false;
        } else {
            fail(order);
        }
    }
    exit(0);
}

size_t host_send(uint8_t *bytes, size_t capacity, bool board_is_idle) {
    if (input_read == input_length && world.now_us >= board.world_deadline_us &&
        (board_clock_us() >= deadline_us || (board_is_idle && stop_when_idle))) {
        print_world();
        puts("#on");
        if (take_orders()) board_power_off(NULL);
    }
    size_t count = input_length - input_read < capacity ? input_length - input_read : capacity;
    memcpy(bytes, input + input_read, count);
    input_read += count;
    return count;
}

static void print_hex(const char *label, const uint8_t *bytes, size_t length) {
    printf("%s ", label);
    for (size_t i = 0; i < length; i++) printf("%02x", bytes[i]);
    puts("");
}

void host_receive(const char *line, size_t length) {
    if (board.app == llama_main && (length < 2 || line[0] != '@' || line[length - 1] != '\n')) {
        print_hex("#text", (const uint8_t *)line, length); /* from the app's console */
        return;
    }
    printf("%llu ", (unsigned long long)board_clock_us());
    fwrite(line, 1, length, stdout);
}

void host_see_display(const uint8_t *bytes, size_t length) { print_hex("#i2c", bytes, length); }

int main(int argc, char **argv) {
    int file = argc == 2 ? open(argv[1], O_RDWR) : -1;
    if (file < 0) fail("flash file");
    board.flash_bytes = (uint32_t)lseek(file, 0, SEEK_END);
    board.flash = mmap(NULL, board.flash_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board.flash == MAP_FAILED) fail("flash file");
    for (const char *off = "new";; off = board_run()) {
        if (!off) continue;
        print_world();
        do printf("#off %s\n", off);
        while (!take_orders());
    }
}
