#include "layers.h"
#include "nn/matmul.h"

/* These are the operands of `count` layers with one input, which run in the same pipelines. */
typedef struct {
    uint32_t count;
    const nn_tensor *weights;
    nn_matrix out[3]; /* the outputs, or their gradients */
    nn_matrix in, d_in;
    nn_write_mode mode;
} linear_operands;

static nn_pipeline pipeline_of(const linear_operands *o, nn_tile_work *compute) {
    return (nn_pipeline){
        .tensors = o->weights,
        .extra_tensors = o->count - 1,
        .operands = o,
        .compute = {compute, nn_matmul_cycles(o->out[0].rows)},
        .used = {{o->out[0].at, o->out[1].at, o->out[2].at, o->in.at, o->d_in.at}},
    };
}

/* Each row of weights gives a column of the output. */
static void outputs(nn_worker *w, const void *operands, const nn_tile *tile) {
    const linear_operands *o = operands;
    nn_matrix out = o->out[tile->of - o->weights];
    nn_span mine = nn_partition_pairs(w, tile, tile->rows.count);
    for (uint32_t row = mine.first; row < nn_end_of(mine); row += 2) {
        nn_matmul_pair(w, w->rows.at, w->rows.stride, NN_REPLACE, nn_row_of(tile->values, row),
                       &o->in);
        for (uint32_t i = 0; i < nn_min(2, nn_end_of(mine) - row); i++)
            nn_put_column(out.at + tile->rows.first + row + i, out.stride, nn_row_of(w->rows, i),
                          out.rows, o->mode);
    }
}

static void forward(nn_thread_pool *pool, const linear_operands *o) {
    nn_pipeline pipeline = pipeline_of(o, outputs);
    pipeline.load = (nn_stage){nn_load_weight_pairs, nn_load_cycles(o->weights)};
    nn_pipeline_run(pool, &pipeline);
}

/* The gradient of the weights (N, D) = the transposed d_out (T, N) times in (T, D) */
static void weight_gradients(nn_worker *w, const void *operands, const nn_tile *tile) {
    const linear_operands *o = operands;
    nn_matrix d_out = o->out[tile->of - o->weights];
    nn_span mine = nn_partition_pairs(w, tile, tile->rows.count);
    for (uint32_t row = mine.first; row < nn_end_of(mine); row += 2) {
        const nn_real *column = d_out.at + tile->rows.first + row;
        const nn_real *next_column = row + 1 < nn_end_of(mine) ? column + 1 : column;
        w->kernels->interleave(w->pairs, column, next_column, d_out.stride, d_out.rows);
        nn_matmul_pair(w, nn_row_of(tile->values, row), tile->values.stride, NN_REPLACE, w->pairs,
                       &o->in);
    }
}

/* d_in (T, D) = d_out (T, N) times the weights (N, D), summed over the tiles. With an odd T, the
 * last pair's second row is padding in both matrices. */
static void input_gradient(nn_worker *w, const void *operands, const nn_tile *tile) {
    const linear_operands *o = operands;
    nn_matrix d_out = o->out[tile->of - o->weights];
    nn_write_mode mode = tile->of == o->weights && tile->rows.first == 0 ? NN_REPLACE : NN_ADD;
    nn_span mine = nn_partition_pairs(w, tile, d_out.rows);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t += 2) {
        const nn_real *upper = nn_row_of(d_out, t) + tile->rows.first;
        w->kernels->interleave(w->pairs, upper, upper + d_out.stride, 1, tile->rows.count);
        nn_matmul_pair(w, nn_row_of(o->d_in, t) + tile->columns.first, o->d_in.stride, mode,
                       w->pairs, &tile->values);
    }
}

static void backward(nn_thread_pool *pool, const linear_operands *o) {
    nn_pipeline pipeline = pipeline_of(o, weight_gradients);
    pipeline.store = (nn_stage){nn_store_gradient, nn_store_cycles(o->weights)};
    nn_pipeline_run(pool, &pipeline);

    pipeline = pipeline_of(o, input_gradient);
    pipeline.load = (nn_stage){nn_load_weights, nn_load_cycles(o->weights)};
    pipeline.splits_rows = true;
    nn_pipeline_run(pool, &pipeline);
}

/* in_t (D, T) -> out (T, N) */
void nn_fused_linear_forward(nn_thread_pool *pool, nn_matrix out, nn_write_mode mode,
                             nn_matrix in_t, const nn_tensor *weights) {
    forward(pool, &(linear_operands){1, weights, {out}, .in = in_t, .mode = mode});
}

/* d_out (T, N), in (T, D) -> the gradient of the weights (N, D), and d_in (T, D) */
void nn_fused_linear_backward(nn_thread_pool *pool, nn_matrix d_in, nn_matrix d_out, nn_matrix in,
                              const nn_tensor *weights) {
    backward(pool, &(linear_operands){1, weights, {d_out}, .in = in, .d_in = d_in});
}

/* in_t (D, T) -> q, k, v (T, D) */
void nn_fused_qkv_forward(nn_thread_pool *pool, const nn_fused_qkv *out, nn_matrix in_t,
                          const nn_tensor weights[3]) {
    linear_operands o = {3, weights, {out->q, out->k, out->v}, .in = in_t, .mode = NN_REPLACE};
    forward(pool, &o);
}

/* d_q, d_k, d_v, in (T, D) -> the gradients of Wq, Wk and Wv, and d_in (T, D) */
void nn_fused_qkv_backward(nn_thread_pool *pool, nn_matrix d_in, const nn_fused_qkv *d_out,
                           nn_matrix in, const nn_tensor weights[3]) {
    linear_operands o = {3, weights, {d_out->q, d_out->k, d_out->v}, .in = in, .d_in = d_in};
    backward(pool, &o);
}
