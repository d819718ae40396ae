/* The model in memory, with the record of its training. */
#ifndef HIL_MODEL_H
#define HIL_MODEL_H

#include "hil/command.h"
#include "hil/scalar.h"

typedef struct {
    float loss;
    uint32_t examples;
    uint64_t us;
} hil_evaluation;

void hil_model_release(hil_t *h);

/* Creates a new model with uninitialized state. It can train only once that dataset is loaded. */
hil_result hil_model_create(hil_t *h, const hil_settings *settings,
                            const hil_dataset_label *dataset);
void hil_model_seed(hil_t *h, uint32_t step);

/* Gives the model its first weights and state again, and leaves the record of its training. */
void hil_model_restart(hil_t *h);

/* A step whose loss is not finite is not counted as done. */
hil_result hil_model_step(hil_t *h);
void hil_model_record_step(hil_model *model, hil_step_record record);
hil_result hil_model_evaluate(hil_t *h, uint32_t most, bool count, hil_evaluation *result);

/* Returns whether the guards around the model's buffers are intact, or true with no model. */
bool hil_model_intact(const hil_t *h);

/* Checks that the state is safe to checkpoint: its guards are intact and its values finite. */
hil_result hil_model_verify(hil_t *h);

void hil_model_hash(hil_t *h, uint8_t digest[HIL_SHA256_BYTES]);

static inline uint32_t hil_array_bytes(const hil_t *h, uint32_t array) {
    const hil_plan *plan = &h->model.plan;
    if (array != HIL_GRADIENTS) return (uint32_t)plan->arrays[array].bytes;
    return hil_max(plan->params * (uint32_t)sizeof(float), plan->gradient_bytes);
}

#endif
