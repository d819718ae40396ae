/* Updates a row of weights from its gradient, and takes the fingerprints of both. */
#include "tensor.h"

#define LONGEST_STEP 16384.0f /* in multiples of the weights' scale */
#define LARGEST_FACTOR 127.0f /* The update kernel takes no larger factor on a gradient. */

/* This is one row of a tensor, in place or in a loop's copy. */
typedef struct {
    int8_t *high;
    uint8_t *low;
    uint32_t *moments;
} weight_row;

static float power(float base, uint32_t exponent) {
    float result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

float nn_adam_correction(uint32_t step) {
    uint32_t count = nn_min(step, 255) + 1; /* The mean's power then stays a normal float. */
    float squares = 1 - power(NN_ADAM_SQUARE_DECAY, nn_min(step, 4095) + 1);
    return squares * nn_fine_rsqrt(squares) / (1 - power(NN_ADAM_MEAN_DECAY, count));
}

/* Returns the learning rate in multiples of the weights' scale, limited to LONGEST_STEP. */
static float rate_in_scales(const nn_int8_tensor *t) {
    float stride = t->update.rate * nn_two_to(-nn_log2_of(t->scale));
    return stride < LONGEST_STEP ? stride : LONGEST_STEP;
}

/* The step reaches LARGEST_FACTOR only for a gradient whose terms have almost cancelled. */
static float step_by_rows(const nn_int8_tensor *t, float squares) {
    float step = squares > 0 ? rate_in_scales(t) * nn_fine_rsqrt(squares / (float)t->columns) : 0;
    return step < LARGEST_FACTOR ? step : LARGEST_FACTOR;
}

/* Computes w -= step * direction + decay * w, where `step` includes the scales of both. */
static void learn(nn_worker *w, const nn_int8_tensor *t, const weight_row *row,
                  const nn_row16 *gradient, float squares) {
    const nn_int8_kernel_set *k = w->int8->kernels;
    uint32_t n = nn_in_lanes(t->columns);
    if (t->moments) k->adam(gradient->at, row->moments, n, gradient->scale);
    float step = t->moments ? rate_in_scales(t) * 0x1p-12f : step_by_rows(t, squares);
    float decay = t->update.decay;
    int32_t shift = nn_clamped(13 - nn_log2_of(step > decay ? step : decay), 8, 22);
    k->update(&(nn_int16_update){
        .high = row->high,
        .low = row->low,
        .gradient = gradient->at,
        .n = n,
        .shift = (uint32_t)shift,
        .factor = (int16_t)-nn_nearest(step * nn_two_to(shift)),
        .decay = (int16_t)nn_nearest(decay * nn_two_to(shift)),
    });
}

static void probe_reals(nn_worker *w, nn_probe *p, uint32_t probe_id, uint32_t n, uint32_t index) {
    nn_fingerprint_add(&p->parts[w->id], probe_id, w->int8->reals, n, index, 1);
}

void nn_probe_row(nn_worker *w, nn_probe *p, uint32_t probe_id, const nn_row16 *row, uint32_t n,
                  uint32_t index) {
    for (uint32_t i = 0; i < n; i++) w->int8->reals[i] = row->at[i] * row->scale;
    probe_reals(w, p, probe_id, n, index);
}

static void learn_and_probe(nn_worker *w, const nn_int8_tensor *t, const weight_row *row,
                            uint32_t index, const nn_row16 *gradient, float squares) {
    uint32_t n = t->columns;
    int32_t *before = w->int8->sums;
    nn_real *values = w->int8->reals;
    nn_probe_row(w, &t->probes->gradient, t->probe_id, gradient, n, index);
    for (uint32_t i = 0; i < n; i++) before[i] = nn_weight_of(row->high[i], row->low[i]);
    learn(w, t, row, gradient, squares);
    for (uint32_t i = 0; i < n; i++)
        values[i] = (float)(nn_weight_of(row->high[i], row->low[i]) - before[i]) * t->scale;
    probe_reals(w, &t->probes->change, t->probe_id, n, index);
    if (!t->moments) return;
    for (uint32_t i = 0; i < n; i++) values[i] = nn_mean_of(row->moments[i]);
    probe_reals(w, &t->probes->momentum, t->probe_id, n, index);
}

void nn_learn_row(nn_worker *w, const nn_int8_tensor *t, const nn_view *views, uint32_t row,
                  const nn_row16 *gradient, float squares) {
    weight_row at = {nn_item(&views[0], row), nn_item(&views[1], row), nn_item(&views[2], row)};
    if (t->probes)
        learn_and_probe(w, t, &at, t->first_index + row * t->index_step, gradient, squares);
    else
        learn(w, t, &at, gradient, squares);
}

void nn_learn_vector(nn_worker *w, const nn_int8_tensor *t, const nn_row16 *gradient) {
    nn_view views[] = {{(uintptr_t)t->high, 0}, {(uintptr_t)t->low, 0}, {(uintptr_t)t->moments, 0}};
    nn_learn_row(w, t, views, 0, gradient, 0);
}
