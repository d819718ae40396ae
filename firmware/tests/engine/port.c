/* As much of a port as the engine needs, for its tests. */
#include "port.h"

#include <pthread.h>
#include <stdlib.h>

#include "test_port.h"

size_t test_heap_limit[HEAP_COUNT] = {SIZE_MAX, SIZE_MAX};
int test_blocks_held;
bool test_threads;

void *port_alloc(port_heap heap, size_t bytes) {
    if (bytes > test_heap_limit[heap]) return NULL;
    test_blocks_held++;
    return aligned_alloc(16, (bytes + 15) / 16 * 16);
}

void port_free(void *block) {
    if (block) test_blocks_held--;
    free(block);
}

uint32_t port_counter(void) {
    static _Thread_local uint32_t calls;
    return calls++;
}

typedef struct {
    void (*work)(void *context, unsigned worker);
    void *context;
} errand;

static void *run_second(void *argument) {
    errand *second = argument;
    second->work(second->context, 1);
    return NULL;
}

void port_parallel(void (*work)(void *context, unsigned worker), void *context) {
    errand second = {work, context};
    pthread_t thread;
    if (test_threads && pthread_create(&thread, NULL, run_second, &second) != 0) abort();
    work(context, 0);
    if (test_threads)
        pthread_join(thread, NULL);
    else
        run_second(&second);
}
