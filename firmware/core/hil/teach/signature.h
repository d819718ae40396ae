/* Checks and reads examples by the learner's signature. */
#ifndef HIL_SIGNATURE_H
#define HIL_SIGNATURE_H

#include "hil/state.h"

static inline uint32_t hil_input_bytes(const hil_learner *l) {
    return hil_buffer_bytes(l->signature.input_dtype, HIL_SHAPE(l->signature.inputs));
}

static inline uint32_t hil_outputs_per_label(const hil_signature *s) {
    return s->label != HIL_CLASS_LABEL ? 1 : s->classes ? s->classes : s->outputs;
}

static inline uint32_t hil_label_count(const hil_learner *l) {
    return l->signature.outputs / hil_outputs_per_label(&l->signature);
}

/* Returns what is wrong with the signature of a learner that predicts, or NULL. */
const char *hil_signature_problem(const hil_learner *l);

hil_result hil_check_input(const hil_learner *l, const void *input, size_t bytes);
hil_result hil_check_example(const hil_learner *l, const void *example, size_t bytes);

hil_value hil_label_of(const hil_learner *l, const void *example, uint32_t index);

/* One binary label makes two classes. With real labels, or with several, there is only class 0. */
uint32_t hil_class_count(const hil_learner *l);
uint32_t hil_class_of(const hil_learner *l, const void *example);

#endif
