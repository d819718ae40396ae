#include "optimizer.h"

#define FIRST_RATE 0.1f    /* 1 - beta1 */
#define SECOND_RATE 0.001f /* 1 - beta2 */
#define EPSILON 1e-8f

#define DECAYED_FLOATS                                                                             \
    128u /* A gradient with its decay is made on the stack, in parts this long. */

/* Returns 1 - (1 - rate)^steps. Working on the complements avoids cancellation. */
static float bias_correction(float rate, uint32_t steps) {
    float correction = 0;
    for (; steps > 0; steps /= 2, rate *= 2 - rate)
        if (steps % 2) correction += rate * (1 - correction);
    return correction;
}

nn_update nn_update_of(const nn_optimizer *optimizer, uint32_t step) {
    uint32_t decay_cycles = optimizer->weight_decay != 0 ? 3 : 0;
    if (optimizer->kind == NN_SGD)
        return (nn_update){*optimizer, .weight_cycles = 5 + decay_cycles};
    float second = bias_correction(SECOND_RATE, step + 1),
          root = second * (float)nn_real_rsqrt(second);
    return (nn_update){*optimizer, optimizer->lr * root / bias_correction(FIRST_RATE, step + 1),
                       EPSILON * root, 28 + decay_cycles};
}

static void descend(nn_worker *w, const nn_update *u, float *values, const float *gradient,
                    float *first_moments, float *second_moments, uint32_t n) {
    const nn_optimizer *o = &u->optimizer;
    if (o->kind != NN_SGD) {
        w->kernels->adam(&(nn_adam){values, first_moments, second_moments, gradient, FIRST_RATE,
                                    SECOND_RATE, u->step_size, u->epsilon},
                         n);
        return;
    }
    if (o->momentum != 0) w->kernels->accumulate(first_moments, gradient, n, o->momentum);
    w->kernels->combine(values, &(nn_term){-o->lr, o->momentum != 0 ? first_moments : gradient}, 1,
                        n, true);
}

void nn_update_floats(nn_worker *w, const nn_update *u, float *values, const float *gradient,
                      float *first_moments, float *second_moments, uint32_t n) {
    const nn_optimizer *o = &u->optimizer;
    if (o->weight_decay != 0 && o->kind == NN_ADAMW)
        w->kernels->combine(values, &(nn_term){1 - o->lr * o->weight_decay, values}, 1, n, false);
    if (o->weight_decay == 0 || o->kind == NN_ADAMW) {
        descend(w, u, values, gradient, first_moments, second_moments, n);
        return;
    }
    for (uint32_t i = 0; i < n; i += DECAYED_FLOATS) {
        _Alignas(16) float decayed[DECAYED_FLOATS];
        uint32_t count = nn_min(DECAYED_FLOATS, n - i);
        nn_term terms[] = {{1, gradient + i}, {o->weight_decay, values + i}};
        w->kernels->combine(decayed, terms, 2, count, false);
        descend(w, u, values + i, decayed, first_moments ? first_moments + i : NULL,
                second_moments ? second_moments + i : NULL, count);
    }
}
