/* Checks, at compile time, the pins of the display, the sensors and the modem. */
#include "sdkconfig.h"

/* 0, 3, 45 and 46 are strapping pins: a part's pull-up there can stop the chip from booting or from
 * being flashed. 19 and 20 are USB, 22 to 25 do not exist, 26 to 37 are flash and PSRAM, and 43 and
 * 44 are UART0. */
#define IS_FREE(pin)                                                                               \
    ((pin) == 1 || (pin) == 2 || ((pin) >= 4 && (pin) <= 18) || (pin) == 21 ||                     \
     ((pin) >= 38 && (pin) <= 42) || (pin) == 47 || (pin) == 48)

#if CONFIG_TRAINER_OLED
#define OLED_USES(pin) (((pin) == CONFIG_TRAINER_OLED_SDA) + ((pin) == CONFIG_TRAINER_OLED_SCL))
#else
#define OLED_USES(pin) 0
#endif

#if CONFIG_TRAINER_BUSES
#define BUS_USES(pin)                                                                              \
    (((pin) == CONFIG_TRAINER_I2C_SDA) + ((pin) == CONFIG_TRAINER_I2C_SCL) +                       \
     ((pin) == CONFIG_TRAINER_I2S_SCK) + ((pin) == CONFIG_TRAINER_I2S_WS) +                        \
     ((pin) == CONFIG_TRAINER_I2S_SD) + ((pin) == CONFIG_TRAINER_PROBE_SIGNAL) +                   \
     ((pin) == CONFIG_TRAINER_PROBE_POWER) + ((pin) == CONFIG_TRAINER_MODEM_TX) +                  \
     ((pin) == CONFIG_TRAINER_MODEM_RX) + ((pin) == CONFIG_TRAINER_BATTERY_PIN))
#else
#define BUS_USES(pin) 0
#endif

#define CHECK_PIN(option)                                                                          \
    _Static_assert(IS_FREE(option),                                                                \
                   #option " must be one of GPIO 1, 2, 4-18, 21, 38-42, 47 and 48. The others "    \
                           "are strapping pins, or serve USB, UART0, flash or PSRAM.");            \
    _Static_assert(OLED_USES(option) + BUS_USES(option) == 1, #option                              \
                   " has the same GPIO as another option. Move one, or set CONFIG_TRAINER_OLED=n " \
                   "or CONFIG_TRAINER_BUSES=n to free the pins that you do not use.")

#if CONFIG_TRAINER_OLED
CHECK_PIN(CONFIG_TRAINER_OLED_SDA);
CHECK_PIN(CONFIG_TRAINER_OLED_SCL);
#endif

#if CONFIG_TRAINER_BUSES
CHECK_PIN(CONFIG_TRAINER_I2C_SDA);
CHECK_PIN(CONFIG_TRAINER_I2C_SCL);
CHECK_PIN(CONFIG_TRAINER_I2S_SCK);
CHECK_PIN(CONFIG_TRAINER_I2S_WS);
CHECK_PIN(CONFIG_TRAINER_I2S_SD);
CHECK_PIN(CONFIG_TRAINER_PROBE_SIGNAL);
CHECK_PIN(CONFIG_TRAINER_PROBE_POWER);
CHECK_PIN(CONFIG_TRAINER_MODEM_TX);
CHECK_PIN(CONFIG_TRAINER_MODEM_RX);
#if CONFIG_TRAINER_BATTERY_PIN
CHECK_PIN(CONFIG_TRAINER_BATTERY_PIN);
#endif
#endif
