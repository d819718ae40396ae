/* These are PyTorch's Adam, AdamW and SGD. Adam has its default betas and epsilon. */
#ifndef NN_MODEL_OPTIMIZER_H
#define NN_MODEL_OPTIMIZER_H

#include "pass.h"

typedef enum { NN_ADAM, NN_ADAMW, NN_SGD } nn_optimizer_kind;

/* These settings mean what they do in PyTorch, and `lr` is the rate of this step. */
typedef struct {
    nn_optimizer_kind kind;
    float lr, momentum, weight_decay;
} nn_optimizer;

/* Returns how many floats the optimizer keeps for each weight. */
static inline uint32_t nn_moment_count(const nn_optimizer *optimizer) {
    return optimizer->kind != NN_SGD ? 2 : optimizer->momentum != 0;
}

/* An update holds what is the same for all the weights in one step. */
typedef struct nn_update {
    nn_optimizer optimizer;
    float step_size, epsilon; /* Adam's, with its bias corrections folded in */
    uint32_t weight_cycles;   /* a rough cost, which only balances the workers */
} nn_update;

/* Steps count from 0. */
nn_update nn_update_of(const nn_optimizer *optimizer, uint32_t step);

/* Updates n weights and their moments, and leaves the gradient as it is. Either worker may call
 * this. The rows start on 16-byte boundaries, and a moment that is not kept may be NULL. */
void nn_update_floats(nn_worker *w, const nn_update *update, float *values, const float *gradient,
                      float *first_moments, float *second_moments, uint32_t n);

#endif
