/* This is causal attention: row t sees rows 0..t, and no other score is ever computed. Later rows
 * cost more, so the workers take alternate rows. */
#include "layers.h"
#include "nn/matmul.h"

/* This is one head's part of each operand. In shapes, S = D / H. */
typedef struct {
    nn_matrix q, k, v;            /* (T, S) */
    nn_matrix weights;            /* (T, T) */
    nn_span rows;                 /* its rows among the weights of all heads */
    nn_span columns;              /* its columns of q, k and v */
    nn_real scale;                /* the factor on the scores */
    const nn_fused_dropout *drop; /* NULL if there is none */
} head;

typedef struct attention_operands {
    void (*work)(nn_worker *w, const head *h, const struct attention_operands *o);
    const nn_fused_attention *a;
    nn_matrix out; /* the output, or its gradient */
    const nn_fused_qkv *d_in;
    nn_matrix d_scores;
    uint32_t first; /* the first row that the forward pass computes */
} attention_operands;

static nn_matrix columns_of(nn_matrix m, nn_span columns) {
    return (nn_matrix){m.at + columns.first, m.rows, columns.count, m.stride};
}

static nn_matrix rows_of(nn_matrix m, nn_span rows) {
    return (nn_matrix){nn_row_of(m, rows.first), rows.count, m.columns, m.stride};
}

static void each_head(nn_worker *w, const void *operands) {
    const attention_operands *o = operands;
    const nn_fused_attention *a = o->a;
    uint32_t length = a->in.q.rows, size = a->in.q.columns / a->heads;
    /* The fast kernels need each head to start on a 16-byte boundary. */
    const nn_kernel_set *usual = w->kernels;
    if (a->heads > 1 && size % NN_LANES != 0) w->kernels = &nn_plain_kernels;
    for (uint32_t number = 0; number < a->heads; number++) {
        head h = {.rows = {number * length, length}, .columns = {number * size, size}};
        h.q = columns_of(a->in.q, h.columns);
        h.k = columns_of(a->in.k, h.columns);
        h.v = columns_of(a->in.v, h.columns);
        h.weights = rows_of(a->weights, h.rows);
        h.scale = nn_real_rsqrt((nn_real)size);
        h.drop = a->drop.rate > 0 ? &a->drop : NULL;
        o->work(w, &h, o);
    }
    w->kernels = usual;
}

static void run_heads(nn_thread_pool *pool, const attention_operands *o) {
    nn_fused_qkv in = o->a->in, d_in = o->d_in ? *o->d_in : in;
    nn_run_section(pool, each_head, o,
                   &(nn_activations){{in.q.at, in.k.at, in.v.at, d_in.q.at, d_in.k.at, d_in.v.at,
                                      o->a->weights.at, o->d_scores.at, o->out.at}});
}

/* Leaves x . rows[s], for s < count, in the factors of the worker's terms. */
static void dot_with_rows(nn_worker *w, const nn_real *x, nn_matrix rows, uint32_t count) {
    for (uint32_t s = 0; s < count; s++) w->terms[s].row = nn_row_of(rows, s);
    nn_dot_terms(w, count, x, rows.columns);
}

/* Lists factors[t][s] rows[s], for s <= t, as the worker's terms. */
static void list_earlier(nn_worker *w, nn_matrix factors, nn_matrix rows, uint32_t t) {
    const nn_real *factor = nn_row_of(factors, t);
    for (uint32_t s = 0; s <= t; s++) w->terms[s] = (nn_term){factor[s], nn_row_of(rows, s)};
}

/* Lists factors[t][s] rows[t], for t >= s, and returns how many those are. */
static uint32_t list_later(nn_worker *w, nn_matrix factors, nn_matrix rows, uint32_t s) {
    const nn_real *factor = factors.at + s;
    for (uint32_t t = s; t < rows.rows; t++)
        w->terms[t - s] = (nn_term){factor[t * factors.stride], nn_row_of(rows, t)};
    return rows.rows - s;
}

/* Masks the terms that stand for the weights [t][0..t]. */
static void drop_earlier(nn_worker *w, const head *h, uint32_t t) {
    if (!h->drop) return;
    uint32_t first = (h->rows.first + t) * h->rows.count;
    for (uint32_t s = 0; s <= t; s++)
        w->terms[s].factor *= nn_fused_dropout_mask(h->drop, first + s);
}

/* Masks the terms that stand for the weights [s..T)[s]. */
static void drop_later(nn_worker *w, const head *h, uint32_t s) {
    if (!h->drop) return;
    for (uint32_t t = s; t < h->rows.count; t++)
        w->terms[t - s].factor *=
            nn_fused_dropout_mask(h->drop, (h->rows.first + t) * h->rows.count + s);
}

/* out (S) = the sum over s <= t of weights[t][s] v[s] */
static void mix_values(nn_worker *w, nn_real *out, const head *h, uint32_t t) {
    list_earlier(w, h->weights, h->v, t);
    drop_earlier(w, h, t);
    nn_combine_terms(w, out, t + 1, h->columns.count, NN_REPLACE);
}

static void output_columns(nn_worker *w, const head *h, const attention_operands *o) {
    nn_matrix out_t = rows_of(o->out, h->columns);
    nn_real scale = h->scale, *mix = w->rows.at;
    for (uint32_t t = o->first + w->id; t < h->q.rows; t += NN_WORKERS) {
        uint32_t seen = t + 1;
        nn_real *weights = nn_row_of(h->weights, t);
        dot_with_rows(w, nn_row_of(h->q, t), h->k, seen);
        for (uint32_t s = 0; s < seen; s++) weights[s] = w->terms[s].factor * scale;
        nn_softmax_in_place(weights, seen);
        mix_values(w, mix, h, t);
        nn_put_column(out_t.at + t - o->first, out_t.stride, mix, out_t.rows, NN_REPLACE);
    }
}

/* q, k, v (T, D) -> weights (H T, T), out_t (D, T) */
void nn_fused_attention_forward_from(nn_thread_pool *pool, nn_matrix out_t,
                                     const nn_fused_attention *a, uint32_t first) {
    run_heads(pool, &(attention_operands){output_columns, a, out_t, .first = first});
}

void nn_fused_attention_forward(nn_thread_pool *pool, nn_matrix out_t,
                                const nn_fused_attention *a) {
    nn_fused_attention_forward_from(pool, out_t, a, 0);
}

static void output_rows(nn_worker *w, const head *h, const attention_operands *o) {
    nn_matrix out = columns_of(o->out, h->columns);
    for (uint32_t t = w->id; t < out.rows; t += NN_WORKERS) mix_values(w, nn_row_of(out, t), h, t);
}

/* weights (H T, T), v (T, D) -> out (T, D) */
void nn_fused_attention_recompute(nn_thread_pool *pool, nn_matrix out,
                                  const nn_fused_attention *a) {
    run_heads(pool, &(attention_operands){output_rows, a, .out = out});
}

/* d_out (T, S) -> d_scores (T, T), scaled, and d_q (T, S) */
static void query_gradients(nn_worker *w, const head *h, const attention_operands *o) {
    nn_matrix d_out = columns_of(o->out, h->columns), d_q = columns_of(o->d_in->q, h->columns);
    nn_matrix d_scores = rows_of(o->d_scores, h->rows);
    nn_real scale = h->scale;
    for (uint32_t t = w->id; t < d_out.rows; t += NN_WORKERS) {
        const nn_real *weights = nn_row_of(h->weights, t);
        nn_real *d_score = nn_row_of(d_scores, t);
        const nn_term *d_weights = w->terms;
        dot_with_rows(w, nn_row_of(d_out, t), h->v, t + 1);
        drop_earlier(w, h, t);
        nn_real expected = 0;
        for (uint32_t s = 0; s <= t; s++)
            expected = nn_madd(weights[s], d_weights[s].factor, expected);
        for (uint32_t s = 0; s <= t; s++)
            d_score[s] = weights[s] * (d_weights[s].factor - expected) * scale;
        list_earlier(w, d_scores, h->k, t);
        nn_combine_terms(w, nn_row_of(d_q, t), t + 1, d_q.columns, NN_REPLACE);
    }
}

/* d_scores (T, T), d_out (T, S) -> d_k, d_v (T, S) */
static void key_and_value_gradients(nn_worker *w, const head *h, const attention_operands *o) {
    nn_matrix d_out = columns_of(o->out, h->columns), d_scores = rows_of(o->d_scores, h->rows);
    nn_matrix d_k = columns_of(o->d_in->k, h->columns), d_v = columns_of(o->d_in->v, h->columns);
    for (uint32_t s = w->id; s < d_out.rows; s += NN_WORKERS) {
        uint32_t count = list_later(w, d_scores, h->q, s);
        nn_combine_terms(w, nn_row_of(d_k, s), count, d_k.columns, NN_REPLACE);
        list_later(w, h->weights, d_out, s);
        drop_later(w, h, s);
        nn_combine_terms(w, nn_row_of(d_v, s), count, d_v.columns, NN_REPLACE);
    }
}

/* d_out (T, D) -> d_q, d_k, d_v (T, D) */
void nn_fused_attention_backward(nn_thread_pool *pool, const nn_fused_qkv *d_in, nn_matrix d_scores,
                                 nn_matrix d_out, const nn_fused_attention *a) {
    attention_operands o = {query_gradients, a, d_out, d_in, d_scores, 0};
    run_heads(pool, &o);
    o.work = key_and_value_gradients;
    run_heads(pool, &o);
}
