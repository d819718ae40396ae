/* Computes the softmax, or its logarithm, of each row of (rows, size). Inputs may be -infinity. */
#ifndef NN_MODEL_SOFTMAX_H
#define NN_MODEL_SOFTMAX_H

#include "pass.h"

typedef struct {
    uint32_t rows, size;
    bool logarithm;
    bool safe; /* If set, a row that is all -infinity gives zeros, as in PyTorch's attention. */
} nn_softmax;

/* `out` may be `in`, and `d_in` may be `d_out`. */
void nn_softmax_forward(nn_pass *pass, const nn_softmax *layer, float *out, const float *in);
void nn_softmax_backward(nn_pass *pass, const nn_softmax *layer, float *d_in, const float *d_out,
                         const float *out);

/* This is the forward pass of one row, with the logarithm. `out` may be `in`. */
void nn_log_softmax_row(nn_worker *w, float *out, const float *in, uint32_t n);

#endif
