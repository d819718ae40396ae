/* h = normed * gain + bias, where normed = (x - mean) * rstd along each row. */
#include "layers.h"

#define EPSILON REAL(1e-5)

typedef struct {
    tensor_id gain, bias;
    matrix normed; /* (T, D) */
    real *rstd;    /* (T) */
    matrix d_h;    /* (T, D) where the layer above leaves its input's gradient */
} layernorm;

static layernorm ln1(const engine *e) {
    return (layernorm){LN1_GAIN, LN1_BIAS, e->normed, row_of(e->rstd, 0), e->d_mix};
}

static layernorm ln2(const engine *e) {
    return (layernorm){LN2_GAIN, LN2_BIAS, e->normed, row_of(e->rstd, 1), e->h};
}

static layernorm ln3(const engine *e) {
    return (layernorm){LN3_GAIN, LN3_BIAS, e->x, row_of(e->rstd, 2), e->h};
}

/* in (T, D) -> normed (T, D), which may be the same memory, and rstd (T) */
static void normalise(worker *w, layernorm ln, matrix in) {
    uint32_t width = w->e->config.width;
    real per_column = 1 / (real)width;
    span mine = share_of(w, w->e->config.context, 1);
    for (uint32_t t = mine.first; t < end_of(mine); t++) {
        const real *x = reading(w, row_of(in, t), 3 * width);
        real *normed = writing(w, row_of(ln.normed, t), width);
        real sum = 0, squares = 0;
        UNROLL(8)
        for (uint32_t i = 0; i < width; i++) sum += x[i];
        real mean = sum * per_column;
        UNROLL(8)
        for (uint32_t i = 0; i < width; i++) squares = madd(x[i] - mean, x[i] - mean, squares);
        real rstd = real_rsqrt(squares * per_column + EPSILON);
        UNROLL(8)
        for (uint32_t i = 0; i < width; i++) normed[i] = (x[i] - mean) * rstd;
        ln.rstd[t] = rstd;
    }
}

/* normed (T, D) -> h, whose element (t, i) is at t * row_step + i * column_step */
static void scale_and_shift(worker *w, layernorm ln, uint32_t row_step, uint32_t column_step) {
    uint32_t width = w->e->config.width;
    real *gain = row_of(w->rows, 0), *bias = row_of(w->rows, 1);
    stage_row(w, gain, ln.gain, 0);
    stage_row(w, bias, ln.bias, 0);
    span mine = share_of(w, w->e->config.context, 1);
    for (uint32_t t = mine.first; t < end_of(mine); t++) {
        const real *normed = reading(w, row_of(ln.normed, t), width);
        real *h = writing(w, w->e->h.at + t * row_step, width);
        UNROLL(4)
        for (uint32_t i = 0; i < width; i++) h[i * column_step] = madd(normed[i], gain[i], bias[i]);
    }
}

/* x (T, D) -> h_transposed (D, T) */
static void layernorm_forward(worker *w, layernorm ln) {
    normalise(w, ln, w->e->x);
    scale_and_shift(w, ln, 1, w->e->h_transposed.stride);
}

/* normed (T, D) -> h (T, D), for the gradient of the weights above */
static void layernorm_again(worker *w, layernorm ln) { scale_and_shift(w, ln, w->e->h.stride, 1); }

/* d_h (T, D), normed (T, D) -> the gradients of the gain and the bias */
static void layernorm_backward_weights(worker *w, layernorm ln) {
    uint32_t context = w->e->config.context, stride = ln.normed.stride;
    real *d_gain = row_of(w->rows, 0), *d_bias = row_of(w->rows, 1);
    span mine = share_of(w, w->e->config.width, LANES);
    const real *d_h = reading(w, ln.d_h.at + mine.first, context * mine.count);
    const real *normed = reading(w, ln.normed.at + mine.first, context * mine.count);
    for (uint32_t i = 0; i < mine.count; i++) {
        real gain_sum = 0, bias_sum = 0;
        for (uint32_t t = 0; t < context; t++) {
            gain_sum = madd(d_h[t * stride + i], normed[t * stride + i], gain_sum);
            bias_sum += d_h[t * stride + i];
        }
        d_gain[i] = gain_sum;
        d_bias[i] = bias_sum;
    }
    add_gradient(w, ln.gain, 0, mine, d_gain);
    add_gradient(w, ln.bias, 0, mine, d_bias);
}

/* d_h (T, D), normed (T, D) -> d_x (T, D), in x. With d = d_h * gain,
 * d_x = rstd (d - mean(d) - normed mean(d normed)). */
static void layernorm_backward_input(worker *w, layernorm ln, write_mode mode) {
    const engine *e = w->e;
    uint32_t width = e->config.width;
    real per_column = 1 / (real)width;
    real *gain = row_of(w->rows, 0), *d = row_of(w->rows, 1);
    stage_row(w, gain, ln.gain, 0);
    span mine = share_of(w, e->config.context, 1);
    for (uint32_t t = mine.first; t < end_of(mine); t++) {
        const real *d_h = reading(w, row_of(ln.d_h, t), width);
        const real *normed = reading(w, row_of(ln.normed, t), 2 * width);
        real sum = 0, along = 0;
        UNROLL(4)
        for (uint32_t i = 0; i < width; i++) {
            real d_normed = d_h[i] * gain[i];
            sum += d_normed;
            along = madd(d_normed, normed[i], along);
            d[i] = d_normed;
        }
        real mean = sum * per_column, slope = along * per_column;
        UNROLL(4)
        for (uint32_t i = 0; i < width; i++) d[i] = madd(normed[i], -slope, d[i] - mean);
        w->terms[0] = (term){ln.rstd[t], d};
        combine_terms(w, row_of(e->x, t), 1, width, mode);
    }
}

void ln1_forward(worker *w) { layernorm_forward(w, ln1(w->e)); }
void ln1_backward_weights(worker *w) { layernorm_backward_weights(w, ln1(w->e)); }
void ln1_backward_input(worker *w) { layernorm_backward_input(w, ln1(w->e), ADD); }

/* LN2 took the memory of LN1's normalised input, so that is made again from the embeddings. */
void ln1_again(worker *w) {
    normalise(w, ln1(w->e), w->e->normed);
    layernorm_again(w, ln1(w->e));
}

void ln2_forward(worker *w) { layernorm_forward(w, ln2(w->e)); }
void ln2_again(worker *w) { layernorm_again(w, ln2(w->e)); }
void ln2_backward_weights(worker *w) { layernorm_backward_weights(w, ln2(w->e)); }
void ln2_backward_input(worker *w) { layernorm_backward_input(w, ln2(w->e), ADD); }

/* No residual path goes round LN3, so d_x starts here. */
void ln3_forward(worker *w) { layernorm_forward(w, ln3(w->e)); }
void ln3_again(worker *w) { layernorm_again(w, ln3(w->e)); }
void ln3_backward_weights(worker *w) { layernorm_backward_weights(w, ln3(w->e)); }
void ln3_backward_input(worker *w) { layernorm_backward_input(w, ln3(w->e), REPLACE); }
