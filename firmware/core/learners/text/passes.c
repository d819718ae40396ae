#include "passes.h"

/* Dropout applies at these sites. The last three recur in each block. */
typedef enum { DROP_EMBEDDING, DROP_WEIGHTS, DROP_PROJECTION, DROP_FFN } dropout_site;

static bool drops(const engine *e, const sequence *s) {
    return s->training && e->config.dropout > 0;
}

static nn_fused_dropout dropout_at(const engine *e, const sequence *s, dropout_site site,
                                   uint32_t number) {
    if (!drops(e, s)) return (nn_fused_dropout){0};
    uint32_t sites = 1 + 3 * layer_count(&e->config);
    return nn_fused_dropout_of(e->config.dropout,
                               nn_draw(s->dropout_key, sites * s->number + 3 * number + site));
}

static void probe_activation(engine *e, const sequence *s, uint32_t number, nn_matrix m) {
    if (s->training && e->probing)
        nn_probe_matrix(&e->pool, &e->activation_probes[number], tensor_count(&e->config) + number,
                        m);
}

static void embed(engine *e, const sequence *s, nn_matrix out) {
    nn_thread_pool *pool = pool_for(e, LAYER_EMBEDDING);
    nn_fused_embedding_forward(pool, out, s->tokens, tensor_of(e, EMBEDDING, 0),
                               tensor_of(e, POSITION, 0));
    if (drops(e, s))
        nn_fused_dropout_forward(pool, out, NN_REPLACE, out, dropout_at(e, s, DROP_EMBEDDING, 0));
}

static void block_forward(engine *e, const sequence *s, uint32_t number) {
    const workspace *m = &e->work;
    block *b = &e->blocks[number];
    /* Without dropout, each branch adds its output straight to the residual stream. */
    nn_matrix out = drops(e, s) ? m->branch : m->x;
    nn_write_mode mode = drops(e, s) ? NN_REPLACE : NN_ADD;
    b->attention.drop = dropout_at(e, s, DROP_WEIGHTS, number);

    nn_fused_layernorm_forward(pool_for(e, LAYER_LAYERNORM), m->h_t, m->x, &b->ln1);
    nn_fused_qkv_forward(pool_for(e, LAYER_QKV), &b->attention.in, m->h_t, b->wqkv);
    nn_fused_attention_forward(pool_for(e, LAYER_ATTENTION), m->h_t, &b->attention);
    nn_fused_linear_forward(pool_for(e, LAYER_PROJECTION), out, mode, m->h_t, b->wo);
    if (drops(e, s))
        nn_fused_dropout_forward(&e->pool, m->x, NN_ADD, out,
                                 dropout_at(e, s, DROP_PROJECTION, number));
    probe_activation(e, s, after_attention(number), m->x);

    nn_fused_layernorm_forward(pool_for(e, LAYER_LAYERNORM), m->h_t, m->x, &b->ln2);
    nn_fused_ffn_forward(pool_for(e, LAYER_FFN), out, mode, m->h_t, &b->ffn);
    if (drops(e, s))
        nn_fused_dropout_forward(&e->pool, m->x, NN_ADD, out, dropout_at(e, s, DROP_FFN, number));
    probe_activation(e, s, after_ffn(number), m->x);
}

static void block_backward(engine *e, const sequence *s, uint32_t number) {
    const workspace *m = &e->work;
    const block *b = &e->blocks[number];
    nn_matrix d_out = drops(e, s) ? m->branch : m->d_x;

    nn_fused_layernorm_recompute(pool_for(e, LAYER_LAYERNORM), m->h, NULL, &b->ln2);
    if (drops(e, s))
        nn_fused_dropout_backward(pool_for(e, LAYER_FFN), d_out, m->d_x,
                                  dropout_at(e, s, DROP_FFN, number));
    nn_fused_ffn_backward(pool_for(e, LAYER_FFN), m->d_h, d_out, m->h, &b->ffn);
    nn_fused_layernorm_backward(pool_for(e, LAYER_LAYERNORM), m->d_x, NN_ADD, m->d_h, &b->ln2);

    nn_fused_attention_recompute(pool_for(e, LAYER_ATTENTION), m->h, &b->attention);
    if (drops(e, s))
        nn_fused_dropout_backward(pool_for(e, LAYER_PROJECTION), d_out, m->d_x,
                                  dropout_at(e, s, DROP_PROJECTION, number));
    nn_fused_linear_backward(pool_for(e, LAYER_PROJECTION), m->d_h, d_out, m->h, b->wo);
    nn_fused_attention_backward(pool_for(e, LAYER_ATTENTION), &m->d_qkv, m->d_scores, m->d_h,
                                &b->attention);

    /* The first block did not keep LN1's input. */
    const nn_matrix *ln1_in = number == 0 ? &b->ln1.normed : NULL;
    if (ln1_in) embed(e, s, *ln1_in);
    nn_fused_layernorm_recompute(pool_for(e, LAYER_LAYERNORM), m->h, ln1_in, &b->ln1);
    nn_fused_qkv_backward(pool_for(e, LAYER_QKV), m->d_h, &m->d_qkv, m->h, b->wqkv);
    nn_fused_layernorm_backward(pool_for(e, LAYER_LAYERNORM), m->d_x, NN_ADD, m->d_h, &b->ln1);
}

void text_pass_forward(engine *e, const sequence *s) {
    const workspace *m = &e->work;
    embed(e, s, m->x);
    probe_activation(e, s, 0, m->x);
    for (uint32_t number = 0; number < layer_count(&e->config); number++)
        block_forward(e, s, number);
    nn_fused_layernorm_forward(pool_for(e, LAYER_LAYERNORM), m->h_t, m->x, &e->ln3);
    nn_fused_linear_forward(pool_for(e, LAYER_HEAD), m->logits, NN_REPLACE, m->h_t,
                            tensor_of(e, EMBEDDING, 0));
    probe_activation(e, s, activation_count(&e->config) - 1, m->logits);
}

nn_real text_pass_loss(engine *e, const sequence *s, uint32_t batch) {
    nn_real scale = 1 / (nn_real)(e->config.context * batch);
    return nn_fused_cross_entropy(pool_for(e, LAYER_HEAD), e->work.logits, e->work.losses,
                                  s->tokens + 1, scale);
}

void text_pass_backward(engine *e, const sequence *s) {
    const workspace *m = &e->work;
    const nn_tensor *embedding = tensor_of(e, EMBEDDING, 0);
    nn_fused_layernorm_recompute(pool_for(e, LAYER_LAYERNORM), m->h, NULL, &e->ln3);
    nn_fused_linear_backward(pool_for(e, LAYER_HEAD), m->d_h, m->logits, m->h, embedding);
    /* No residual connection bypasses LN3, so d_x starts here. */
    nn_fused_layernorm_backward(pool_for(e, LAYER_LAYERNORM), m->d_x, NN_REPLACE, m->d_h, &e->ln3);
    for (uint32_t number = layer_count(&e->config); number-- > 0;) block_backward(e, s, number);

    nn_thread_pool *pool = pool_for(e, LAYER_EMBEDDING);
    if (drops(e, s))
        nn_fused_dropout_backward(pool, m->d_x, m->d_x, dropout_at(e, s, DROP_EMBEDDING, 0));
    nn_fused_embedding_backward(pool, m->d_x, s->tokens, embedding, tensor_of(e, POSITION, 0));
}
