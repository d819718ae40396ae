/* The serial line is a socket to the virtual chip, which paces it and drops what no host reads. */
#include "machine.h"

#define READ_AHEAD_BYTES 16384u
#define UNPACED_RX_BYTES (256u << 10) /* the chip holds far more than this for the app */

static uint8_t ring[READ_AHEAD_BYTES];
static size_t ring_at, ring_end;

static size_t receive(uint8_t *bytes, size_t capacity, uint32_t wait_ms) {
    if (!machine_readable((int)board.serial_fd, wait_ms)) return 0;
    long got = machine_read((int)board.serial_fd, bytes, capacity);
    if (got <= 0) machine_exit(EXIT_OFF);
    return (size_t)got;
}

/* Only a read makes room in the ring buffer, so dropping the excess now loses the same bytes that a
 * UART driver would have lost as they arrived. */
static void fill_as_a_uart_does(uint32_t wait_ms) {
    static uint8_t lost[HIL_RX_BYTES];
    __builtin_memmove(ring, ring + ring_at, ring_end - ring_at);
    ring_end -= ring_at;
    ring_at = 0;
    if (ring_end < HIL_RX_BYTES)
        ring_end += receive(ring + ring_end, HIL_RX_BYTES - ring_end, ring_end ? 0 : wait_ms);
    while (ring_end == HIL_RX_BYTES && receive(lost, sizeof lost, 0)) continue;
}

size_t port_serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms) {
    if (capacity == 0) return 0;
    if (board.paced) {
        fill_as_a_uart_does(wait_ms);
    } else if (ring_at == ring_end) {
        if (wait_ms && board.modes & MODE_STEPPED) wait_ms = stepped_wait(wait_ms);
        ring_at = 0;
        ring_end = receive(ring, sizeof ring, wait_ms);
    }
    size_t taken = ring_end - ring_at < capacity ? ring_end - ring_at : capacity;
    __builtin_memcpy(bytes, ring + ring_at, taken);
    ring_at += taken;
    return taken;
}

uint32_t port_serial_rx_bytes(void) { return board.paced ? HIL_RX_BYTES : UNPACED_RX_BYTES; }

/* Tells the chip of a new rate, unless that is 0, and returns the highest that the chip offers. */
static uint32_t ask_baud(uint32_t baud) {
    board_send(WIRE_BAUD, (const uint8_t *)&baud, sizeof baud);
    board_receive(&baud, sizeof baud);
    return baud;
}

uint32_t port_serial_max_baud(void) { return ask_baud(0); }

void port_serial_set_baud(uint32_t baud) { ask_baud(baud); }

void port_serial_write(const char *bytes, size_t length) {
    stepped_cancel_wait();
    if (board.fault != FAULT_NONE) faults_watch_output(bytes, length);
    for (size_t sent = 0; sent < length;) {
        long put = machine_write((int)board.serial_fd, bytes + sent, length - sent);
        if (put <= 0) machine_exit(EXIT_OFF);
        sent += (size_t)put;
    }
}
