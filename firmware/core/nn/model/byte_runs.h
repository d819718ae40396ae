/* Copies many short runs of bytes, such as the lines of a patch, with no call for each. */
#ifndef NN_MODEL_BYTE_RUNS_H
#define NN_MODEL_BYTE_RUNS_H

#include <stdint.h>

/* These are `count` runs of `length` bytes, each of which starts a step after the last. */
typedef struct {
    int32_t length, count, to_step, from_step;
} nn_byte_runs;

/* The count and the length are at least 1. Nothing needs to be aligned. */
void nn_copy_runs(int8_t *to, const int8_t *from, const nn_byte_runs *runs);

#endif
