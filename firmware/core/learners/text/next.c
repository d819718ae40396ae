/* This forward pass is for sampling, so it computes only what the last row's logits depend on. Each
 * block's k and v, which training keeps for the backward pass, serve as a key-value cache. Rows go
 * in whole groups of NN_LANES, on which the kernels are quickest, and each row gets the same bits
 * as from text_pass_forward(). */
#include "passes.h"

static nn_matrix some_rows(nn_matrix m, nn_span rows) {
    return (nn_matrix){nn_row_of(m, rows.first), rows.count, m.columns, m.stride};
}

/* Applies a LayerNorm to these rows, and returns the result transposed. */
static nn_matrix normalise(engine *e, nn_fused_layernorm ln, nn_span rows) {
    nn_matrix out_t = nn_matrix_at(e->work.h_t.at, e->config.width, rows.count);
    ln.normed = some_rows(ln.normed, rows);
    nn_fused_layernorm_forward(&e->pool, out_t, some_rows(e->work.x, rows), &ln);
    return out_t;
}

static void add_keys_and_values(engine *e, const block *b, nn_span rows) {
    nn_matrix in_t = normalise(e, b->ln1, rows);
    nn_fused_linear_forward(&e->pool, some_rows(b->attention.in.k, rows), NN_REPLACE, in_t,
                            &b->wqkv[1]);
    nn_fused_linear_forward(&e->pool, some_rows(b->attention.in.v, rows), NN_REPLACE, in_t,
                            &b->wqkv[2]);
}

static void finish_block(engine *e, const block *b, nn_span rows) {
    nn_thread_pool *pool = &e->pool;
    nn_matrix x = some_rows(e->work.x, rows), h_t = normalise(e, b->ln1, rows);
    nn_fused_attention a = b->attention;
    nn_fused_linear_forward(pool, some_rows(a.in.q, rows), NN_REPLACE, h_t, &b->wqkv[0]);
    a.in.q.rows = nn_end_of(rows);
    a.drop = (nn_fused_dropout){0};
    nn_fused_attention_forward_from(pool, h_t, &a, rows.first);
    nn_fused_linear_forward(pool, x, NN_ADD, h_t, b->wo);

    nn_fused_ffn f = b->ffn;
    f.hidden_t = nn_matrix_at(f.hidden_t.at, f.hidden_t.rows, rows.count);
    nn_fused_ffn_forward(pool, x, NN_ADD, normalise(e, b->ln2, rows), &f);
}

/* Returns the whole groups of NN_LANES rows that cover rows first..end. */
static nn_span groups_of(const engine *e, uint32_t first, uint32_t end) {
    first -= first % NN_LANES;
    return (nn_span){first, nn_min(nn_padded(end), e->config.context) - first};
}

nn_real *text_pass_next(engine *e, const uint8_t *tokens, uint32_t count, uint32_t cached) {
    /* The last group is padded at its end, which no earlier position can see. */
    uint8_t window[ENGINE_MAX_CONTEXT] = {0};
    __builtin_memcpy(window, tokens, count);
    nn_span fresh = groups_of(e, cached, count), last = groups_of(e, count - 1, count);
    const nn_tensor *embedding = tensor_of(e, EMBEDDING, 0);
    nn_matrix x = some_rows(e->work.x, (nn_span){0, nn_end_of(fresh)}), logits = e->work.logits;
    nn_fused_embedding_forward(&e->pool, x, window, embedding, tensor_of(e, POSITION, 0));
    for (uint32_t number = 0, blocks = layer_count(&e->config); number < blocks; number++) {
        add_keys_and_values(e, &e->blocks[number], fresh);
        finish_block(e, &e->blocks[number], number + 1 < blocks ? fresh : last);
    }
    nn_matrix in_t = normalise(e, e->ln3, last);
    nn_fused_linear_forward(&e->pool, some_rows(logits, last), NN_REPLACE, in_t, embedding);
    return nn_row_of(logits, count - 1);
}
