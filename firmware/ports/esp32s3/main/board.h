/* What app_main() starts. It names something in each file of the port, so the linker has taken them
 * all from this library by the time that the core asks for one. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#define BOARD_LOG_TAG "trainer"

void board_start_workers(void);
void board_start_serial(void);
void board_start_storage(void);
void board_start_oled(void);

/* Gives the last lines a moment to leave. */
void board_drain_serial(void);

uint32_t board_psram_bytes(void);

#endif
