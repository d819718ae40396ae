/* These layers normalize (rows, features), and then apply a weight and a bias of (features), either
 * of which may be NULL. */
#ifndef NN_MODEL_NORMALIZATION_H
#define NN_MODEL_NORMALIZATION_H

#include "parameter.h"

/* This normalizes each row. */
typedef struct {
    uint32_t rows, features;
    float epsilon;
    nn_parameter *weight, *bias;
} nn_layer_norm;

void nn_layer_norm_forward(nn_pass *pass, const nn_layer_norm *layer, float *out, const float *in);
void nn_layer_norm_backward(nn_pass *pass, const nn_layer_norm *layer, float *d_in,
                            const float *d_out, const float *in);

/* This normalizes each feature. A layer that learns takes its statistics from all the rows of the
 * pass, which must then be the whole batch, and updates the running ones. Otherwise it uses the
 * running ones. */
typedef struct {
    uint32_t rows, features;
    float epsilon, momentum;
    nn_parameter *weight, *bias;
    nn_parameter *running_mean, *running_var; /* A layer that learns may have neither. */
    bool learns;
    bool relu; /* If set, it ends with a ReLU, whose backward pass it runs only if it learns. */
} nn_batch_norm;

/* `statistics` (2, features) carries the batch's statistics to the other two functions, and is NULL
 * if the layer does not learn. Recomputing gives the output again, and updates nothing. `out` may
 * be `in`, and `d_in` may be `d_out`. `in` is NULL in the backward pass if the layer does not learn
 * and its weight is frozen. */
void nn_batch_norm_forward(nn_pass *pass, const nn_batch_norm *layer, float *out, float *statistics,
                           const float *in);
void nn_batch_norm_recompute(nn_pass *pass, const nn_batch_norm *layer, float *out,
                             const float *statistics, const float *in);
void nn_batch_norm_backward(nn_pass *pass, const nn_batch_norm *layer, float *d_in,
                            const float *d_out, const float *statistics, const float *in);

/* Folds some features of a layer that does not learn into the scales and biases of the layer before
 * it, which then gives this one's output, but for the ReLU. */
void nn_batch_norm_fold(const nn_batch_norm *layer, nn_span features, float *scales, float *biases);

#endif
