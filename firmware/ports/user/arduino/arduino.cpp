// Runs a sketch on the virtual board. The build compiles this file with the sketch's own.
#include "Arduino.h"

#include <stdarg.h>

extern "C" {
size_t port_serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms);
void console_send(const char *bytes, size_t length);
char *format_without_long(char *format);

void app_main(void) {
    setup();
    for (;; yield()) loop();
}

uint32_t main_task_stack_bytes(void) { return uint32_t(getArduinoLoopTaskStackSize()); }
}

__attribute__((weak)) size_t getArduinoLoopTaskStackSize() { return 8192; }

// Every way of waiting calls this, which lets the board keep time and inject its faults.
void yield() { esp_task_wdt_reset(); }

static int64_t now_us() {
    yield();
    return esp_timer_get_time();
}

unsigned long micros() { return uint32_t(now_us()); }

unsigned long millis() { return uint32_t(now_us() / 1000); }

void delayMicroseconds(uint32_t us) { esp_rom_delay_us(us); }

void delay(uint32_t ms) {
    for (yield(); ms > 10; ms -= 10) esp_rom_delay_us(10000);
    esp_rom_delay_us(ms * 1000);
}

// As on the chip, the numbers differ from boot to boot until a seed other than 0 is given.
static bool seeded;

void randomSeed(unsigned long seed) {
    if (seed == 0) return;
    srand(unsigned(seed));
    seeded = true;
}

long random(long limit) {
    return limit > 0 ? long(seeded ? uint32_t(rand()) : esp_random()) % limit : 0;
}

long random(long low, long limit) { return low + random(limit - low); }

long map(long x, long from_low, long from_high, long to_low, long to_high) {
    if (from_high == from_low) return -1;
    return to_low + (x - from_low) * (to_high - to_low) / (from_high - from_low);
}

char *dtostrf(double value, int width, int decimals, char *text) {
    String digits(value, decimals);
    snprintf(text, max(unsigned(abs(width)), digits.length()) + 1, "%*s", width, digits.c_str());
    return text;
}

char *itoa(int value, char *text, int base) { return strcpy(text, String(value, base).c_str()); }

HardwareSerial Serial;

int HardwareSerial::available() {
    yield();
    received_bytes +=
        port_serial_read(received + received_bytes, sizeof received - received_bytes, 0);
    return int(received_bytes);
}

int HardwareSerial::peek() { return available() ? received[0] : -1; }

int HardwareSerial::read() {
    int first = peek();
    if (first >= 0) memmove(received, received + 1, --received_bytes);
    return first;
}

int HardwareSerial::wait_and_peek() {
    for (unsigned long start = millis(); !available() && millis() - start < timeout_ms;) delay(1);
    return peek();
}

size_t HardwareSerial::readBytesUntil(int last, void *bytes, size_t capacity) {
    size_t length = 0;
    while (length < capacity) {
        int next = wait_and_peek() < 0 ? -1 : read();
        if (next < 0 || next == (last < 0 ? last + 256 : last)) break;
        static_cast<uint8_t *>(bytes)[length++] = uint8_t(next);
    }
    return length;
}

String HardwareSerial::readStringUntil(int last) {
    String text;
    for (char letter; readBytesUntil(last, &letter, 1);) text += letter;
    return text;
}

// Skips whatever comes before a number, and leaves what follows it unread.
String HardwareSerial::read_number(const char *digits) {
    String number;
    for (int next; (next = wait_and_peek()) >= 0; read()) {
        if ((next && strchr(digits, next)) || (next == '-' && number.isEmpty()))
            number += char(next);
        else if (!number.isEmpty())
            break;
    }
    return number;
}

size_t HardwareSerial::write(const void *bytes, size_t length) {
    console_send(static_cast<const char *>(bytes), length);
    return length;
}

size_t HardwareSerial::printf(const char *format, ...) {
    char *text, *host_format = format_without_long(strdup(format));
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, host_format, arguments);
    va_end(arguments);
    free(host_format);
    if (length < 0) return 0;
    write(text, size_t(length));
    free(text);
    return size_t(length);
}

size_t HardwareSerial::print(double value, int decimals) {
    bool is_past_32_bits = isfinite(value) && fabs(value) > 4294967040.0;
    return is_past_32_bits ? write("ovf") : print(String(value, decimals));
}
