/* Arduino's cores are built on older ESP-IDFs: 2.0, which PlatformIO brings, on v4.4, and 3.0 on
 * v5.1. This gives them the names of v5.5. */
#ifndef HIL_OLDER_IDF_H
#define HIL_OLDER_IDF_H

#include "esp_cpu.h"
#include "esp_heap_caps.h"
#include "esp_idf_version.h"
#include "sdkconfig.h"

#if !CONFIG_IDF_TARGET_ESP32S3
#error "esp-train-hil's hil_port() is for the ESP32-S3. Choose that target or board."
#endif

#if ESP_IDF_VERSION_MAJOR >= 5
#include "esp_app_desc.h"
#include "esp_psram.h"
#else
#include "esp32s3/spiram.h"
#include "esp_ota_ops.h"
#define esp_app_get_description esp_ota_get_app_description
#define esp_cpu_get_cycle_count esp_cpu_get_ccount
#define esp_partition_mmap_handle_t spi_flash_mmap_handle_t
#define ESP_PARTITION_MMAP_DATA SPI_FLASH_MMAP_DATA
#define esp_partition_munmap spi_flash_munmap
#define esp_psram_get_size esp_spiram_get_size
#define esp_psram_is_initialized esp_spiram_is_initialized
#endif

#ifndef MALLOC_CAP_SIMD
#define MALLOC_CAP_SIMD MALLOC_CAP_DMA
#endif

#define HIL_IDF_IS_RECENT (ESP_IDF_VERSION >= ESP_IDF_VERSION_VAL(5, 5, 0))

#endif
