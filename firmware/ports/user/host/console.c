/* Joins the host's stdio to the board's serial line. As on ESP-IDF, a line ends in CR LF, and a
 * read does not wait. */
#include "../../host/host.h"
#include "../idf.h"
#include "hil/hil.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Tells the virtual chip how little memory has been free, so that firmware need not print it. The
 * order is that of _MEMORY_FIGURES in hil/virtual/app.py. */
static void report_free_memory(void) {
    static uint32_t reported[3];
    const uint32_t lowest[3] = {port_heap_measure(HIL_INTERNAL).free_min_bytes,
                                port_heap_measure(HIL_PSRAM).free_min_bytes,
                                uxTaskGetStackHighWaterMark(NULL)};
    if (memcmp(lowest, reported, sizeof lowest) == 0) return;
    memcpy(reported, lowest, sizeof lowest);
    board_send(WIRE_FREE_MEMORY, (const uint8_t *)lowest, sizeof lowest);
}

/* Sends the bytes as they are. Arduino's Serial calls this too. */
void console_send(const char *bytes, size_t length) {
    if (!port_heaps_intact())
        machine_abort(); /* a block that is never freed is checked only here */
    report_free_memory();
    port_serial_write(bytes, length);
    if (!memchr(bytes, '\n', length)) return;
    faults_arm();
    hil_port()->feed_watchdog();
}

static ssize_t console_write(void *cookie, const char *text, size_t length) {
    (void)cookie;
    for (size_t start = 0, end = 0; start < length; start = ++end) {
        while (end < length && text[end] != '\n') end++;
        if (end == length) {
            console_send(text + start, end - start);
            break;
        }
        port_serial_write(text + start, end - start);
        console_send("\r\n", 2);
    }
    return (ssize_t)length;
}

static ssize_t console_read(void *cookie, char *text, size_t capacity) {
    (void)cookie;
    size_t length = port_serial_read((uint8_t *)text, capacity, 1);
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\r') text[i] = '\n';
    if (length == 0) errno = EAGAIN;
    return length ? (ssize_t)length : -1;
}

#ifdef __APPLE__
static int bsd_write(void *c, const char *text, int n) { return (int)console_write(c, text, n); }
static int bsd_read(void *c, char *text, int n) { return (int)console_read(c, text, n); }
static FILE *open_console(const char *mode) {
    return *mode == 'r' ? fropen(NULL, bsd_read) : fwopen(NULL, bsd_write);
}
#else
static FILE *open_console(const char *mode) {
    return fopencookie(NULL, mode, (cookie_io_functions_t){console_read, console_write, 0, 0});
}
#endif

/* This runs before the user's own constructors, because those may print. */
__attribute__((constructor(102))) static void console_start(void) {
    dup2((int)board.serial_fd, STDOUT_FILENO); /* for write() and std::cout */
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    stdin = open_console("r");
    stdout = stderr = open_console("w");
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
}
