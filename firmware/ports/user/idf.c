#include "idf.h"

#include "../virtual/machine.h"
#include "hil/hil.h"

/* These are weak because portable firmware often defines its own. */
#pragma weak esp_timer_get_time
#pragma weak esp_random
#pragma weak esp_rom_delay_us
#pragma weak vTaskDelay

/* The board's clock stands still while it idles, but esp_timer does not. */
static uint64_t slept_us;

int64_t esp_timer_get_time(void) { return (int64_t)(port_since_boot_us() + slept_us); }

uint32_t esp_log_timestamp(void) { return (uint32_t)(esp_timer_get_time() / 1000); }

TickType_t xTaskGetTickCount(void) { return esp_log_timestamp() / portTICK_PERIOD_MS; }

void vTaskDelay(TickType_t ticks) {
    esp_task_wdt_reset();
    for (; ticks > 0; ticks--, slept_us += portTICK_PERIOD_MS * 1000)
        machine_sleep_us(portTICK_PERIOD_MS * 1000);
}

void esp_rom_delay_us(uint32_t us) {
    esp_task_wdt_reset();
    machine_sleep_us(us);
    slept_us += us;
}

esp_err_t esp_task_wdt_reset(void) {
    hil_port()->feed_watchdog();
    return ESP_OK;
}

void esp_restart(void) { machine_exit(EXIT_REBOOT); }

/* It differs from boot to boot, as the chip's does. */
uint32_t esp_random(void) {
    static uint32_t state;
    if (!state) state = board.boot_id | 1;
    state ^= state << 13;
    state ^= state >> 17;
    return state ^= state << 5;
}

/* A sketch has a smaller stack on the chip than here, so arduino.cpp replaces this. */
__attribute__((weak)) uint32_t main_task_stack_bytes(void) { return MACHINE_STACK_BYTES; }

UBaseType_t uxTaskGetStackHighWaterMark(TaskHandle_t task) {
    (void)task;
    const hil_stack_stats stack = port_stack_measure(0);
    uint32_t used = stack.size_bytes - stack.free_min_bytes;
    return used < main_task_stack_bytes() ? main_task_stack_bytes() - used : 0;
}

static bool serves(hil_heap heap, uint32_t caps) {
    return !(caps & (heap == HIL_PSRAM ? MALLOC_CAP_INTERNAL | MALLOC_CAP_DMA : MALLOC_CAP_SPIRAM));
}

void *heap_caps_malloc(size_t bytes, uint32_t caps) {
    void *block = NULL;
    for (hil_heap heap = 0; heap < HIL_HEAPS && !block; heap++)
        if (serves(heap, caps)) block = port_alloc(heap, bytes);
    return block;
}

void *heap_caps_calloc(size_t count, size_t size, uint32_t caps) {
    if (size && count > SIZE_MAX / size) return NULL;
    void *block = heap_caps_malloc(count * size, caps);
    return block ? __builtin_memset(block, 0, count * size) : NULL;
}

void *heap_caps_aligned_alloc(size_t alignment, size_t bytes, uint32_t caps) {
    return alignment <= 16 ? heap_caps_malloc(bytes, caps) : NULL;
}

void heap_caps_free(void *block) { free(block); }

static hil_heap_stats measure(uint32_t caps) {
    hil_heap_stats all = {0};
    for (hil_heap heap = 0; heap < HIL_HEAPS; heap++) {
        if (!serves(heap, caps)) continue;
        hil_heap_stats one = port_heap_measure(heap);
        all.free_bytes += one.free_bytes;
        all.free_min_bytes += one.free_min_bytes;
        if (one.largest_block_bytes > all.largest_block_bytes)
            all.largest_block_bytes = one.largest_block_bytes;
    }
    return all;
}

size_t heap_caps_get_free_size(uint32_t caps) { return measure(caps).free_bytes; }

size_t heap_caps_get_minimum_free_size(uint32_t caps) { return measure(caps).free_min_bytes; }

size_t heap_caps_get_largest_free_block(uint32_t caps) { return measure(caps).largest_block_bytes; }

uint32_t esp_get_free_heap_size(void) { return measure(MALLOC_CAP_DEFAULT).free_bytes; }

uint32_t esp_get_minimum_free_heap_size(void) { return measure(MALLOC_CAP_DEFAULT).free_min_bytes; }
