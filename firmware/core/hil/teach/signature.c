#include "hil/teach/signature.h"

#include "hil/scalar.h"

#define MAX_CAPACITY 4096u

const char *hil_signature_problem(const hil_learner *l) {
    const hil_signature *s = &l->signature;
    if (!s->inputs || !s->outputs || s->label > HIL_REAL_LABELS || s->input_dtype > HIL_UINT64 ||
        (s->input_ids && s->input_dtype != HIL_INT32) || s->outputs % hil_outputs_per_label(s))
        return "a learner with predict needs a signature, with inputs and outputs";
    if (l->example_bytes % 4 || hil_input_bytes(l) + 4ull * hil_label_count(l) > l->example_bytes)
        return "example_bytes must be a multiple of 4 that holds the signature's input and label";
    return l->max_examples > MAX_CAPACITY ? "max_examples is over 4096" : NULL;
}

/* A caller's example need not be aligned. */
static hil_value value_at(const void *values, uint32_t index) {
    hil_value value;
    __builtin_memcpy(&value, (const uint8_t *)values + index * sizeof value, sizeof value);
    return value;
}

hil_value hil_label_of(const hil_learner *l, const void *example, uint32_t index) {
    return value_at(example, l->example_bytes / 4 - hil_label_count(l) + index);
}

hil_result hil_check_input(const hil_learner *l, const void *input, size_t bytes) {
    const hil_signature *s = &l->signature;
    if (!input || bytes != hil_input_bytes(l)) return HIL_WRONG_SIZE;
    for (uint32_t i = 0; s->input_dtype == HIL_FLOAT32 && i < s->inputs; i++)
        if (!hil_real_is_finite(value_at(input, i).real)) return HIL_NOT_FINITE;
    for (uint32_t i = 0; s->input_ids && i < s->inputs; i++)
        if (value_at(input, i).uint >= s->input_ids) return HIL_BAD_ID;
    return HIL_OK;
}

static hil_result check_label(const hil_signature *s, hil_value label) {
    if (s->label == HIL_CLASS_LABEL)
        return label.uint < hil_outputs_per_label(s) ? HIL_OK : HIL_BAD_LABEL;
    if (!hil_real_is_finite(label.real)) return HIL_NOT_FINITE;
    bool in_range = s->label == HIL_REAL_LABELS || (label.real >= 0 && label.real <= 1);
    return in_range ? HIL_OK : HIL_BAD_LABEL;
}

hil_result hil_check_example(const hil_learner *l, const void *example, size_t bytes) {
    if (bytes != l->example_bytes) return HIL_WRONG_SIZE;
    hil_result result = hil_check_input(l, example, hil_input_bytes(l));
    for (uint32_t i = 0; result == HIL_OK && i < hil_label_count(l); i++)
        result = check_label(&l->signature, hil_label_of(l, example, i));
    return result;
}

uint32_t hil_class_count(const hil_learner *l) {
    if (!l->predict || hil_label_count(l) > 1) return 1;
    return l->signature.label == HIL_BINARY_LABELS ? 2 : l->signature.outputs;
}

uint32_t hil_class_of(const hil_learner *l, const void *example) {
    if (hil_class_count(l) == 1) return 0;
    hil_value label = hil_label_of(l, example, 0);
    return l->signature.label == HIL_CLASS_LABEL ? label.uint : label.real >= 0.5f;
}
