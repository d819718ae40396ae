/* A stand-in for the core, with which the tests call a port directly. It reads lines of a word and
 * up to three numbers, and answers each with "=" and some numbers. */
#include "port.h"

static char line[PORT_RX_BYTES];
static uint8_t page[4096];
static void *blocks[8];
static volatile uint32_t sink;
static size_t used;

static void put(const char *text) {
    while (*text) line[used++] = *text++;
}

static void put_number(uint64_t n) {
    if (n > 9) put_number(n / 10);
    line[used++] = (char)('0' + n % 10);
}

static void give(uint64_t n) {
    put(" ");
    put_number(n);
}

static void end_line(void) {
    put("\n");
    port_serial_write(line, used);
    used = 0;
}

static bool same(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

__attribute__((noinline)) static uint32_t dig(uint32_t kibibytes) {
    volatile uint8_t frame[1024];
    for (unsigned i = 0; i < sizeof frame; i++) frame[i] = 1;
    return (kibibytes > 1 ? dig(kibibytes - 1) : 0) + frame[7];
}

static void dig_on_each(void *depths, unsigned worker) {
    if (((uint32_t *)depths)[worker]) sink = dig(((uint32_t *)depths)[worker]);
}

static void spin_on_each(void *turns, unsigned worker) {
    volatile uint32_t left = ((uint32_t *)turns)[worker];
    while (left) left = left - 1;
}

__attribute__((noinline)) static void crash_here(void *chosen, unsigned worker) {
    if (worker == *(uint32_t *)chosen) *(volatile uint32_t *)(uintptr_t)(sink & 4) = 1;
    sink = 0;
}

static void identify(void) {
    port_identity identity;
    port_identify(&identity);
    put(" ");
    put(identity.kind);
    put(" ");
    put(identity.reset_reason);
    give(identity.boot_id);
    give(identity.build_id[0] << 16 | identity.build_id[1] << 8 | identity.build_id[2]);
    give(identity.mac[5]);
    give(identity.psram_bytes);
    give(port_flash_bytes());
    give(port_static_bytes());
}

static void memory_command(const char *word, uint32_t *n) {
    if (same(word, "heap")) {
        port_heap_stats stats = port_heap_measure((port_heap)n[0]);
        give(stats.free_bytes), give(stats.free_min_bytes), give(stats.largest_block_bytes);
    }
    if (same(word, "alloc")) {
        blocks[n[0]] = port_alloc((port_heap)n[1], n[2]);
        give(blocks[n[0]] != NULL), give((uintptr_t)blocks[n[0]] % 16);
    }
    if (same(word, "free")) port_free(blocks[n[0]]);
    if (same(word, "poke")) ((uint8_t *)blocks[n[0]] + n[1])[-(int)n[2]] ^= 1;
    if (same(word, "intact")) give(port_heaps_intact());
    if (same(word, "dig")) {
        port_parallel(dig_on_each, n);
        give(port_stack_measure(0).free_min_bytes), give(port_stack_measure(1).free_min_bytes);
    }
}

static void flash_command(const char *word, const uint32_t *n) {
    uint64_t start_us = port_clock_us();
    if (same(word, "erase")) {
        give(port_flash_erase(n[0], n[1]));
    } else if (same(word, "write")) {
        __builtin_memset(page, (int)n[2], sizeof page);
        give(port_flash_write(n[0], page, n[1]));
    } else if (same(word, "read")) {
        give(port_flash_read(n[0], page, 1)), give(page[0]);
    } else {
        return;
    }
    give(port_clock_us() - start_us);
}

static void time_command(const char *word, uint32_t *n) {
    if (same(word, "spin")) {
        uint64_t start_us = port_clock_us();
        uint32_t start = port_counter();
        for (uint32_t i = 0; i <= n[2]; i++) port_parallel(spin_on_each, n);
        uint32_t counted = port_counter() - start;
        give(port_clock_us() - start_us), give(counted);
    }
    if (same(word, "uptime")) give(port_uptime_ms());
    if (same(word, "ignore")) /* the input, for so many ms */
        for (uint32_t start = port_uptime_ms(); port_uptime_ms() - start < n[0];)
            port_flash_erase(0, PORT_FLASH_SECTOR);
    if (same(word, "drain")) {
        size_t total = 0, got;
        while ((got = port_serial_read(page, sizeof page, 500))) total += got;
        give(total);
    }
}

static void run(const char *word, uint32_t *n) {
    if (same(word, "flood"))
        for (uint32_t i = 0; i < n[0]; i++) {
            for (put_number(i); used < 1023;) put(".");
            end_line();
        }
    if (same(word, "train")) {
        put("ok until=1");
        end_line();
        for (int i = 0; i < 100; i++) port_breathe();
    }
    put("=");
    if (same(word, "id")) identify();
    if (same(word, "reboot")) port_reboot();
    if (same(word, "crash")) port_parallel(crash_here, n);
    if (same(word, "trap")) __builtin_trap();
    if (same(word, "divide")) give(n[0] / n[1]);
    if (same(word, "display")) give(port_display_write((const uint8_t *)"\x00\xaf", 2));
    if (same(word, "pixels")) give(port_display_write((const uint8_t *)"\x40\xff\xff\xff\xff", 5));
    memory_command(word, n);
    flash_command(word, n);
    time_command(word, n);
    if (same(word, "ignore")) time_command("drain", n);
    end_line();
}

void firmware_main(void) {
    put("ready");
    end_line();
    for (;;) {
        char word[16] = {0};
        uint32_t n[4] = {0}, field = 0, length = 0;
        for (uint8_t byte = 0; byte != '\n';) {
            if (!port_serial_read(&byte, 1, 100)) continue;
            if (byte == ' ' && field < 3) field++;
            if (byte >= '0' && byte <= '9') n[field] = n[field] * 10 + (uint32_t)(byte - '0');
            if (byte >= 'a' && byte <= 'z' && length < sizeof word - 1) word[length++] = (char)byte;
        }
        if (length) run(word, n + 1);
    }
}
