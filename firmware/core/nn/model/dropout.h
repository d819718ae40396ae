/* Dropout zeroes element i of the batch's example e if nn_draw_uniform(key, e * size + i) < rate,
 * and divides the others by 1 - rate. The key is nn_draw(nn_draw_key(seed, NN_STREAM_DROPOUT,
 * step), stream), so no mask is stored. */
#ifndef NN_MODEL_DROPOUT_H
#define NN_MODEL_DROPOUT_H

#include "pass.h"

typedef struct {
    uint32_t size, stream;
    float rate; /* 0 < rate < 1 */
} nn_dropout;

/* `out` may be `in`, and `d_in` may be `d_out`. */
void nn_dropout_forward(nn_pass *pass, const nn_dropout *layer, float *out, const float *in);
void nn_dropout_backward(nn_pass *pass, const nn_dropout *layer, float *d_in, const float *d_out);

#endif
