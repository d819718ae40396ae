/* The library's hardware abstraction layer. Only the task that calls hil_poll() uses it, except for
 * `counter`. A callback that is marked optional may be NULL. */
#ifndef HIL_PLATFORM_H
#define HIL_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HIL_RX_BYTES 2048u /* how much unread input a platform must buffer */
#define HIL_BAUD 115200u   /* a UART's rate at boot, and whenever no host has raised it */
#define HIL_WORKERS 2u
#define HIL_FLASH_SECTOR 4096u
#define HIL_FLASH_BLOCK 65536u

typedef struct {
    const char *kind;  /* "esp32s3", "virtual" or "xtensa" */
    const char *clock; /* what `clock_us` counts: "measured", "host-cpu" or "instructions" */
    const char *chip;  /* "esp32s3" */
    /* "poweron", "external", "software", "usb", "panic", "task-watchdog", "interrupt-watchdog",
     * "watchdog", "brownout", "deep-sleep" or "unknown" */
    const char *reset_reason;
    uint8_t build_id[32]; /* the ELF SHA-256 in the running app's descriptor */
    uint8_t mac[6];
    uint32_t boot_id;             /* differs from one boot to the next */
    uint32_t flash_bytes;         /* the whole chip */
    uint32_t psram_bytes;         /* 0 when there is none */
    uint32_t store_bytes;         /* the data partition; 0 when there is none */
    uint32_t static_bytes;        /* the .data and .bss of the library and the learner */
    uint32_t checkpoint_floor_ms; /* the least time between automatic checkpoints, to limit wear */
    uint32_t rx_bytes;            /* the unread input that it holds, if that is over HIL_RX_BYTES */
} hil_identity;

typedef enum { HIL_INTERNAL, HIL_PSRAM, HIL_HEAPS } hil_heap;

typedef struct {
    uint32_t free_bytes;
    uint32_t free_min_bytes; /* the lowest since boot */
    uint32_t largest_block_bytes;
} hil_heap_stats;

typedef struct {
    uint32_t size_bytes;
    uint32_t free_min_bytes; /* the high-water mark: how many bytes have never been used */
} hil_stack_stats;

/* These count lines of the data cache, and wrap. */
typedef struct {
    uint32_t fills, writebacks;
} hil_psram_traffic;

typedef void hil_work(void *context, unsigned worker);

typedef struct {
    void (*identify)(hil_identity *identity);
    void (*reboot)(void); /* does not return */

    /* The clock for timing work. It advances during computation and flash calls, and during
     * `parallel` by the time of the slower worker. It may stand still while the board is idle. */
    uint64_t (*clock_us)(void);
    /* Approximate wall time, for heartbeats and timeouts. It wraps around. */
    uint32_t (*uptime_ms)(void);
    /* Optional. Returns the calling worker's profiling counter, which wraps around. It counts
     * instructions under QEMU, cycles on silicon, and CPU nanoseconds on a host. */
    uint32_t (*counter)(void);
    /* Optional. Called very often, so it must be cheap. */
    void (*feed_watchdog)(void);

    /* Returns the number of bytes read. Waits at most wait_ms for the first byte. */
    size_t (*serial_read)(uint8_t *bytes, size_t capacity, uint32_t wait_ms);
    /* Writes one whole line. If no host is listening, it drops the line and does not block. */
    void (*serial_write)(const char *bytes, size_t length);

    /* Returns 16-byte aligned memory that is not zeroed, or NULL if there is not enough. */
    void *(*alloc)(hil_heap heap, size_t bytes);
    void (*free)(void *block); /* NULL is allowed */
    hil_heap_stats (*heap_stats)(hil_heap heap);
    bool (*heaps_intact)(void);                      /* optional */
    hil_stack_stats (*stack_stats)(unsigned worker); /* optional; zeros for an absent worker */

    /* Optional. Runs work(context, 0) on this core and work(context, 1) on the other, and returns
     * when both have finished. */
    void (*parallel)(hil_work *work, void *context);
    /* Optional. Writes every changed line of the data cache back to PSRAM. Both workers may then
     * read PSRAM at once, until somebody writes it. Never call this inside `parallel`. */
    void (*flush_psram)(void);

    /* These access the data partition, and are optional if there is none. It is NOR flash: a write
     * only clears bits, and an erase takes whole sectors. Offsets count from the partition's start.
     * Buffers are in internal RAM, and no call covers more than a block. */
    bool (*flash_read)(uint32_t offset, void *bytes, uint32_t length);
    bool (*flash_write)(uint32_t offset, const void *bytes, uint32_t length);
    bool (*flash_erase)(uint32_t offset, uint32_t length);
    /* Optional. Maps a range as read-only memory for both workers, until the next call. Bytes
     * that are written after it may read stale. The address is aligned like the offset, up to
     * 4,096. Returns NULL on failure. */
    const void *(*flash_map)(uint32_t offset, uint32_t length);

    /* Optional. Sends one I2C transaction of at most 160 bytes to an SH1106. Returns false on a
     * NACK or a stuck bus, and must not block for more than 50 ms. */
    bool (*display_write)(const uint8_t *bytes, size_t length);

    /* Only for an emulator that counts instructions. From this call until the next boot, `clock_us`
     * also counts the cycles in which the chip would stall or hand work to its other core. It
     * returns the traffic since boot, which that clock leaves out. */
    hil_psram_traffic (*count_stalls)(void);

    /* Optional, as a pair. The first returns the highest rate of the UART on which the last request
     * came, or 0 if that was no UART. The second sends all pending output, then changes the rate.
     */
    uint32_t (*serial_max_baud)(void);
    void (*serial_set_baud)(uint32_t baud);
} hil_platform;

#endif
