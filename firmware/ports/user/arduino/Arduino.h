// The part of Arduino's core that the virtual board has: Serial, String, time, random numbers and
// arithmetic. Pins and buses are left out on purpose, so that a sketch that needs them fails to
// compile.
#ifndef HIL_VIRTUAL_ARDUINO_H
#define HIL_VIRTUAL_ARDUINO_H

#include "../idf.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define PI 3.14159265358979323846
#define HALF_PI (PI / 2)
#define TWO_PI (PI * 2)
#define BIN 2
#define OCT 8
#define DEC 10
#define HEX 16
#define PROGMEM
#define PSTR(text) (text)
#define pgm_read_byte(address) (*(const uint8_t *)(address))
#define pgm_read_word(address) (*(const uint16_t *)(address))
#define pgm_read_dword(address) (*(const uint32_t *)(address))
#define pgm_read_float(address) (*(const float *)(address))
#define DEG_TO_RAD (PI / 180)
#define RAD_TO_DEG (180 / PI)
#define radians(x) ((x) * DEG_TO_RAD)
#define degrees(x) ((x) * RAD_TO_DEG)
#define lowByte(x) ((uint8_t)(x))
#define highByte(x) ((uint8_t)((x) >> 8))
#define bitRead(x, place) (((x) >> (place)) & 1)
#define bitSet(x, place) ((x) |= 1u << (place))
#define bitClear(x, place) ((x) &= ~(1ull << (place)))
#define bitWrite(x, place, on) ((on) ? bitSet(x, place) : bitClear(x, place))
#define sq(x) ((x) * (x))
#define constrain(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))

typedef uint8_t byte;
typedef bool boolean;

#ifdef __cplusplus
extern "C" {
#endif
unsigned long millis(void);
unsigned long micros(void);
void delay(uint32_t ms);
void delayMicroseconds(uint32_t us);
void yield(void);
char *dtostrf(double value, int width, int decimals, char *text);
char *itoa(int value, char *text, int base);
#ifdef __cplusplus
}

#include "WString.h"

#include <algorithm>
#include <cmath>

using std::abs, std::isfinite, std::isinf, std::isnan, std::max, std::min;

void setup();
void loop();
long random(long limit);
long random(long low, long limit);
void randomSeed(unsigned long seed);
long map(long x, long from_low, long from_high, long to_low, long to_high);

size_t getArduinoLoopTaskStackSize();
#define SET_LOOP_TASK_STACK_SIZE(bytes)                                                            \
    size_t getArduinoLoopTaskStackSize() { return bytes; }

inline struct EspClass {
    uint32_t getFreeHeap() { return uint32_t(heap_caps_get_free_size(MALLOC_CAP_INTERNAL)); }
    uint32_t getFreePsram() { return uint32_t(heap_caps_get_free_size(MALLOC_CAP_SPIRAM)); }
} ESP;

class HardwareSerial {
  public:
    void begin(unsigned long = 0) {}
    void end() {}
    void flush() {}
    operator bool() const { return true; }

    int available();
    int peek();
    int read();
    void setTimeout(unsigned long ms) { timeout_ms = ms; }
    size_t readBytesUntil(int last, void *bytes, size_t capacity);
    size_t readBytes(void *bytes, size_t capacity) { return readBytesUntil(256, bytes, capacity); }
    String readStringUntil(int last);
    String readString() { return readStringUntil(256); }
    long parseInt() { return read_number("0123456789").toInt(); }
    float parseFloat() { return read_number("0123456789.").toFloat(); }

    size_t write(const void *bytes, size_t length);
    size_t write(const char *text) { return text ? write(text, strlen(text)) : 0; }
    size_t write(uint8_t value) { return write(&value, 1); }
    size_t write(int value) { return write(uint8_t(value)); }
    size_t write(unsigned value) { return write(uint8_t(value)); }
    size_t write(long value) { return write(uint8_t(value)); }
    size_t write(unsigned long value) { return write(uint8_t(value)); }
    size_t printf(const char *format, ...);

    size_t print(const char *text) { return write(text); }
    size_t print(const String &text) { return write(text.c_str(), text.length()); }
    size_t print(char letter) { return write(letter); }
    size_t print(int value, int base = DEC) { return print_integer(value, base); }
    size_t print(unsigned value, int base = DEC) { return print_integer(value, base); }
    size_t print(long value, int base = DEC) { return print_integer(value, base); }
    size_t print(unsigned long value, int base = DEC) { return print_integer(value, base); }
    size_t print(long long value, int base = DEC) { return print_integer(value, base); }
    size_t print(unsigned long long value, int base = DEC) { return print_integer(value, base); }
    size_t print(double value, int decimals = 2);

    size_t println() { return write("\r\n"); }
    template <typename... Arguments> size_t println(const Arguments &...arguments) {
        size_t length = print(arguments...);
        return length + println();
    }

  private:
    template <typename T> size_t print_integer(T value, int base) {
        if (base == 0) return write(uint8_t(value));
        String digits(value, base < 2 ? DEC : base);
        digits.toUpperCase();
        return print(digits);
    }
    int wait_and_peek();
    String read_number(const char *digits);

    uint8_t received[256] = {};
    size_t received_bytes = 0;
    unsigned long timeout_ms = 1000;
};

extern HardwareSerial Serial;

#endif
#endif
