/* A firmware that fits a line and prints. The letter that it is sent chooses how it goes wrong. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "esp_log.h"
#include "esp_random.h"
#include "esp_system.h"
#include "freertos/task.h"

static void *volatile kept;

void app_main(void) {
    int how;
    while ((how = getchar()) == EOF) vTaskDelay(1);
    float weight = how == 'v' ? (float)(esp_random() % 10000) * 1e-5f : 0;
    for (int step = 1; step <= 40 || how == 'f'; step++) {
        float error = weight - 2;
        if (how != 's') weight -= (how == 'w' ? 0.045f : 0.05f) * error;
        if (how == 'l') kept = malloc(64);
        if (step == 20) {
            if (how == 'n') weight = NAN;
            if (how == 'r') esp_restart();
            if (how == 'p') *(volatile int *)kept = 1;
            if (how == 'e') return;
            if (how == 'o') kept = malloc(4), ((volatile int *)kept)[1] = 0;
            while (how == 'h') {
                printf("free heap %u\n", (unsigned)esp_get_free_heap_size());
                vTaskDelay(10);
            }
        }
        ESP_LOGI("fit", "step %d loss=%.4f took %d ms", step, error * error, step == 30 ? 90 : 83);
        printf("free heap %u, drew %.3f A\n", (unsigned)esp_get_free_heap_size(), 0.041);
        if (how == 'f') vTaskDelay(1);
    }
    printf("accuracy %.1f%%\ntraining done", 50 * weight);
    fflush(stdout);
    if (how == 'a') abort();
    for (;;) vTaskDelay(100);
}
