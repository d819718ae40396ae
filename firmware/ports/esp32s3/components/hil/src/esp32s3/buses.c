/* Implements hil/buses.h. Each bus takes its pins only when a driver first uses it. */
#include "board.h"

#include "sdkconfig.h"

#if CONFIG_TRAINER_BUSES

#include <sys/time.h>

#include "driver/gpio.h"
#include "driver/i2c_master.h"
#include "driver/i2s_std.h"
#include "driver/uart.h"
#include "esp_attr.h"
#include "esp_log.h"
#include "hil/buses.h"

/* ---- The clock. ESP-IDF keeps it on the RTC timer through a reset and deep sleep. ---- */

static uint64_t now_ms(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_usec / 1000;
}

static void set_now_ms(uint64_t ms) {
    settimeofday(&(struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000}, NULL);
}

/* ---- I2C, on the port that the display leaves free ---- */

#define I2C_TIMEOUT_MS hil_timeout_at_least(10) /* the driver waits this long for each 32 bytes */

static i2c_master_bus_handle_t i2c_bus;
static i2c_master_dev_handle_t i2c_device;
static uint8_t i2c_address;

static bool i2c_select(uint8_t address) {
    const i2c_master_bus_config_t bus_config = {
        .i2c_port = I2C_NUM_1,
        .sda_io_num = CONFIG_TRAINER_I2C_SDA,
        .scl_io_num = CONFIG_TRAINER_I2C_SCL,
        .clk_source = I2C_CLK_SRC_DEFAULT,
        .glitch_ignore_cnt = 7,
        .flags.enable_internal_pullup = true,
    };
    const i2c_device_config_t device_config = {
        .dev_addr_length = I2C_ADDR_BIT_LEN_7,
        .device_address = address,
        .scl_speed_hz = 400000,
    };
    if (i2c_device && address == i2c_address) return true;
    esp_log_level_set("i2c.master", ESP_LOG_NONE);
    if (!i2c_bus && i2c_new_master_bus(&bus_config, &i2c_bus) != ESP_OK) return false;
    if (i2c_device) i2c_master_bus_rm_device(i2c_device);
    i2c_device = NULL;
    i2c_address = address;
    return i2c_master_bus_add_device(i2c_bus, &device_config, &i2c_device) == ESP_OK;
}

static bool i2c(uint8_t address, const uint8_t *out, size_t out_length, uint8_t *in,
                size_t in_length) {
    if (!i2c_select(address) || !gpio_get_level(CONFIG_TRAINER_I2C_SCL)) return false;
    if (!gpio_get_level(CONFIG_TRAINER_I2C_SDA)) {
        i2c_master_bus_reset(i2c_bus); /* a reset in mid-byte leaves the sensor holding SDA */
        return false;
    }
    if (in_length == 0)
        return i2c_master_transmit(i2c_device, out, out_length, I2C_TIMEOUT_MS) == ESP_OK;
    return i2c_master_transmit_receive(i2c_device, out, out_length, in, in_length,
                                       I2C_TIMEOUT_MS) == ESP_OK;
}

/* ---- I2S. Once its queue is within two buffers of full, i2s_channel_read() silently skips
 * frames. So there are spare buffers, and a backlog that reaches them counts as a loss. ---- */

#define DMA_FRAMES 250u
#define DMA_BUFFERS (HIL_I2S_FRAMES / DMA_FRAMES + 4)

static i2s_chan_handle_t i2s_channel;
static volatile uint32_t frames_received;
static uint32_t frames_read;

static bool IRAM_ATTR count_frames(i2s_chan_handle_t channel, i2s_event_data_t *event,
                                   void *unused) {
    (void)channel, (void)event, (void)unused;
    frames_received += DMA_FRAMES;
    return false;
}

/* Enabling the channel empties its queue. */
static bool i2s_enable(void) {
    frames_received = frames_read = 0;
    return i2s_channel_enable(i2s_channel) == ESP_OK;
}

static bool i2s_start(uint32_t rate_hz) {
    i2s_chan_config_t channel_config = I2S_CHANNEL_DEFAULT_CONFIG(I2S_NUM_0, I2S_ROLE_MASTER);
    channel_config.dma_desc_num = DMA_BUFFERS;
    channel_config.dma_frame_num = DMA_FRAMES;
    i2s_std_config_t config = {
        .clk_cfg = I2S_STD_CLK_DEFAULT_CONFIG(rate_hz),
        .slot_cfg =
            I2S_STD_PHILIPS_SLOT_DEFAULT_CONFIG(I2S_DATA_BIT_WIDTH_32BIT, I2S_SLOT_MODE_MONO),
        .gpio_cfg = {.mclk = I2S_GPIO_UNUSED,
                     .bclk = CONFIG_TRAINER_I2S_SCK,
                     .ws = CONFIG_TRAINER_I2S_WS,
                     .dout = I2S_GPIO_UNUSED,
                     .din = CONFIG_TRAINER_I2S_SD},
    };
    config.slot_cfg.slot_mask = I2S_STD_SLOT_LEFT;
    if (i2s_channel) {
        i2s_channel_disable(i2s_channel);
        i2s_del_channel(i2s_channel);
        i2s_channel = NULL;
    }
    return i2s_new_channel(&channel_config, NULL, &i2s_channel) == ESP_OK &&
           i2s_channel_init_std_mode(i2s_channel, &config) == ESP_OK &&
           i2s_channel_register_event_callback(
               i2s_channel, &(i2s_event_callbacks_t){.on_recv = count_frames}, NULL) == ESP_OK &&
           gpio_pulldown_en(CONFIG_TRAINER_I2S_SD) == ESP_OK && /* no microphone reads as zeros */
           i2s_enable();
}

static size_t i2s_read(int32_t *slots, size_t capacity, bool *lost) {
    size_t bytes = 0;
    if (frames_received - frames_read > HIL_I2S_FRAMES) {
        *lost = true;
        i2s_channel_disable(i2s_channel);
        i2s_enable();
    }
    i2s_channel_read(i2s_channel, slots, capacity * sizeof *slots, &bytes, 0);
    frames_read += bytes / sizeof *slots;
    return bytes / sizeof *slots;
}

/* ---- The modem's UART. A command fits its 128-byte FIFO, so writing does not wait. ---- */

#define MODEM UART_NUM_1
#define MODEM_RX_BYTES 512

/* Sets the UART up on first use, and returns whether it is ready. */
static bool start_uart(void) {
    const uart_config_t config = {
        .baud_rate = 9600,
        .data_bits = UART_DATA_8_BITS,
        .parity = UART_PARITY_DISABLE,
        .stop_bits = UART_STOP_BITS_1,
        .source_clk = UART_SCLK_DEFAULT,
    };
    if (uart_is_driver_installed(MODEM)) return true;
    bool started = uart_param_config(MODEM, &config) == ESP_OK &&
                   uart_set_pin(MODEM, CONFIG_TRAINER_MODEM_TX, CONFIG_TRAINER_MODEM_RX,
                                UART_PIN_NO_CHANGE, UART_PIN_NO_CHANGE) == ESP_OK &&
                   gpio_pullup_en(CONFIG_TRAINER_MODEM_RX) == ESP_OK &&
                   uart_driver_install(MODEM, MODEM_RX_BYTES, 0, 0, NULL, 0) == ESP_OK;
    if (started) hil_board_set_uart_tx_threshold(MODEM);
    return started;
}

static void uart_write(const char *bytes, size_t length) {
    if (start_uart()) uart_write_bytes(MODEM, bytes, length);
}

static size_t uart_read(char *bytes, size_t capacity) {
    int count = start_uart() ? uart_read_bytes(MODEM, bytes, capacity, 0) : 0;
    return count > 0 ? (size_t)count : 0;
}

const hil_buses *hil_port_buses(void) {
    static const hil_buses buses = {
        .now_ms = now_ms,
        .set_now_ms = set_now_ms,
        .i2c = i2c,
        .i2s_start = i2s_start,
        .i2s_read = i2s_read,
        .uart_write = uart_write,
        .uart_read = uart_read,
        .analog = &hil_board_analog,
        .sleep = &hil_board_sleep,
        .battery_mv = hil_board_battery_mv,
    };
    return &buses;
}

#endif
