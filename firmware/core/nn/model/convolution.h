/* A convolution takes (height, width, in_channels) to (height, width, out_channels). In one
 * dimension, the height is 1. */
#ifndef NN_MODEL_CONVOLUTION_H
#define NN_MODEL_CONVOLUTION_H

#include "normalization.h"

typedef struct {
    nn_window height, width;
    uint32_t in_channels, out_channels, groups;
    nn_parameter *weight; /* (out_channels, kernel height, kernel width, in_channels / groups) */
    nn_parameter *bias;   /* (out_channels), or NULL */
    bool relu;            /* If set, a ReLU follows, in the forward pass only. */
} nn_convolution;

/* `in` is NULL in the backward pass if the weight is frozen. */
void nn_convolution_forward(nn_pass *pass, const nn_convolution *layer, float *out,
                            const float *in);
void nn_convolution_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                             const float *d_out, const float *in);

/* This is the forward pass, and then that of a BatchNorm which does not learn. A depthwise layer
 * folds that into its filters. */
void nn_convolution_and_norm(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm,
                             float *out, const float *in);

#endif
