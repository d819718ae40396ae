/* The calls behind a virtual board's hil_platform, which hil/platform.h describes. */
#ifndef PORT_H
#define PORT_H

#include "hil/platform.h"

/* The program. The port calls it on worker 0. */
void app_main(void);

uint32_t port_uptime_ms(void);
uint64_t port_since_boot_us(void); /* on the board's clock */
uint32_t port_counter(void);
size_t port_serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms);
void port_serial_write(const char *bytes, size_t length);
uint32_t port_serial_rx_bytes(void);
uint32_t port_serial_max_baud(void);
void port_serial_set_baud(uint32_t baud);
void *port_alloc(hil_heap heap, size_t bytes);
void port_free(void *block);
hil_heap_stats port_heap_measure(hil_heap heap);
bool port_heaps_intact(void);
hil_stack_stats port_stack_measure(unsigned worker);
void port_parallel(hil_work *work, void *context);
void port_flush_psram(void);
bool port_flash_read(uint32_t offset, void *bytes, uint32_t length);
bool port_flash_write(uint32_t offset, const void *bytes, uint32_t length);
bool port_flash_erase(uint32_t offset, uint32_t length);
const void *port_flash_map(uint32_t offset, uint32_t length);

#endif
