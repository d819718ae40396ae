/* In a depthwise convolution, each channel has a filter of its own, or a few. Its matmuls would be
 * very narrow, so convolution.c calls these functions instead, which work across the channels. */
#ifndef NN_MODEL_DEPTHWISE_H
#define NN_MODEL_DEPTHWISE_H

#include "convolution.h"

/* Returns whether the layer is depthwise, and its window fits in the scratch space. */
bool nn_depthwise_suits(const nn_pass *pass, const nn_convolution *layer);

/* `norm` is NULL, or is folded in. The backward pass leaves the bias to its caller. */
void nn_depthwise_forward(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm,
                          float *out, const float *in);
void nn_depthwise_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                           const float *d_out, const float *in);

#endif
