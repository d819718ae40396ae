/* out (count, m, n) = a (count, m, k) b (count, n, k)^T, for two activations, as in attention. */
#ifndef NN_MODEL_BATCHED_MATMUL_H
#define NN_MODEL_BATCHED_MATMUL_H

#include "pass.h"

typedef struct {
    uint32_t count, m, n, k;
} nn_batched_matmul;

/* Either gradient may be NULL. */
void nn_batched_matmul_forward(nn_pass *pass, const nn_batched_matmul *layer, float *out,
                               const float *a, const float *b);
void nn_batched_matmul_backward(nn_pass *pass, const nn_batched_matmul *layer, float *d_a,
                                float *d_b, const float *d_out, const float *a, const float *b);

#endif
