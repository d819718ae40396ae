/* Start-up, identity and clocks. */
#include "board.h"
#include "port.h"

#include "esp_app_desc.h"
#include "esp_cpu.h"
#include "esp_flash.h"
#include "esp_log.h"
#include "esp_mac.h"
#include "esp_random.h"
#include "esp_system.h"
#include "esp_timer.h"

/* Two slots share the erases, so 100,000 cycles last over three years of unbroken training. */
#define CHECKPOINT_FLOOR_MS (5u * 60 * 1000)

static port_identity this_board;

static const char *reset_reason(void) {
    switch (esp_reset_reason()) {
    case ESP_RST_POWERON: /* the chip cannot tell its EN pin from a power cut */
        return "poweron";
    case ESP_RST_EXT:
        return "external";
    case ESP_RST_SW:
        return "software";
    case ESP_RST_USB:
    case ESP_RST_JTAG:
        return "usb";
    case ESP_RST_PANIC:
    case ESP_RST_CPU_LOCKUP:
        return "panic";
    case ESP_RST_TASK_WDT:
        return "task-watchdog";
    case ESP_RST_INT_WDT:
        return "interrupt-watchdog";
    case ESP_RST_WDT:
        return "watchdog";
    case ESP_RST_BROWNOUT:
    case ESP_RST_PWR_GLITCH:
        return "brownout";
    default:
        return "unknown";
    }
}

static void identify(void) {
    this_board = (port_identity){
        .kind = "esp32s3",
        .clock = "measured",
        .chip = "esp32s3",
        .reset_reason = reset_reason(),
        .boot_id = esp_random(), /* the bootloader seeds it with noise from the ADC */
        .psram_bytes = board_psram_bytes(),
        .checkpoint_floor_ms = CHECKPOINT_FLOOR_MS,
    };
    /* Volatile, because esptool fills the hash in after the compiler has seen zeros there. */
    const volatile uint8_t *elf_sha256 = esp_app_get_description()->app_elf_sha256;
    for (size_t i = 0; i < sizeof this_board.build_id; i++) this_board.build_id[i] = elf_sha256[i];
    ESP_ERROR_CHECK(esp_efuse_mac_get_default(this_board.mac));
    if (esp_flash_get_physical_size(esp_flash_default_chip, &this_board.flash_bytes) != ESP_OK)
        ESP_ERROR_CHECK(esp_flash_get_size(esp_flash_default_chip, &this_board.flash_bytes));
}

void app_main(void) {
    /* First, so that the second stack takes the small heap region and spares the large one. */
    board_start_workers();
    identify();
    if (this_board.psram_bytes == 0)
        ESP_LOGE(BOARD_LOG_TAG, "PSRAM not found: training needs a module with octal PSRAM");
    board_start_storage();
    board_start_oled();
    board_start_serial();
    firmware_main();
}

void port_identify(port_identity *identity) { *identity = this_board; }

_Noreturn void port_reboot(void) {
    board_drain_serial();
    esp_restart();
}

uint64_t port_clock_us(void) { return (uint64_t)esp_timer_get_time(); }

uint32_t port_uptime_ms(void) { return (uint32_t)(esp_timer_get_time() / 1000); }

uint32_t port_counter(void) { return esp_cpu_get_cycle_count(); }
