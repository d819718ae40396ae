/* This layer does little but move rows to and from PSRAM, so worker 0 runs it alone. */
#include "layers.h"
#include "nn/matmul.h"

typedef struct {
    nn_matrix out; /* the output, or its gradient */
    const uint8_t *ids;
    const nn_tensor *table, *positions;
} embedding_operands;

static void look_up(nn_worker *w, const void *operands) {
    const embedding_operands *o = operands;
    nn_real *entry = nn_row_of(w->rows, 0), *position = nn_row_of(w->rows, 1);
    for (uint32_t t = 0; t < o->out.rows; t++) {
        nn_stage_row(w, entry, o->table, o->ids[t]);
        nn_stage_row(w, position, o->positions, t);
        w->terms[0] = (nn_term){1, entry};
        w->terms[1] = (nn_term){1, position};
        nn_combine_terms(w, nn_row_of(o->out, t), 2, o->out.columns, NN_REPLACE);
    }
}

/* ids (T) -> out (T, D) */
void nn_fused_embedding_forward(nn_thread_pool *pool, nn_matrix out, const uint8_t *ids,
                                const nn_tensor *table, const nn_tensor *positions) {
    nn_pool_run_once(pool, look_up, &(embedding_operands){out, ids, table, positions});
}

static void scatter(nn_worker *w, const void *operands) {
    const embedding_operands *o = operands;
    nn_matrix d_out = o->out;
    nn_real *sum = w->rows.at;
    const nn_real *tied = o->table->tied_gradient;
    for (uint32_t id = 0; id < o->table->rows; id++) {
        uint32_t count = 0;
        for (uint32_t t = 0; t < d_out.rows; t++)
            if (o->ids[t] == id) w->terms[count++] = (nn_term){1, nn_row_of(d_out, t)};
        if (tied) w->kernels->copy(sum, tied + id * o->table->stride, d_out.columns);
        nn_combine_terms(w, sum, count, d_out.columns, tied ? NN_ADD : NN_REPLACE);
        nn_add_gradient(w, o->table, id, nn_all_columns(o->table), sum);
    }
    for (uint32_t t = 0; t < d_out.rows; t++)
        nn_add_gradient(w, o->positions, t, nn_all_columns(o->positions), nn_row_of(d_out, t));
}

/* d_out (T, D), and a tied table's waiting gradient (V, D) -> the gradients of both tables */
void nn_fused_embedding_backward(nn_thread_pool *pool, nn_matrix d_out, const uint8_t *ids,
                                 const nn_tensor *table, const nn_tensor *positions) {
    nn_pool_run_once(pool, scatter, &(embedding_operands){d_out, ids, table, positions});
}
