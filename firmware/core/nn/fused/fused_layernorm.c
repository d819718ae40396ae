#include "layers.h"
#include "nn/matmul.h"

#define EPSILON NN_REAL(1e-5)

typedef struct {
    const nn_fused_layernorm *ln;
    nn_matrix out, in; /* the output and input, or their gradients */
    nn_write_mode mode;
} layernorm_operands;

/* The pipeline has one tile, whose one row holds the gain and then the bias, or their gradients. */
static nn_real *gain_in(const nn_tile *tile) { return tile->values.at; }
static nn_real *bias_in(const nn_tile *tile) { return tile->values.at + tile->of->stride; }

static void load_gain_and_bias(nn_worker *w, const void *operands, const nn_tile *tile) {
    const layernorm_operands *o = operands;
    nn_stage_row(w, gain_in(tile), o->ln->gain, 0);
    nn_stage_row(w, bias_in(tile), o->ln->bias, 0);
}

static void store_gradients(nn_worker *w, const void *operands, const nn_tile *tile) {
    const layernorm_operands *o = operands;
    nn_add_gradient(w, o->ln->gain, 0, tile->columns, gain_in(tile));
    nn_add_gradient(w, o->ln->bias, 0, tile->columns, bias_in(tile));
}

static void run(nn_thread_pool *pool, const layernorm_operands *o, nn_tile_work *load,
                nn_tile_work *compute, nn_tile_work *store) {
    nn_pipeline_run(pool, &(nn_pipeline){
                              .tensors = o->ln->gain,
                              .operands = o,
                              .load.work = load,
                              .compute.work = compute,
                              .store.work = store,
                              .used = {{o->out.at, o->in.at, o->ln->normed.at, o->ln->rstd}},
                              .row_length = 2 * o->ln->gain->stride,
                          });
}

/* in (T, D) -> normed (T, D), rstd (T) */
static void normalise(nn_worker *w, const nn_fused_layernorm *ln, nn_matrix in) {
    uint32_t width = in.columns;
    nn_real per_column = 1 / (nn_real)width, *centred = w->pairs;
    nn_span mine = nn_partition(w, in.rows, 1);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++) {
        nn_real mean = nn_dot_rows(w, nn_row_of(in, t), w->ones, width) * per_column;
        w->terms[0] = (nn_term){1, nn_row_of(in, t)};
        w->terms[1] = (nn_term){-mean, w->ones};
        nn_combine_terms(w, centred, 2, width, NN_REPLACE);

        nn_real variance = nn_dot_rows(w, centred, centred, width) * per_column;
        ln->rstd[t] = nn_real_rsqrt(variance + EPSILON);
        w->terms[0] = (nn_term){ln->rstd[t], centred};
        nn_combine_terms(w, nn_row_of(ln->normed, t), 1, width, NN_REPLACE);
    }
}

static void output_columns(nn_worker *w, const void *operands, const nn_tile *tile) {
    const layernorm_operands *o = operands;
    nn_matrix normed = o->ln->normed;
    nn_real *gain = gain_in(tile), *bias = bias_in(tile), *row = w->pairs;
    normalise(w, o->ln, o->in);
    nn_span mine = nn_partition(w, normed.rows, 1);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++) {
        nn_madd_rows(w, row, nn_row_of(normed, t), gain, bias, normed.columns);
        nn_put_column(o->out.at + t, o->out.stride, row, normed.columns, NN_REPLACE);
    }
}

/* in (T, D) -> out_t (D, T) */
void nn_fused_layernorm_forward(nn_thread_pool *pool, nn_matrix out_t, nn_matrix in,
                                const nn_fused_layernorm *ln) {
    run(pool, &(layernorm_operands){ln, out_t, in, NN_REPLACE}, load_gain_and_bias, output_columns,
        NULL);
}

static void output_rows(nn_worker *w, const void *operands, const nn_tile *tile) {
    const layernorm_operands *o = operands;
    nn_matrix normed = o->ln->normed;
    nn_real *gain = gain_in(tile), *bias = bias_in(tile);
    if (o->in.at) normalise(w, o->ln, o->in);
    nn_span mine = nn_partition(w, normed.rows, 1);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++)
        nn_madd_rows(w, nn_row_of(o->out, t), nn_row_of(normed, t), gain, bias, normed.columns);
}

/* normed (T, D), or in (T, D) -> out (T, D) */
void nn_fused_layernorm_recompute(nn_thread_pool *pool, nn_matrix out, const nn_matrix *in,
                                  const nn_fused_layernorm *ln) {
    layernorm_operands o = {ln, out, in ? *in : (nn_matrix){0}, NN_REPLACE};
    run(pool, &o, load_gain_and_bias, output_rows, NULL);
}

static void weight_gradients(nn_worker *w, const void *operands, const nn_tile *tile) {
    const layernorm_operands *o = operands;
    const nn_fused_layernorm *ln = o->ln;
    nn_matrix d_out = o->out;
    nn_span mine = nn_partition(w, d_out.columns, NN_LANES);
    nn_real *d_gain = gain_in(tile) + mine.first, *d_bias = bias_in(tile) + mine.first;
    for (uint32_t t = 0; t < d_out.rows; t++)
        nn_madd_rows(w, d_gain, nn_row_of(d_out, t) + mine.first,
                     nn_row_of(ln->normed, t) + mine.first, t == 0 ? w->zeros : d_gain, mine.count);
    nn_sum_rows(w, d_bias, d_out, mine);
}

/* With d = d_out * gain, d_in = rstd (d - mean(d) - normed mean(d normed)). */
static void input_gradient(nn_worker *w, const void *operands, const nn_tile *tile) {
    const layernorm_operands *o = operands;
    const nn_fused_layernorm *ln = o->ln;
    nn_matrix d_out = o->out, d_in = o->in;
    uint32_t width = d_out.columns;
    nn_real per_column = 1 / (nn_real)width;
    nn_real *gain = gain_in(tile), *d = w->rows.at;
    nn_span mine = nn_partition(w, d_out.rows, 1);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++) {
        const nn_real *normed = nn_row_of(ln->normed, t);
        nn_madd_rows(w, d, nn_row_of(d_out, t), gain, w->zeros, width);
        nn_real mean = nn_dot_rows(w, d, w->ones, width) * per_column;
        nn_real slope = nn_dot_rows(w, d, normed, width) * per_column;
        w->terms[0] = (nn_term){ln->rstd[t], d};
        w->terms[1] = (nn_term){-ln->rstd[t] * mean, w->ones};
        w->terms[2] = (nn_term){-ln->rstd[t] * slope, normed};
        nn_combine_terms(w, nn_row_of(d_in, t), 3, width, o->mode);
    }
}

/* d_out (T, D) -> the gradients of the gain and the bias, and d_in (T, D) */
void nn_fused_layernorm_backward(nn_thread_pool *pool, nn_matrix d_in, nn_write_mode mode,
                                 nn_matrix d_out, const nn_fused_layernorm *ln) {
    layernorm_operands o = {ln, d_out, d_in, mode};
    run(pool, &o, NULL, weight_gradients, store_gradients);
    run(pool, &o, nn_load_weights, input_gradient, NULL);
}
