/* Half of the ReLU's outputs or more are zero, and every matmul but the first skips them. That is
 * why w2 is stored transposed: a hidden unit that is off skips a whole row of each matrix. */
#include "layers.h"
#include "nn/matmul.h"

typedef struct {
    const nn_fused_ffn *f;
    nn_matrix out, in, d_in; /* In the backward pass, `out` is the output's gradient. */
    nn_write_mode mode;
} ffn_operands;

/* NaN fails the comparison, and so is passed on. */
static nn_real relu(nn_real x) { return x <= 0 ? 0 : x; }

/* Returns roughly the cycles that a matmul which skips zeros spends on each weight. */
static uint32_t sparse_cycles(const ffn_operands *o) { return o->out.rows * 13 / 16; }

/* Each tile reaches its units' rows of hidden_t, if `hidden_access` is not 0. */
static nn_pipeline pipeline_of(const ffn_operands *o, const nn_tensor *weights,
                               nn_access hidden_access) {
    return (nn_pipeline){.tensors = weights,
                         .operands = o,
                         .used = {{o->out.at, o->in.at, o->d_in.at}},
                         .units = hidden_access ? o->f->hidden_t : (nn_matrix){0},
                         .units_access = hidden_access};
}

static void load_w1_and_b1(nn_worker *w, const void *operands, const nn_tile *tile) {
    const ffn_operands *o = operands;
    nn_load_weight_pairs(w, o, tile);
    nn_stage_in(w, tile->biases, o->f->b1, NN_TENSOR_WEIGHTS, 0, tile->rows);
}

/* in_t (D, T) -> hidden_t (F, T) */
static void up(nn_worker *w, const void *operands, const nn_tile *tile) {
    const ffn_operands *o = operands;
    nn_matrix hidden_t = tile->units;
    nn_span mine = nn_partition_pairs(w, tile, tile->rows.count);
    for (uint32_t row = mine.first; row < nn_end_of(mine); row++) {
        nn_real *hidden = nn_row_of(hidden_t, row), bias = tile->biases[row];
        if (row % 2 == 0)
            nn_matmul_pair(w, hidden, hidden_t.stride, NN_REPLACE, nn_row_of(tile->values, row),
                           &o->in);
        NN_UNROLL(8)
        for (uint32_t t = 0; t < hidden_t.columns; t++) hidden[t] = relu(hidden[t] + bias);
    }
}

/* out (T, N) = the transposed hidden_t (F, T) times weights stored (F, N), over the units that are
 * on. In the backward pass the result is d_in. */
static void sum_over_units(nn_worker *w, const void *operands, const nn_tile *tile) {
    const ffn_operands *o = operands;
    nn_matrix hidden_t = tile->units, weights = tile->values;
    nn_matrix out = o->d_in.at ? o->d_in : o->out;
    nn_write_mode mode = tile->rows.first == 0 ? o->mode : NN_ADD;
    nn_span mine = nn_tile_partition(w, tile, out.rows);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++) {
        uint32_t on = w->kernels->nonzero(w->terms, hidden_t.at + t, hidden_t.stride, weights.at,
                                          weights.stride, weights.rows);
        nn_combine_terms(w, nn_row_of(out, t) + tile->columns.first, on, weights.columns, mode);
    }
}

static void through_hidden(nn_thread_pool *pool, const ffn_operands *o, const nn_tensor *weights) {
    nn_pipeline pipeline = pipeline_of(o, weights, NN_READ);
    pipeline.load = (nn_stage){nn_load_weights, nn_load_cycles(weights)};
    pipeline.compute = (nn_stage){sum_over_units, sparse_cycles(o)};
    pipeline.splits_rows = true;
    nn_pipeline_run(pool, &pipeline);
}

static void add_b2(nn_worker *w, const void *operands, const nn_tile *tile) {
    const ffn_operands *o = operands;
    nn_span mine = nn_partition(w, o->out.rows, 1);
    w->terms[0] = (nn_term){1, tile->values.at};
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++)
        nn_combine_terms(w, nn_row_of(o->out, t), 1, o->out.columns, NN_ADD);
}

/* in_t (D, T) -> out (T, N) */
void nn_fused_ffn_forward(nn_thread_pool *pool, nn_matrix out, nn_write_mode mode, nn_matrix in_t,
                          const nn_fused_ffn *f) {
    ffn_operands o = {f, out, in_t, .mode = mode};
    nn_pipeline pipeline = pipeline_of(&o, f->w1, NN_WRITE);
    pipeline.load = (nn_stage){load_w1_and_b1, nn_load_cycles(f->w1)};
    pipeline.compute = (nn_stage){up, nn_matmul_cycles(out.rows)};
    nn_pipeline_run(pool, &pipeline);

    through_hidden(pool, &o, f->w2);

    pipeline = pipeline_of(&o, f->b2, 0);
    pipeline.load.work = nn_load_weights;
    pipeline.compute.work = add_b2;
    nn_pipeline_run(pool, &pipeline);
}

/* In the backward pass a tile's row has two halves. The first holds a unit's weights of w2, and
 * then its gradient of w1. The second receives its gradient of w2. */
static nn_real *second_half(const nn_tile *tile, uint32_t row) {
    return nn_row_of(tile->values, row) + tile->values.stride / 2;
}

/* Computes one hidden unit's row of each matrix's gradient, and its bias's gradient, from the rows
 * in which the unit was on. The unit's outputs are replaced by the gradient of its inputs. Where it
 * was off, both are zero. */
static void unit_backward(nn_worker *w, const ffn_operands *o, const nn_tile *tile, uint32_t row) {
    nn_matrix d_out = o->out, in = o->in;
    nn_real *hidden = nn_row_of(tile->units, row);
    nn_real *first_half = nn_row_of(tile->values, row);
    nn_term *terms = w->terms;

    uint32_t on = w->kernels->nonzero(terms, hidden, 1, d_out.at, d_out.stride, d_out.rows);
    nn_combine_terms(w, second_half(tile, row), on, d_out.columns, NN_REPLACE);

    nn_dot_terms(w, on, first_half, d_out.columns);
    nn_real d_bias = 0;
    for (uint32_t i = 0; i < on; i++) {
        uint32_t t = (uint32_t)(terms[i].row - d_out.at) / d_out.stride;
        hidden[t] = terms[i].factor;
        d_bias += terms[i].factor;
        terms[i].row = nn_row_of(in, t);
    }
    tile->biases[row] = d_bias;
    nn_combine_terms(w, first_half, on, in.columns, NN_REPLACE);
}

static void unit_gradients(nn_worker *w, const void *operands, const nn_tile *tile) {
    nn_span mine = nn_tile_partition(w, tile, tile->rows.count);
    for (uint32_t row = mine.first; row < nn_end_of(mine); row++)
        unit_backward(w, operands, tile, row);
}

static void store_unit_gradients(nn_worker *w, const void *operands, const nn_tile *tile) {
    const nn_fused_ffn *f = ((const ffn_operands *)operands)->f;
    for (uint32_t row = 0; row < tile->rows.count; row++) {
        uint32_t unit = tile->rows.first + row;
        nn_add_gradient(w, f->w1, unit, nn_all_columns(f->w1), nn_row_of(tile->values, row));
        nn_add_gradient(w, f->w2, unit, nn_all_columns(f->w2), second_half(tile, row));
    }
    nn_add_gradient(w, f->b1, 0, tile->rows, tile->biases);
}

static void b2_gradient(nn_worker *w, const void *operands, const nn_tile *tile) {
    const ffn_operands *o = operands;
    nn_span columns = nn_partition(w, o->out.columns, NN_LANES);
    nn_sum_rows(w, tile->values.at + columns.first, o->out, columns);
}

/* d_out (T, N), in (T, D) -> the gradients of w1, b1, w2 and b2, and d_in (T, D) */
void nn_fused_ffn_backward(nn_thread_pool *pool, nn_matrix d_in, nn_matrix d_out, nn_matrix in,
                           const nn_fused_ffn *f) {
    ffn_operands o = {f, d_out, in, d_in, NN_REPLACE};
    nn_pipeline pipeline = pipeline_of(&o, f->w2, NN_READ_WRITE);
    pipeline.load = (nn_stage){nn_load_weights, nn_load_cycles(f->w2)};
    pipeline.compute = (nn_stage){unit_gradients, 3 * sparse_cycles(&o)};
    pipeline.store = (nn_stage){store_unit_gradients, 2 * nn_store_cycles(f->w2)};
    pipeline.row_length = 2 * nn_max(f->w1->stride, f->w2->stride);
    nn_pipeline_run(pool, &pipeline);

    pipeline = pipeline_of(&o, f->b2, 0);
    pipeline.compute.work = b2_gradient;
    pipeline.store.work = nn_store_gradient;
    nn_pipeline_run(pool, &pipeline);

    through_hidden(pool, &o, f->w1);
}
