/* out (rows, out_features) = in (rows, in_features) weight^T + bias */
#ifndef NN_MODEL_LINEAR_H
#define NN_MODEL_LINEAR_H

#include "parameter.h"

typedef struct {
    uint32_t rows, in_features, out_features;
    nn_parameter *weight; /* (out_features, in_features) */
    nn_parameter *bias;   /* (out_features), or NULL */
    bool relu;            /* If set, a ReLU follows, in the forward pass only. */
} nn_linear;

/* `in` is NULL in the backward pass if the weight is frozen. */
void nn_linear_forward(nn_pass *pass, const nn_linear *layer, float *out, const float *in);
void nn_linear_backward(nn_pass *pass, const nn_linear *layer, float *d_in, const float *d_out,
                        const float *in);

#endif
