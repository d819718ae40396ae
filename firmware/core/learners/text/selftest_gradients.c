/* Checks each tensor's gradient against centred finite differences, in float32, along random
 * directions. An error is relative to the gradient's length, which is what such a slope typically
 * measures. The checksum is of the slopes that the gradients give, in the same unit. */
#include "nn/sgd.h"
#include "passes.h"
#include "selftests.h"

#define CONTEXT 7u
#define DIRECTIONS 3u
#define LARGEST_NUDGE NN_REAL(0x1p-9)
#define SMALLEST_NUDGE NN_REAL(0x1p-13)
#define LIMIT 0.02f /* The worst error of 20,000 seeds is 0.006. */
#define CLOSE_ENOUGH (LIMIT / 8)
/* For a gradient shorter than this, the loss's own rounding would decide the result. */
#define LEAST_LENGTH NN_REAL(0.02)

static const engine_config small = {.vocab = 11, .context = CONTEXT, .width = 14, .ffn = 21};

static nn_real loss_of(engine *e, const sequence *s) {
    text_pass_forward(e, s);
    return text_pass_loss(e, s, 1);
}

/* Returns the middle of the widest gap between neighbouring values. */
static nn_real widest_gap(const nn_real *values) {
    nn_real widest = 0, middle = 0;
    for (uint32_t i = 0; i < CONTEXT; i++) {
        nn_real above = values[i];
        for (uint32_t j = 0; j < CONTEXT; j++)
            if (values[j] > values[i] && (above == values[i] || values[j] < above))
                above = values[j];
        if (above - values[i] <= widest) continue;
        widest = above - values[i];
        middle = (above + values[i]) / 2;
    }
    return middle;
}

/* A finite difference across a ReLU's kink is meaningless. So each hidden unit's bias is chosen to
 * put the kink as far from its inputs as possible, while the unit stays on for some tokens and off
 * for others. */
static void clear_the_kinks(engine *e, const sequence *s) {
    const nn_tensor *b1 = tensor_of(e, B1, 0);
    nn_matrix hidden_t = e->blocks[0].ffn.hidden_t;
    const nn_real all_on = 32;
    for (uint32_t unit = 0; unit < small.ffn; unit++)
        nn_tensor_set(b1, NN_TENSOR_WEIGHTS, unit, all_on);
    text_pass_forward(e, s);
    for (uint32_t unit = 0; unit < small.ffn; unit++)
        nn_tensor_set(b1, NN_TENSOR_WEIGHTS, unit, all_on - widest_gap(nn_row_of(hidden_t, unit)));
}

static nn_real direction(uint32_t key, uint32_t index) { return nn_draw(key, index) & 1 ? 1 : -1; }

static void move(const nn_tensor *t, uint32_t key, nn_real distance) {
    for (uint32_t i = 0; i < nn_tensor_size(t); i++)
        nn_tensor_set(t, NN_TENSOR_WEIGHTS, i,
                      nn_tensor_get(t, NN_TENSOR_WEIGHTS, i) + distance * direction(key, i));
}

static nn_real measured_slope(engine *e, const sequence *s, const nn_tensor *t, uint32_t key,
                              nn_real nudge) {
    move(t, key, nudge);
    nn_real ahead = loss_of(e, s);
    move(t, key, -2 * nudge);
    nn_real behind = loss_of(e, s);
    move(t, key, nudge);
    return (ahead - behind) / (2 * nudge);
}

static nn_real slope_error(engine *e, const sequence *s, const nn_tensor *t, uint32_t key,
                           nn_selftest_checksums *checksums) {
    nn_real slope = 0, squares = LEAST_LENGTH * LEAST_LENGTH;
    for (uint32_t i = 0; i < nn_tensor_size(t); i++) {
        nn_real gradient = nn_tensor_get(t, NN_TENSOR_MOMENTUM, i);
        slope += gradient * direction(key, i);
        squares += gradient * gradient;
    }
    nn_real per_length = nn_real_rsqrt(squares);
    nn_selftest_add(checksums, &(float){(float)(slope * per_length)}, sizeof(float));

    /* Curvature spoils a large step, and rounding spoils a small one, so several sizes are tried. A
     * wrong gradient fits none of them. */
    nn_real least = __builtin_inff();
    for (nn_real nudge = LARGEST_NUDGE; nudge >= SMALLEST_NUDGE; nudge /= 2) {
        nn_real error = nn_magnitude(measured_slope(e, s, t, key, nudge) - slope) * per_length;
        if (error < CLOSE_ENOUGH) return error;
        if (error < least) least = error;
    }
    return least;
}

nn_selftest_result text_selftest_gradients(const nn_platform *platform, uint32_t seed,
                                           nn_selftest_checksums *checksums) {
    engine *e = text_engine_create(platform, &small);
    if (!e) return nn_selftest_no_memory();
    uint32_t key = nn_draw_key(seed, NN_STREAM_SELFTESTS, SELFTEST_GRADCHECK), next = 0;
    uint8_t tokens[CONTEXT + 1];
    for (uint32_t t = 0; t <= CONTEXT; t++)
        tokens[t] = (uint8_t)(nn_draw(key, next++) % small.vocab);
    const sequence *s = &(sequence){.tokens = tokens};
    text_engine_seed(e, seed, ENGINE_PERTURBED);
    clear_the_kinks(e, s);

    /* With a momentum coefficient of 0, the momentum array receives the plain gradient. */
    nn_sgd_prepare(e->tensors, tensor_count(&small), 0, (nn_rounding){0});
    loss_of(e, s);
    text_pass_backward(e, s);

    nn_selftest_result result = nn_selftest_begin(LIMIT);
    for (tensor_role role = 0; role < TENSOR_ROLES; role++)
        for (uint32_t i = 0; i < DIRECTIONS; i++)
            nn_selftest_note(
                &result, slope_error(e, s, tensor_of(e, role, 0), nn_draw(key, next++), checksums),
                text_role_name(role));
    nn_selftest_end_trial(checksums);
    if (!text_engine_guards_intact(e)) nn_selftest_note(&result, 1, "guards");
    text_engine_destroy(e);
    return nn_selftest_end(result);
}
