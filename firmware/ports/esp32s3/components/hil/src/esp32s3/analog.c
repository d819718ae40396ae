/* The battery and an analog probe, both on ADC1. The pin that powers the probe is not driven in
 * deep sleep. */
#include "board.h"

#include "sdkconfig.h"

#if CONFIG_TRAINER_BUSES

#include "driver/gpio.h"
#include "esp_adc/adc_cali_scheme.h"
#include "esp_adc/adc_oneshot.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

#define BATTERY_SAMPLES 16

typedef struct {
    adc_channel_t channel;         /* GPIO 1 is channel 0 */
    adc_cali_handle_t calibration; /* from the chip's eFuses */
} adc_input;

static adc_oneshot_unit_handle_t unit;

/* Sets the ADC and this input up on first use, and returns whether they are ready. */
static bool start_adc(adc_input *input) {
    const adc_oneshot_unit_init_cfg_t unit_config = {.unit_id = ADC_UNIT_1};
    const adc_oneshot_chan_cfg_t channel_config = {
        .atten = ADC_ATTEN_DB_12,
        .bitwidth = ADC_BITWIDTH_DEFAULT,
    };
    const adc_cali_curve_fitting_config_t calibration_config = {
        .unit_id = ADC_UNIT_1,
        .chan = input->channel,
        .atten = ADC_ATTEN_DB_12,
        .bitwidth = ADC_BITWIDTH_DEFAULT,
    };
    return input->calibration ||
           ((unit || adc_oneshot_new_unit(&unit_config, &unit) == ESP_OK) &&
            adc_oneshot_config_channel(unit, input->channel, &channel_config) == ESP_OK &&
            adc_cali_create_scheme_curve_fitting(&calibration_config, &input->calibration) ==
                ESP_OK);
}

static int32_t read_input_mv(adc_input *input) {
    int mv;
    bool read = start_adc(input) && adc_oneshot_get_calibrated_result(
                                        unit, input->calibration, input->channel, &mv) == ESP_OK;
    return read ? mv : -1;
}

static int32_t read_mv(void) {
    static adc_input probe = {.channel = (adc_channel_t)(CONFIG_TRAINER_PROBE_SIGNAL - 1)};
    return read_input_mv(&probe);
}

int32_t hil_board_battery_mv(void) {
    static adc_input battery = {.channel = (adc_channel_t)(CONFIG_TRAINER_BATTERY_PIN - 1)};
    if (!CONFIG_TRAINER_BATTERY_PIN) return -1;
    int32_t sum = 0;
    for (int i = 0; i < BATTERY_SAMPLES; i++) {
        int32_t mv = read_input_mv(&battery);
        if (mv < 0) return -1;
        sum += mv;
    }
    return sum * 100 / (BATTERY_SAMPLES * CONFIG_TRAINER_BATTERY_PERCENT);
}

static void power(bool on) {
    gpio_config(&(gpio_config_t){.pin_bit_mask = 1ull << CONFIG_TRAINER_PROBE_POWER,
                                 .mode = GPIO_MODE_OUTPUT});
    gpio_set_level(CONFIG_TRAINER_PROBE_POWER, on);
}

static void wait_ms(uint32_t ms) { vTaskDelay(hil_ticks_at_least(ms)); }

const hil_analog hil_board_analog = {.power = power, .wait_ms = wait_ms, .read_mv = read_mv};

#endif
