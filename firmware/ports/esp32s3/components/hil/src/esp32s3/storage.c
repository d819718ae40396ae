/* The `store` partition of the flash, which holds the job and its checkpoints. */
#include "board.h"

#include "esp_log.h"
#include "esp_partition.h"
#include "older_idf.h"

#define STORE_TYPE ((esp_partition_type_t)0x40)

static const esp_partition_t *store;

void hil_board_start_storage(void) {
    store = esp_partition_find_first(STORE_TYPE, ESP_PARTITION_SUBTYPE_ANY, "store");
    if (!store)
        ESP_LOGW(HIL_BOARD_LOG_TAG, "no `store` partition, so there will be no checkpoints");
}

uint32_t hil_board_store_bytes(void) { return store ? store->size : 0; }

/* ESP-IDF refuses a range that leaves the partition, and an erase that is not of whole sectors. */

bool hil_port_flash_read(uint32_t offset, void *bytes, uint32_t length) {
    hil_port_feed_watchdog();
    return store && esp_partition_read(store, offset, bytes, length) == ESP_OK;
}

bool hil_port_flash_write(uint32_t offset, const void *bytes, uint32_t length) {
    hil_port_feed_watchdog();
    return store && esp_partition_write(store, offset, bytes, length) == ESP_OK;
}

bool hil_port_flash_erase(uint32_t offset, uint32_t length) {
    hil_port_feed_watchdog();
    return store && esp_partition_erase_range(store, offset, length) == ESP_OK;
}

/* The data cache has 32 MiB of addresses, which hold 8 MiB of PSRAM and the whole partition. */
const void *hil_port_flash_map(uint32_t offset, uint32_t length) {
    static esp_partition_mmap_handle_t handle;
    static const void *mapped;
    if (mapped) esp_partition_munmap(handle);
    if (!store || esp_partition_mmap(store, offset, length, ESP_PARTITION_MMAP_DATA, &mapped,
                                     &handle) != ESP_OK)
        mapped = NULL;
    return mapped;
}
