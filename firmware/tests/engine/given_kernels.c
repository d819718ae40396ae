/* Links the kernels' self-tests with empty sets of kernels, which tests/firmware/plain_kernels.py
 * fills. The sets are declared as arrays here, so no header that declares them may be included. */
#include "nn/platform.h"

#include <stdlib.h>

#define MOST_KERNELS 32

void *nn_plain_kernels[MOST_KERNELS], *nn_fast_kernels[MOST_KERNELS];
void *nn_plain_int8_kernels[MOST_KERNELS], *nn_fast_int8_kernels[MOST_KERNELS];
void *llama_plain_row_kernels[MOST_KERNELS];

static void *allocate(hil_heap heap, size_t bytes) {
    (void)heap;
    return malloc(bytes);
}

const nn_platform given_platform = {.memory = {allocate, free}};
