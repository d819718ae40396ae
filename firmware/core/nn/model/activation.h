/* An activation function works on each element by itself. */
#ifndef NN_MODEL_ACTIVATION_H
#define NN_MODEL_ACTIVATION_H

#include "pass.h"

typedef enum {
    /* The gradient of these comes from their output. */
    NN_AFFINE, /* a x + b */
    NN_RELU,
    NN_CLAMP, /* from a to b, as in ReLU6 */
    NN_TANH,
    NN_SIGMOID,
    NN_EXP,
    NN_SQRT, /* Its gradient at 0 is 0, as that of a norm is. */
    /* The gradient of these comes from their input. */
    NN_LEAKY_RELU, /* with the slope a */
    NN_GELU,
    NN_GELU_TANH,
    NN_SILU,
    NN_ABS,
    NN_ELU, /* a (exp(x) - 1) below 0 */
    NN_SOFTPLUS,
    NN_LOG,
    NN_CLAMP_INCLUSIVE, /* As in torch.clamp(), a and b themselves pass the gradient on. */
    /* These have no gradient. */
    NN_ABOVE,  /* 1 if x > a, and otherwise 0 */
    NN_EQUALS, /* 1 if x == a, and otherwise 0 */
} nn_activation_kind;

typedef struct {
    nn_activation_kind kind;
    uint32_t size;
    float a, b;
} nn_activation;

/* `out` may be `in`, and `d_in` may be `d_out`. `kept` is the output or the input, as above, and
 * NULL for NN_AFFINE. */
void nn_activation_forward(nn_pass *pass, const nn_activation *layer, float *out, const float *in);
void nn_activation_backward(nn_pass *pass, const nn_activation *layer, float *d_in,
                            const float *d_out, const float *kept);

/* These are two of the functions, for one number. */
float nn_sigmoid(float x);
float nn_softplus(float x);

#endif
