/* These losses mean what they do in PyTorch, with the mean as their reduction. */
#ifndef NN_MODEL_LOSS_H
#define NN_MODEL_LOSS_H

#include "pass.h"

typedef enum { NN_CROSS_ENTROPY, NN_BINARY_CROSS_ENTROPY, NN_MSE } nn_loss_kind;

/* For cross-entropy, an example's `size` outputs are rows of `classes` logits, and its target is an
 * int32 for each row. For the other losses, its target is `size` floats. */
typedef struct {
    nn_loss_kind kind;
    uint32_t size, classes;
    float label_smoothing;
} nn_loss;

/* Returns the number of elements in one example's target. */
static inline uint32_t nn_target_size(const nn_loss *loss) {
    return loss->kind == NN_CROSS_ENTROPY ? loss->size / loss->classes : loss->size;
}

typedef struct {
    float loss;       /* the sum over the targets' elements */
    uint32_t correct; /* how many of those elements a classifier predicted */
} nn_score;

/* Scores a pass's outputs, and writes the gradient of the mean loss of `batch` examples. If `batch`
 * is 0, `gradient` is only scratch space. It may be `outputs`. Each example's target may lie in any
 * memory. A class that is out of range gives a loss of NaN. */
nn_score nn_loss_run(nn_pass *pass, const nn_loss *loss, float *gradient, const float *outputs,
                     const void *const *targets, uint32_t batch);

#endif
