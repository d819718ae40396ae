/* This is inverted dropout. The mask is a function of the key and an element's index, and is never
 * stored. */
#ifndef NN_FUSED_DROPOUT_H
#define NN_FUSED_DROPOUT_H

#include "nn/draws.h"
#include "nn/thread_pool.h"

/* A struct of zeros drops nothing. */
typedef struct {
    float rate;    /* 0 <= rate < 1 */
    nn_real scale; /* the factor on the elements that are kept */
    uint32_t key;
} nn_fused_dropout;

static inline nn_fused_dropout nn_fused_dropout_of(float rate, uint32_t key) {
    return (nn_fused_dropout){rate, rate > 0 ? 1 / (1 - (nn_real)rate) : 1, key};
}

static inline nn_real nn_fused_dropout_mask(const nn_fused_dropout *d, uint32_t index) {
    return nn_draw_uniform(d->key, index) < d->rate ? 0 : d->scale;
}

/* out (T, D) = in * mask, with indices along the rows. `out` may be in's memory. */
void nn_fused_dropout_forward(nn_thread_pool *pool, nn_matrix out, nn_write_mode mode, nn_matrix in,
                              nn_fused_dropout d);
void nn_fused_dropout_backward(nn_thread_pool *pool, nn_matrix d_in, nn_matrix d_out,
                               nn_fused_dropout d);

#endif
