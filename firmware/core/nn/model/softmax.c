#include "softmax.h"

#define EXPONENTIAL_CYCLES 90u
#define SIMPLE_CYCLES 20u

enum { RESULT, OPERAND, KEPT };

static float largest_of(const float *x, uint32_t n) {
    float top = x[0];
    for (uint32_t i = 1; i < n; i++)
        if (x[i] > top) top = x[i];
    return top;
}

/* The largest input may miss a NaN, which still reaches the sum through its own exponential. */
void nn_log_softmax_row(float *out, const float *in, uint32_t n) {
    float top = largest_of(in, n), sum = 0;
    for (uint32_t i = 0; i < n; i++) sum += nn_real_exp(in[i] - top);
    float log_sum = nn_real_log(sum);
    for (uint32_t i = 0; i < n; i++) out[i] = in[i] - top - log_sum;
}

static void softmax_row(float *out, const float *in, uint32_t n, bool safe) {
    float top = largest_of(in, n), sum = 0;
    if (safe && top == -__builtin_inff()) top = 0, sum = 1; /* Every exponential is then 0. */
    for (uint32_t i = 0; i < n; i++) sum += out[i] = nn_real_exp(in[i] - top);
    float scale = 1 / sum;
    for (uint32_t i = 0; i < n; i++) out[i] *= scale;
}

static void forward_rows(nn_worker *w, const void *operands, nn_span rows, const nn_view *views) {
    (void)w;
    const nn_softmax *layer = operands;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r++) {
        float *out = nn_item(&views[RESULT], r);
        const float *in = nn_item(&views[OPERAND], r);
        if (layer->logarithm)
            nn_log_softmax_row(out, in, layer->size);
        else
            softmax_row(out, in, layer->size, layer->safe);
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
