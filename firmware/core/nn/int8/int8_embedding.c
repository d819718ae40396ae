/* Computes out = dropout(table[token] + position). */
#include "layers.h"

/* nn_draw_uniform() is a draw's top 24 bits, so the rate is rounded up to as many. */
uint32_t nn_find_dropped(nn_worker *w, const uint16_t **indices, const nn_fused_dropout *d,
                         uint32_t first, uint32_t n) {
    float rate = d->rate * 0x1p24f;
    int32_t whole = (int32_t)rate;
    uint32_t threshold = (uint32_t)(whole + ((float)whole < rate)) << 8;
    uint16_t *list = (uint16_t *)w->int8->rows[NN_INT8_SPARE_ROWS - 1].at;
    uint32_t count =
        w->int8->kernels->find_dropped(list, d->key + first * NN_GOLDEN, n + n % 2, threshold);
    *indices = list;
    return count - (count > 0 && list[count - 1] == n);
}

/* This multiplies by a mask of ones and zeros, as nn_row_multiply() would. */
void nn_drop_row(nn_worker *w, nn_row16 *row, const nn_int8_batch *batch,
                 const nn_batch_dropout *drop, uint32_t t, uint32_t columns) {
    nn_fused_dropout d = nn_fused_dropout_for(drop, t / batch->context);
    const uint16_t *dropped;
    int16_t *at = row->at;
    for (uint32_t i = nn_find_dropped(w, &dropped, &d, t % batch->context * columns, columns);
         i > 0; i--)
        at[dropped[i - 1]] = 0;
    uint32_t shift = row->peak >> 15;
    row->scale = row->scale * (float)d.scale * nn_two_to((int32_t)shift);
    row->peak = w->int8->kernels->axpby(at, at, 1, at, 0, row->length, shift);
}

typedef struct {
    const nn_int8_batch *batch;
    nn_view rows[2]; /* the output or its gradient, in place */
    const nn_int8_embedding *layer;
} operands;

static operands operands_of(const nn_int8_batch *batch, nn_matrix16 rows,
                            const nn_int8_embedding *layer) {
    return (operands){batch,
                      {{(uintptr_t)rows.at, rows.stride * sizeof *rows.at},
                       {(uintptr_t)rows.scales, sizeof *rows.scales}},
                      layer};
}

/* Any token may need any row of the table, which is in PSRAM, so worker 0 does all of this. */
static void look_up(nn_worker *w, const void *given) {
    const operands *o = given;
    nn_row16 *symbol = &w->int8->rows[0], *position = &w->int8->rows[1];
    for (uint32_t s = 0; s < o->batch->context; s++) {
        nn_load_matrix_row(w, position, o->layer->position, s);
        for (uint32_t b = 0, t = s; b < o->batch->sequences; b++, t += o->batch->context) {
            nn_row16 out = {.at = nn_item(o->rows, t)};
            nn_load_matrix_row(w, symbol, o->layer->table, o->batch->windows[b][s]);
            nn_row_add(w->int8->kernels, &out, symbol, position, 1);
            if (o->layer->drop.rate > 0)
                nn_drop_row(w, &out, o->batch, &o->layer->drop, t, o->layer->table->columns);
            nn_keep_row(o->rows, t, &out);
        }
    }
}

void nn_int8_embedding_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix16 out,
                               const nn_int8_embedding *layer) {
    operands o = operands_of(batch, out, layer);
    nn_pool_run_once(pool, look_up, &o);
}

enum { WEIGHTS = 0, TIED_GRADIENT = 3 }; /* the arrays of the loops */

static void learn_positions(nn_worker *w, const void *given, nn_span positions,
                            const nn_view *views) {
    const operands *o = given;
    const nn_int8_tensor *position = o->layer->position;
    nn_row16 *sum = &w->int8->rows[0];
    for (uint32_t s = positions.first; s < nn_end_of(positions); s++) {
        for (uint32_t t = s; t < o->batch->tokens; t += o->batch->context) {
            nn_row16 d_out = nn_row_in(o->rows, t, position->stride);
            if (o->layer->drop.rate > 0) {
                nn_drop_row(w, &d_out, o->batch, &o->layer->drop, t, position->columns);
                nn_keep_row(o->rows, t, &d_out);
            }
            if (t == s)
                nn_row_copy(w->int8->kernels, sum, &d_out);
            else
                nn_row_add(w->int8->kernels, sum, sum, &d_out, 1);
        }
        nn_learn_row(w, position, &views[WEIGHTS], s, sum, nn_row_dot(w->int8->kernels, sum, sum));
    }
}

static void learn_symbols(nn_worker *w, const void *given, nn_span symbols, const nn_view *views) {
    const operands *o = given;
    const nn_int8_tensor *table = o->layer->table;
    nn_row16 *sum = &w->int8->rows[0];
    for (uint32_t symbol = symbols.first; symbol < nn_end_of(symbols); symbol++) {
        nn_row16 row = nn_row_in(&views[TIED_GRADIENT], symbol, table->stride);
        nn_row_copy(w->int8->kernels, sum, &row);
        for (uint32_t b = 0, context = o->batch->context; b < o->batch->sequences; b++) {
            const uint8_t *window = o->batch->windows[b];
            for (uint32_t s = 0; s < context; s++) {
                if (window[s] != symbol) continue;
                row = nn_row_in(o->rows, b * context + s, table->stride);
                nn_row_add(w->int8->kernels, sum, sum, &row, 1);
            }
        }
        nn_learn_row(w, table, &views[WEIGHTS], symbol, sum, 0);
    }
}

/* Runs a loop over the rows of a table, each of which sums some tokens' gradients. */
static void learn_table(nn_thread_pool *pool, const operands *o, nn_loop_work *work,
                        const nn_int8_tensor *table, nn_matrix16 tied_gradient, nn_matrix16 d_out,
                        uint32_t token_cycles) {
    nn_loop loop = {
        .work = work,
        .operands = o,
        .items = table->rows,
        .item_cycles = nn_learn_cycles(table) + o->batch->tokens * token_cycles / table->rows,
        .staging = nn_int8_staging(pool),
        .arrays = {NN_WEIGHTS_OF(table, NN_READ_WRITE), NN_ROWS_OF(tied_gradient, NN_READ),
                   NN_SHARED(d_out.at), NN_SHARED(d_out.scales)},
    };
    nn_loop_run(pool, &loop);
}

void nn_int8_embedding_backward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix16 d_out,
                                const nn_int8_embedding *layer) {
    operands o = operands_of(batch, d_out, layer);
    learn_table(pool, &o, learn_positions, layer->position, (nn_matrix16){0}, d_out,
                nn_row_cycles(layer->drop.rate > 0 ? 8 : 1, d_out.stride));
    learn_table(pool, &o, learn_symbols, layer->table, layer->tied_gradient, d_out,
                nn_row_cycles(2, d_out.stride));
}
