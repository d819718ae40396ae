/* Pooling takes (height, width, channels) to fewer positions. A mean or a sum over any axes is
 * pooling too, with a window as wide as the axis. */
#ifndef NN_MODEL_POOLING_H
#define NN_MODEL_POOLING_H

#include "pass.h"

typedef enum {
    NN_POOL_MAX,
    NN_POOL_SUM,
    NN_POOL_MEAN,        /* of the window's elements that are not padding */
    NN_POOL_PADDED_MEAN, /* PyTorch's count_include_pad */
} nn_pooling_kind;

typedef struct {
    nn_pooling_kind kind;
    nn_window height, width; /* A kernel of 0 means PyTorch's adaptive windows. */
    uint32_t channels;
} nn_pooling;

/* The backward pass reads `in` only for NN_POOL_MAX, whose gradient goes to the first maximum. */
void nn_pooling_forward(nn_pass *pass, const nn_pooling *layer, float *out, const float *in);
void nn_pooling_backward(nn_pass *pass, const nn_pooling *layer, float *d_in, const float *d_out,
                         const float *in);

#endif
