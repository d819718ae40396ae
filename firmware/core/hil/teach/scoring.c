#include "hil/teach/scoring.h"

#include "hil/scalar.h"
#include "hil/teach/example_store.h"
#include "hil/teach/signature.h"

hil_result hil_run_model(hil_t *h, const void *input, float *outputs) {
    h->learner.predict(&h->model.job, input, outputs);
    for (uint32_t i = 0; i < h->learner.signature.outputs; i++)
        if (!hil_real_is_finite(outputs[i])) return HIL_NOT_FINITE;
    return HIL_OK;
}

uint32_t hil_heldout_set_size(const hil_t *h, hil_heldout_set set) {
    if (set == HIL_JOB_HELDOUT)
        return hil_heldout_count(&h->model.job, h->store.manifest.options.eval_examples);
    return h->teaching.examples.count - hil_examples_training_count(h);
}

static const void *example_of(const hil_t *h, hil_heldout_set set, uint32_t index, uint32_t count) {
    if (set == HIL_JOB_HELDOUT) return hil_heldout_example(&h->model.job, index, count);
    return hil_examples_at(h, h->teaching.examples.count - count + index);
}

/* Returns 1 for a wrong answer and 0 for a right one, or for a real label the squared error. */
static float error_on(const hil_signature *s, hil_value label, const float *outputs) {
    if (s->label == HIL_REAL_LABELS) return (*outputs - label.real) * (*outputs - label.real);
    if (s->label == HIL_BINARY_LABELS) return (float)((*outputs > 0) != (label.real >= 0.5f));
    uint32_t largest = 0;
    for (uint32_t i = 1; i < hil_outputs_per_label(s); i++)
        if (outputs[i] > outputs[largest]) largest = i;
    return (float)(largest != label.uint);
}

/* Returns the squared error of a model that always gives each label's mean. */
static float total_variance(hil_t *h, hil_heldout_set set, uint32_t count) {
    float total = 0;
    for (uint32_t i = 0; i < h->learner.signature.outputs; i++) {
        float mean = 0;
        for (uint32_t n = 0; n < count; n++) {
            float label = hil_label_of(&h->learner, example_of(h, set, n, count), i).real;
            float change = label - mean;
            mean += change / (float)(n + 1);
            total += change * (label - mean);
        }
        hil_yield(h);
    }
    return total;
}

hil_result hil_score(hil_t *h, hil_heldout_set set, float *outputs, float *score) {
    const hil_learner *l = &h->learner;
    uint32_t count = hil_heldout_set_size(h, set);
    float error = 0;
    *score = HIL_NOT_A_NUMBER;
    if (count == 0) return HIL_OK;
    for (uint32_t n = 0; n < count; n++) {
        const void *example = example_of(h, set, n, count);
        if (hil_run_model(h, example, outputs) != HIL_OK) return HIL_NOT_FINITE;
        for (uint32_t i = 0; i < hil_label_count(l); i++)
            error += error_on(&l->signature, hil_label_of(l, example, i),
                              outputs + i * hil_outputs_per_label(&l->signature));
        hil_yield(h);
    }
    /* Labels that do not vary are scored as if their variance were 1. */
    float variance = l->signature.label == HIL_REAL_LABELS ? total_variance(h, set, count) : 0;
    *score = 100 - 100 * error / (variance > 0 ? variance : (float)(count * hil_label_count(l)));
    return hil_real_is_finite(*score) ? HIL_OK : HIL_NOT_FINITE;
}
