/* Declarations that the files of the ESP32-S3 port share. */
#ifndef HIL_BOARD_H
#define HIL_BOARD_H

#include "hil/buses.h"
#include "hil/platform.h"
#include "older_idf.h"
#include "ticks.h"

#define HIL_BOARD_LOG_TAG "trainer"

bool hil_board_start_workers(void); /* false if there is only worker 0 */
void hil_board_start_serial(void);
void hil_board_start_storage(void);
void hil_board_start_oled(void);

/* Call this after installing a UART's driver, or the UART may never transmit. */
void hil_board_set_uart_tx_threshold(int uart);

/* Waits briefly for the last lines to be sent. */
void hil_board_drain_serial(void);

extern const hil_analog hil_board_analog;
extern const hil_sleep hil_board_sleep;
int32_t hil_board_battery_mv(void);

uint32_t hil_board_psram_bytes(void);
uint32_t hil_board_store_bytes(void);
uint32_t hil_board_static_bytes(void);

/* These implement the callbacks of hil/platform.h. */
void hil_port_feed_watchdog(void);
size_t hil_port_serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms);
void hil_port_serial_write(const char *bytes, size_t length);
uint32_t hil_port_serial_max_baud(void);
void hil_port_serial_set_baud(uint32_t baud);
void *hil_port_alloc(hil_heap heap, size_t bytes);
void hil_port_free(void *block);
hil_heap_stats hil_port_heap_measure(hil_heap heap);
bool hil_port_heaps_intact(void);
hil_stack_stats hil_port_stack_measure(unsigned worker);
void hil_port_parallel(hil_work *work, void *context);
void hil_port_flush_psram(void);
bool hil_port_flash_read(uint32_t offset, void *bytes, uint32_t length);
bool hil_port_flash_write(uint32_t offset, const void *bytes, uint32_t length);
bool hil_port_flash_erase(uint32_t offset, uint32_t length);
const void *hil_port_flash_map(uint32_t offset, uint32_t length);
bool hil_port_display_write(const uint8_t *bytes, size_t length);

#endif
