/* A parameter is a tensor of the model's weights, with its gradient and its optimizer's state. */
#ifndef NN_MODEL_PARAMETER_H
#define NN_MODEL_PARAMETER_H

#include "hil/learner.h"
#include "optimizer.h"

typedef struct {
    const char *name;
    uint32_t rows, columns;
    bool frozen;    /* If set, it has no gradient and no optimizer state. */
    bool quantized; /* If set, it has `compact` in place of floats (quantized_parameter.h). */
    /* Set this if the parameter's only use is in one matmul of a linear or convolution layer. Its
     * backward pass then updates each tile as it finishes the gradient, which saves PSRAM traffic.
     */
    bool updated_by_layer;
    hil_placement values_in, gradient_in, moments_in;
    float centre, spread; /* Without initial weights, each starts within centre +- spread. */
    /* A constant is frozen, is copied from here when the model is created, and is never stored. */
    const float *constant;

    /* nn_parameter_declare() sets the rest. */
    float *values, *gradient, *moments[2];
    struct {
        void *weights;
        nn_bfloat16 *gradient, *moments[2];
        uint32_t additions; /* how often this step has added to the gradient */
    } compact;
    char moment_names[2][HIL_MAX_NAME + 1]; /* "m." and "v." before the name */
} nn_parameter;

void nn_parameter_declare(hil_layout *layout, nn_parameter *p, const nn_optimizer *optimizer);

/* Returns what element `index` starts as, unless the job has initial weights. */
static inline float nn_initial_value(const hil_job *job, const nn_parameter *p, uint32_t stream,
                                     uint32_t index) {
    return p->centre + p->spread * (2 * hil_uniform(job, stream, index) - 1);
}

void nn_parameter_start(const hil_job *job, nn_parameter *p, uint32_t stream);

/* Call the first before a step's passes and the second after them. Both skip a parameter that is
 * frozen or `updated_by_layer`. */
void nn_parameter_begin_step(nn_pass *pass, nn_parameter *p);
void nn_parameter_update(nn_pass *pass, nn_parameter *p, const nn_optimizer *optimizer);

#endif
