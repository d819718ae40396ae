/* Computes out = (in - mean) / sqrt(variance + epsilon) * gain + bias, along each row. */
#include "layers.h"

#define EPSILON 1e-5f

/* These name the uses of a worker's spare rows. Both workers read worker 0's GAIN and BIAS. */
enum { GAIN, BIAS, NORMED_ROW, RESULT, D_GAIN, D_BIAS };

enum { NORMED = 0, RSTD = 2, IN = 3, OUT = 5 }; /* the arrays of the loops */

typedef struct {
    const nn_int8_batch *batch;
    const nn_int8_layernorm *layer;
    const nn_row16 *gain, *bias;
    nn_transposed8 transposed;
    nn_write_mode mode;
} operands;

/* `normed` may have a longer stride than its rows. */
#define KEPT_ARRAYS(layer, access)                                                                 \
    {(layer)->normed.at, (layer)->normed.stride, (layer)->gain->stride, access},                   \
        NN_ARRAY((layer)->normed.scales, 1, access), NN_ARRAY((layer)->rstd, 1, access)

/* Completes a loop over the tokens, each of which takes this many passes over a row, and runs it.
 */
static void run(nn_thread_pool *pool, operands *o, uint32_t passes, nn_loop *loop) {
    nn_row16 *r = pool->workers[0].int8->rows;
    nn_load_vector(pool->workers, &r[GAIN], o->layer->gain);
    nn_load_vector(pool->workers, &r[BIAS], o->layer->bias);
    o->gain = &r[GAIN];
    o->bias = &r[BIAS];
    loop->operands = o;
    loop->items = o->batch->tokens;
    loop->item_cycles = nn_row_cycles(passes, o->gain->length);
    loop->staging = nn_int8_staging(pool);
    nn_loop_run(pool, loop);
}

static void scale_and_shift(const nn_int8_kernel_set *k, const operands *o, nn_row16 *r) {
    nn_row_multiply(k, &r[RESULT], &r[NORMED_ROW], o->gain);
    nn_row_add(k, &r[RESULT], &r[RESULT], o->bias, 1);
}

static void normalise(nn_worker *w, const void *given, nn_span tokens, const nn_view *views) {
    const operands *o = given;
    const nn_row16 *ones = o->layer->ones;
    const nn_int8_kernel_set *k = w->int8->kernels;
    nn_row16 *r = w->int8->rows;
    float per_column = 1 / (float)o->layer->gain->columns;
    for (uint32_t t = tokens.first; t < nn_end_of(tokens); t++) {
        nn_row16 x = nn_row_in(&views[IN], t, ones->length);
        float mean = nn_row_dot(k, &x, ones) * ones->scale * per_column;
        float variance = nn_row_dot(k, &x, &x) * per_column - mean * mean;
        float rstd = nn_fine_rsqrt((variance > 0 ? variance : 0) * x.scale * x.scale + EPSILON);
        x.scale *= rstd;
        nn_row_add(k, &r[NORMED_ROW], &x, ones, -mean * x.scale);
        scale_and_shift(k, o, r);
        nn_pack_into(w, &views[OUT], t, &r[RESULT], -127);
        if (!o->batch->trains) continue;
        *(float *)nn_item(&views[RSTD], t) = rstd;
        nn_pack_into(w, &views[NORMED], t, &r[NORMED_ROW], -127);
    }
}

void nn_int8_layernorm_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix8 out,
                               nn_matrix16 in, const nn_int8_layernorm *layer,
                               nn_transfer meanwhile) {
    nn_loop loop = {normalise, .prefetch = meanwhile,
                    .arrays = {KEPT_ARRAYS(layer, NN_WRITE), NN_ROWS_OF(in, NN_READ),
                               NN_ROWS_OF(out, NN_WRITE)}};
    for (unsigned kept = NORMED; !batch->trains && kept < IN; kept++) loop.arrays[kept].at = NULL;
    run(pool, &(operands){.batch = batch, .layer = layer}, 7, &loop);
}

static void unpack_normed(nn_worker *w, const operands *o, const nn_view *views, uint32_t t) {
    nn_row_unpack(w->int8->kernels, &w->int8->rows[NORMED_ROW], nn_item(&views[NORMED], t),
                  o->gain->length, *nn_packed_scale(&views[NORMED], t));
}

/* The worker collects rows in its strip, and transposes that when it is full. */
static void recompute(nn_worker *w, const void *given, nn_span tokens, const nn_view *views) {
    const operands *o = given;
    const nn_int8_kernel_set *k = w->int8->kernels;
    const nn_transposed8 *out = &o->transposed;
    nn_row16 *r = w->int8->rows;
    uint32_t length = o->gain->length;
    for (uint32_t t = tokens.first; t < nn_end_of(tokens); t++) {
        uint32_t place = t % NN_HALF_STRIP;
        unpack_normed(w, o, views, t);
        scale_and_shift(k, o, r);
        out->scales[t] = nn_row_pack(k, w->int8->strip + place * length, &r[RESULT], -127);
        if (place == NN_HALF_STRIP - 1 || t + 1 == o->batch->tokens)
            k->transpose(out->at + t - place, out->stride, w->int8->strip, length, NN_HALF_STRIP,
                         length);
    }
}

void nn_int8_layernorm_recompute(nn_thread_pool *pool, const nn_int8_batch *batch,
                                 nn_transposed8 out, const nn_int8_layernorm *layer) {
    nn_loop loop = {
        recompute, .multiple = NN_HALF_STRIP,
        .arrays = {KEPT_ARRAYS(layer, NN_READ), NN_SHARED(out.at), NN_SHARED(out.scales)}};
    run(pool, &(operands){batch, layer, .transposed = out}, 4, &loop);
}

/* With g = d_out * gain, d_in = rstd * (g - mean(g) - normed * mean(g * normed)). Each worker's
 * partial sums of the gain's and the bias's gradients stay in its spare rows. */
static void backpropagate(nn_worker *w, const void *given, nn_span tokens, const nn_view *views) {
    const operands *o = given;
    const nn_row16 *ones = o->layer->ones;
    const nn_int8_kernel_set *k = w->int8->kernels;
    nn_row16 *r = w->int8->rows, *g = &r[RESULT], *normed = &r[NORMED_ROW];
    float per_column = 1 / (float)o->layer->gain->columns;
    for (uint32_t t = tokens.first; t < nn_end_of(tokens); t++) {
        nn_row16 d_out = nn_row_in(&views[IN], t, ones->length);
        unpack_normed(w, o, views, t);
        nn_row_add(k, &r[D_BIAS], &r[D_BIAS], &d_out, 1);
        nn_row_multiply(k, g, &d_out, normed);
        nn_row_add(k, &r[D_GAIN], &r[D_GAIN], g, 1);

        nn_row_multiply(k, g, &d_out, o->gain);
        float mean = nn_row_dot(k, g, ones) * ones->scale * g->scale * per_column;
        float along = nn_row_dot(k, g, normed) * normed->scale * g->scale * per_column;
        float rstd = *(const float *)nn_item(&views[RSTD], t);
        nn_row_add(k, g, g, normed, -along);
        nn_row16 d_in = nn_row_in(&views[OUT], t, ones->length);
        if (o->mode == NN_ADD) {
            nn_row_add(k, g, g, ones, -mean);
            nn_row_add(k, &d_in, &d_in, g, rstd);
        } else {
            nn_row_add(k, &d_in, g, ones, -mean);
            d_in.scale *= rstd;
        }
        nn_keep_row(&views[OUT], t, &d_in);
    }
}

static void learn(nn_thread_pool *pool, const nn_int8_layernorm *layer) {
    nn_row16 *first = pool->workers[0].int8->rows, *second = pool->workers[1].int8->rows;
    for (unsigned which = D_GAIN; which <= D_BIAS; which++) {
        nn_row_add(pool->workers[0].int8->kernels, &first[which], &first[which], &second[which], 1);
        nn_learn_vector(pool->workers, which == D_GAIN ? layer->gain : layer->bias, &first[which]);
    }
}

void nn_int8_layernorm_backward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix16 d_in,
                                nn_write_mode mode, nn_matrix16 d_out,
                                const nn_int8_layernorm *layer) {
    for (nn_worker *w = pool->workers; w < pool->workers + NN_WORKERS; w++) {
        nn_row_clear(&w->int8->rows[D_GAIN], d_in.stride);
        nn_row_clear(&w->int8->rows[D_BIAS], d_in.stride);
    }
    nn_loop loop = {backpropagate, .in_halves = true,
                    .arrays = {KEPT_ARRAYS(layer, NN_READ), NN_ROWS_OF(d_out, NN_READ),
                               NN_ROWS_OF(d_in, mode == NN_ADD ? NN_READ_WRITE : NN_WRITE)}};
    run(pool, &(operands){batch, layer, .mode = mode}, 10, &loop);
    learn(pool, layer);
}
