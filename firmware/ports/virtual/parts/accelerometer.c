/* Simulates an LSM6DS3TR-C at 0x6A or 0x6B, following ST's application note AN5130: its registers,
 * and its FIFO in continuous mode. In any other mode it gives no samples. */
#include "world.h"

#define ADDRESS (0x6Au + world_sa0)
#define FIFO_WORDS 2048u
#define G_PER_COUNT 0.000122f
#define NOT_VALID 0x7FFF

bool world_sa0 = true;

static uint8_t registers[128];

/* Words are numbered from when the FIFO was started. */
static struct {
    uint32_t rate_hz; /* 0 while it is not filling */
    uint64_t first_frame, words_written, words_read;
    bool overrun;
} fifo;

void accelerometer_power_on(void) {
    __builtin_memset(registers, 0, sizeof registers);
    __builtin_memset(&fifo, 0, sizeof fifo);
    registers[0x0F] = 0x6A;
    registers[0x12] = 0x04;
}

static void store(uint8_t place, uint8_t value) {
    static const uint32_t rates_hz[16] = {0, 13, 26, 52, 104, 208, 416, 833, 1666, 3332, 6664};
    registers[place] = value;
    if (place != 0x0A) return;
    uint32_t sensor_rate = registers[0x10] >> 4, fifo_rate = value >> 3 & 15;
    bool fills = (value & 7) == 6 && registers[0x08] == 1 && (registers[0x12] & 0x44) == 0x44;
    if (fills && fifo.rate_hz) return; /* only bypass mode empties it */
    __builtin_memset(&fifo, 0, sizeof fifo);
    fifo.rate_hz = fills ? rates_hz[sensor_rate < fifo_rate ? sensor_rate : fifo_rate] : 0;
    fifo.first_frame = world_frame(fifo.rate_hz);
}

static void fill(void) {
    fifo.words_written = 3 * (world_frame(fifo.rate_hz) - fifo.first_frame);
    if (fifo.words_written - fifo.words_read <= FIFO_WORDS) return;
    fifo.words_read = fifo.words_written - FIFO_WORDS;
    fifo.overrun = true;
}

static void update_status(void) {
    uint32_t words = (uint32_t)(fifo.words_written - fifo.words_read);
    registers[0x3A] = (uint8_t)words;
    registers[0x3B] = (uint8_t)((words >> 8 & 7) | (words == 0) << 4 |
                                (words + 3 >= FIFO_WORDS) << 5 | fifo.overrun << 6);
    registers[0x3C] = (uint8_t)(fifo.words_read % 3);
}

static uint16_t next_word(void) {
    static const int32_t eighths[] = {16, 2, 8, 4}; /* for 2, 16, 4 and 8 g */
    if (fifo.words_read == fifo.words_written) return NOT_VALID;
    uint64_t word = fifo.words_read++, frame = word / 3;
    fifo.overrun = false;
    if (frame == 0) return NOT_VALID;
    int32_t counts = world_sample(fifo.rate_hz, fifo.first_frame + frame,
                                  (uint32_t)(word - 3 * frame), G_PER_COUNT);
    return (uint16_t)(counts * eighths[registers[0x10] >> 2 & 3] / 8);
}

bool accelerometer_transfer(uint8_t address, const uint8_t *out, size_t out_length, uint8_t *in,
                            size_t in_length) {
    if (!registers[0x0F] || world_suffers(WORLD_SENSOR_RESET, 60, 1)) accelerometer_power_on();
    if (address != ADDRESS || world.fault == WORLD_NO_SENSOR || world_suffers(WORLD_NACK, 60, 3) ||
        out_length == 0)
        return false;
    world_stall();
    fill();
    update_status();
    uint8_t place = out[0] & 127, stride = registers[0x12] >> 2 & 1;
    for (size_t i = 1; i < out_length; i++, place = (place + stride) & 127) store(place, out[i]);
    for (size_t i = 0; i < in_length; i++) {
        if (place == 0x3E) {
            uint16_t word = next_word();
            __builtin_memcpy(&registers[0x3E], &word, sizeof word);
        }
        in[i] = registers[place];
        place = place == 0x3F ? 0x3E : (place + stride) & 127;
    }
    return true;
}
