#include "softmax.h"

#include "elementwise.h"

#define PIECE 64u /* the exponentials that are kept on the stack */
#define EXPONENTIAL_CYCLES 50u
#define SIMPLE_CYCLES 20u

enum { RESULT, OPERAND, KEPT };

/* Subtracts the row's largest element, unless that is -infinity and `safe` is set. The largest may
 * miss a NaN, which still reaches the row's sum through its own exponential. */
static void lower_row(float *out, const float *in, uint32_t n, bool safe) {
    float top = in[0];
    NN_UNROLL(4)
    for (const float *x = in + 1; x < in + n; x++)
        if (*x > top) top = *x;
    if (safe && top == -__builtin_inff()) top = 0;
    NN_UNROLL(4)
    for (const float *end = in + n; in < end;) *out++ = *in++ - top;
}

static float sum_of(const float *x, uint32_t n) {
    float sums[NN_LANES] = {0};
    for (; n >= NN_LANES; n -= NN_LANES, x += NN_LANES) NN_EACH_LANE(i, NN_LANES) sums[i] += x[i];
    for (; n > 0; n--) sums[0] += *x++;
    return sums[0] + sums[1] + (sums[2] + sums[3]);
}

void nn_log_softmax_row(nn_worker *w, float *out, const float *in, uint32_t n) {
    float exponentials[PIECE], sum = 0;
    lower_row(out, in, n, false);
    for (uint32_t first = 0; first < n; first += PIECE) {
        uint32_t count = nn_min(PIECE, n - first);
        w->kernels->curve(NN_CURVE_EXP, exponentials, out + first, NULL, count);
        sum += sum_of(exponentials, count);
    }
    float log_sum = nn_real_log(sum);
    for (uint32_t i = 0; i < n; i++) out[i] -= log_sum;
}

static void softmax_row(nn_worker *w, float *out, const float *in, uint32_t n, bool safe) {
    lower_row(out, in, n, safe);
    w->kernels->curve(NN_CURVE_EXP, out, out, NULL, n);
    float sum = sum_of(out, n), scale = sum == 0 ? 0 : 1 / sum;
    NN_UNROLL(4)
    for (const float *end = out + n; out < end;) *out++ *= scale;
}

static void forward_rows(nn_worker *w, const void *operands, nn_span rows, const nn_view *views) {
    const nn_softmax *layer = operands;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r++) {
        float *out = nn_item(&views[RESULT], r);
        const float *in = nn_item(&views[OPERAND], r);
        if (layer->logarithm)
            nn_log_softmax_row(w, out, in, layer->size);
        else
            softmax_row(w, out, in, layer->size, layer->safe);
    }
}

static void backward_rows(nn_worker *w, const void *operands, nn_span rows, const nn_view *views) {
    (void)w;
    const nn_softmax *layer = operands;
    uint32_t n = layer->size;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r++) {
        const float *d_out = nn_item(&views[OPERAND], r), *out = nn_item(&views[KEPT], r);
        float *d_in = nn_item(&views[RESULT], r), sum = 0;
        if (layer->logarithm) {
            for (uint32_t i = 0; i < n; i++) sum += d_out[i];
            for (uint32_t i = 0; i < n; i++) d_in[i] = nn_madd(-sum, nn_real_exp(out[i]), d_out[i]);
        } else {
            for (uint32_t i = 0; i < n; i++) sum = nn_madd(d_out[i], out[i], sum);
            for (uint32_t i = 0; i < n; i++) d_in[i] = (d_out[i] - sum) * out[i];
        }
    }
}

static void run(nn_pass *pass, nn_softmax layer, float *result, const float *operand,
                const float *kept) {
    uint32_t cycles = kept && !layer.logarithm ? SIMPLE_CYCLES : EXPONENTIAL_CYCLES;
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = kept ? backward_rows : forward_rows,
                                 .operands = &layer,
                                 .items = pass->examples * layer.rows,
                                 .item_cycles = layer.size * cycles,
                                 .staging = pass->scratch,
                                 .arrays = {[RESULT] = NN_ARRAY(result, layer.size, NN_WRITE),
                                            [OPERAND] = NN_ARRAY(operand, layer.size, NN_READ),
                                            [KEPT] = NN_ARRAY(kept, layer.size, NN_READ)},
                             });
}

void nn_softmax_forward(nn_pass *pass, const nn_softmax *layer, float *out, const float *in) {
    run(pass, *layer, out, in, NULL);
}

void nn_softmax_backward(nn_pass *pass, const nn_softmax *layer, float *d_in, const float *d_out,
                         const float *out) {
    run(pass, *layer, d_in, d_out, out);
}
