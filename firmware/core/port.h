/* The only door from the core to hardware. Each folder of firmware/ports implements all of it,
 * then calls firmware_main() on worker 0. Only worker 0 calls these functions, except
 * port_counter(). The core needs nothing else but memcpy, memmove, memset and memcmp. */
#ifndef PORT_H
#define PORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Implemented by the core: serves commands and trains, for ever. */
void firmware_main(void);

/* ---- Identity ---- */

typedef struct {
    const char *kind;  /* "esp32s3", "virtual" or "xtensa" */
    const char *clock; /* what port_clock_us() counts: "measured", "host-cpu" or "instructions" */
    const char *chip;  /* "esp32s3" */
    /* "poweron", "external", "software", "usb", "panic", "task-watchdog", "interrupt-watchdog",
     * "watchdog", "brownout" or "unknown" */
    const char *reset_reason;
    uint8_t build_id[32]; /* the ELF SHA-256 in the running app's descriptor */
    uint8_t mac[6];
    uint32_t boot_id;             /* differs from one boot to the next */
    uint32_t flash_bytes;         /* the whole chip */
    uint32_t psram_bytes;         /* 0 when none was found */
    uint32_t checkpoint_floor_ms; /* least time between automatic checkpoints, to spare the flash */
} port_identity;

void port_identify(port_identity *identity);
_Noreturn void port_reboot(void);

/* ---- Time ---- */

/* The clock that work is timed on. It advances with computing and with flash calls; across
 * port_parallel() it advances as the busier worker does. It may stand still while idle. */
uint64_t port_clock_us(void);

/* Roughly wall time, for heartbeats and for waiting on the host. Wraps. */
uint32_t port_uptime_ms(void);

/* The calling worker's profile counter: instructions under QEMU, cycles on silicon, CPU
 * nanoseconds on a host. Wraps, so only differences mean anything. */
uint32_t port_counter(void);

/* Called between pieces of work. Feeds the watchdogs; cheap when there is nothing to do. */
void port_breathe(void);

/* ---- Serial ---- */

/* What a port holds of unread input. More than this is dropped without a word. */
#define PORT_RX_BYTES 2048

/* Returns the bytes read, waiting at most wait_ms for the first. */
size_t port_serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms);

/* Writes one whole line. Drops it rather than block when no host listens. */
void port_serial_write(const char *bytes, size_t length);

/* ---- Memory ---- */

typedef enum { HEAP_INTERNAL, HEAP_PSRAM, HEAP_COUNT } port_heap;

typedef struct {
    uint32_t free_bytes;
    uint32_t free_min_bytes; /* the lowest since boot */
    uint32_t largest_block_bytes;
} port_heap_stats;

/* 16-byte aligned and not zeroed; NULL when it does not fit. */
void *port_alloc(port_heap heap, size_t bytes);
void port_free(void *block); /* NULL is allowed */
port_heap_stats port_heap_measure(port_heap heap);
bool port_heaps_intact(void);

/* The core's own .data and .bss. */
uint32_t port_static_bytes(void);

/* ---- Workers ---- */

#define PORT_WORKERS 2

/* Runs work(context, 0) here and work(context, 1) on the other core; returns when both have. */
void port_parallel(void (*work)(void *context, unsigned worker), void *context);

typedef struct {
    uint32_t size_bytes;
    uint32_t free_min_bytes; /* the high-water mark, as bytes never touched */
} port_stack_stats;

port_stack_stats port_stack_measure(unsigned worker);

/* ---- Flash: the data partition, NOR, offsets from its start ---- */

#define PORT_FLASH_SECTOR 4096u
#define PORT_FLASH_BLOCK 65536u

uint32_t port_flash_bytes(void); /* 0 when there is no data partition */

/* Buffers should be in internal RAM. A write only clears bits. An erase takes whole sectors, and is
 * three times faster on aligned blocks. Each call stalls both cores: keep it to a block or less. */
bool port_flash_read(uint32_t offset, void *bytes, uint32_t length);
bool port_flash_write(uint32_t offset, const void *bytes, uint32_t length);
bool port_flash_erase(uint32_t offset, uint32_t length);

/* ---- I2C ---- */

/* One transaction to the display, of at most 160 bytes. False on a NACK or a stuck bus, which costs
 * at most 50 ms, and always when the port has no display configured. */
bool port_display_write(const uint8_t *bytes, size_t length);

#endif
