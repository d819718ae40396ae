/* Makes a learner of a model, which is a table of parameters and three functions that call layers.
 * The library then supplies the batches, the loss, the optimizer, the schedule and the accuracy. */
#ifndef NN_MODEL_MODEL_H
#define NN_MODEL_MODEL_H

#include "activation.h"
#include "batched_matmul.h"
#include "convolution.h"
#include "dropout.h"
#include "embedding.h"
#include "linear.h"
#include "loss.h"
#include "normalization.h"
#include "pooling.h"
#include "quantized.h"
#include "softmax.h"
#include "strided.h"

typedef enum { NN_FLOAT32, NN_INT8 } nn_precision;

/* All activations lie in two blocks, at offsets that were planned from their lifetimes. */
typedef struct {
    float *internal, *psram;
} nn_activation_memory;

typedef struct {
    hil_heap heap;
    uint32_t offset; /* in floats */
} nn_location;

typedef struct {
    uint32_t examples_per_pass;
    nn_location input, output;
    nn_location output_gradient; /* The loss writes this for `backward`. It may be the output. */
    void (*forward)(nn_pass *pass, nn_activation_memory memory);
    void (*backward)(nn_pass *pass, nn_activation_memory memory); /* NULL if nothing learns */
} nn_schedule;

typedef struct {
    const char *name;
    uint32_t fingerprint; /* This changes with the layers and the parameters' shapes. */
    nn_precision precision;
    nn_loss_kind loss;
    /* An example is `input_size` floats or int32 ids, and then its target. For cross-entropy, the
     * output is rows of `classes` logits, and the target is an int32 for each row. For the other
     * losses, the target is `output_size` floats. */
    uint32_t input_size, output_size, classes;
    uint32_t id_limit; /* the least number that no embedding takes, or 0 if the input is floats */
    bool whole_batch;  /* whether a batch must fit in one pass, because a BatchNorm learns */

    nn_parameter *const *parameters; /* ends with NULL */
    const char *const *layer_names;  /* ends with NULL; nn_pass_enter() takes an index into it */
    /* The host reads these lines, of at most 512 characters each, to export without the project. */
    const char *const *description; /* NULL, or ends with NULL */
    uint32_t probes;                /* how many indices nn_pass_probe() is given */
    uint32_t scratch_bytes, activation_bytes[HIL_HEAPS];
    nn_schedule training, inference;
} nn_model;

/* Returns the learner to give to hil_init(). A firmware has one model at a time. */
const hil_learner *nn_model_learner(const nn_model *model);

#endif
