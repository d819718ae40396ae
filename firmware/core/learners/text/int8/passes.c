/* Runs the int8 transformer's layers in order, on a whole batch. */
#include "model.h"

/* These are the dropout sites, numbered as in the float model. The last three recur in each
 * block. */
enum { DROP_EMBEDDING, DROP_WEIGHTS, DROP_PROJECTION, DROP_FFN };

/* Inlined, the branches' stack frames would add up. */
#define BRANCH __attribute__((noinline)) static void

typedef struct {
    engine *e;
    const nn_int8_batch *batch;
    const uint32_t *key; /* the dropout key, or NULL in inference */
} pass;

static nn_batch_dropout dropout_at(const pass *p, uint32_t site, uint32_t block) {
    const engine_config *c = &p->e->config;
    if (!p->key) return (nn_batch_dropout){0};
    return (nn_batch_dropout){c->dropout, *p->key, 3 * block + site, 1 + 3 * layer_count(c)};
}

static void probe_activation(const pass *p, uint32_t number, nn_matrix16 rows, uint32_t columns) {
    engine *e = p->e;
    if (!p->key || !e->probing) return;
    for (uint32_t t = 0; t < p->batch->tokens; t++) {
        nn_row16 row = nn_row16_of(rows, t);
        nn_probe_row(e->pool.workers, &e->activation_probes[number],
                     tensor_count(&e->config) + number, &row, columns,
                     t % p->batch->context * columns);
        nn_platform_pause(&e->pool.platform);
    }
}

static nn_int8_embedding embedding_of(const pass *p) {
    return (nn_int8_embedding){int8_tensor_of(p->e, EMBEDDING, 0),
                               int8_tensor_of(p->e, POSITION, 0), p->e->int8->tied_gradient,
                               dropout_at(p, DROP_EMBEDDING, 0)};
}

static bool learns(const pass *p, tensor_role role, uint32_t block) {
    return p->key && !int8_tensor_of(p->e, role, block)->update.frozen;
}

/* While a matmul leaves the bus idle, these warm the cache for the loop after it. */
static nn_transfer warm_weights(const nn_int8_tensor *t) {
    return nn_warming(t->high, t->rows * t->stride);
}

static nn_transfer warm_rows(const pass *p, nn_matrix8 m) {
    return nn_warming(m.at, p->batch->tokens * m.stride);
}

static nn_destination packed(nn_matrix8 m) { return (nn_destination){NN_INTO_PACKED, .packed = m}; }

/* The first of several matmuls replaces the rows, and the others add to them. */
static nn_destination summed(nn_matrix16 rows, bool first) {
    return (nn_destination){first ? NN_INTO_ROWS : NN_ONTO_ROWS, .rows = rows};
}

/* A slice is some of the FFN's hidden units, with the parts of its tensors that belong to them. */
typedef struct {
    nn_span units;
    nn_matrix8 hidden;
    nn_int8_tensor w1, b1, w2;
    const nn_int8_tensor *b2; /* Only the first slice has this bias. */
} ffn_slice;

static nn_span slice_after(const engine *e, nn_span units) {
    return (nn_span){nn_end_of(units), nn_min(e->config.ffn - nn_end_of(units), SLICE_UNITS)};
}

static nn_int8_tensor w1_slice(const engine *e, uint32_t block, nn_span units) {
    return nn_int8_tensor_view(int8_tensor_of(e, W1, block), units, (nn_span){0, e->config.width});
}

/* Advances to the next slice, starting from {0}. Returns false past the last one. */
static bool next_slice(const engine *e, uint32_t block, ffn_slice *s) {
    nn_span units = slice_after(e, s->units), width = {0, e->config.width};
    if (units.count == 0) return false;
    *s = (ffn_slice){
        .units = units,
        .hidden = text_hidden_slice(&e->config, &e->int8->blocks[block], units),
        .w1 = w1_slice(e, block, units),
        .b1 = nn_int8_tensor_view(int8_tensor_of(e, B1, block), (nn_span){0, 1}, units),
        .w2 = nn_int8_tensor_view(int8_tensor_of(e, W2, block), width, units),
        .b2 = units.first == 0 ? int8_tensor_of(e, B2, block) : NULL,
    };
    return true;
}

/* Normalises the residual stream into h, and meanwhile loads the weights that come next. */
static void normalise(const pass *p, const nn_int8_layernorm *norm, const nn_int8_tensor *next) {
    const struct int8_model *m = p->e->int8;
    nn_thread_pool *pool = pool_for(p->e, LAYER_LAYERNORM);
    nn_int8_layernorm_forward(pool, p->batch, m->h, m->x, norm,
                              nn_int8_prefetch(pool, m->second_tile, next));
}

/* If q, k and v are kept in PSRAM, they are made in the memory of their gradients, which is still
 * free, and stored during the projection. Attention then never waits for them. */
BRANCH attention_branch(const pass *p, uint32_t number) {
    engine *e = p->e;
    const struct int8_model *m = e->int8;
    int8_block *b = &m->blocks[number];
    b->attention.drop = dropout_at(p, DROP_WEIGHTS, number);
    nn_int8_attention attention = b->attention;
    nn_int8_linear projection = {.weights = int8_tensor_of(e, WO, number)};
    if (nn_in_psram(&e->pool, attention.in.q.at) && !nn_in_psram(&e->pool, m->d_qkv.q.at)) {
        attention.in = m->d_qkv;
        uint32_t bytes = p->key ? text_qkv_bytes(&e->config) : 0;
        projection.meanwhile = nn_block_transfer(b->attention.in.q.at, attention.in.q.at, bytes);
    }
    const nn_matrix8 *qkv[] = {&attention.in.q, &attention.in.k, &attention.in.v};
    nn_destination residual = {NN_ONTO_ROWS, .rows = m->x,
                               .drop = dropout_at(p, DROP_PROJECTION, number)};

    normalise(p, &b->ln1, int8_tensor_of(e, WQ, number));
    for (unsigned i = 0; i < 3; i++) {
        const nn_int8_tensor *weights = int8_tensor_of(e, WQ + i, number);
        nn_int8_linear layer = {weights, .second_tile = m->second_tile,
                                .next = i < 2 ? weights + 1 : NULL,
                                .meanwhile = warm_weights(weights + 1)};
        nn_int8_linear_forward(pool_for(e, LAYER_QKV), p->batch, packed(*qkv[i]), m->h, &layer);
    }
    /* Attention's output must be kept only for Wo's gradient. Otherwise it goes in h, which is
     * likelier to be in internal RAM. */
    nn_matrix8 mix = learns(p, WO, number) ? b->mix : m->h;
    nn_int8_attention_forward(pool_for(e, LAYER_ATTENTION), p->batch, mix, &attention);
    nn_int8_linear_forward(pool_for(e, LAYER_PROJECTION), p->batch, residual, mix, &projection);
    probe_activation(p, after_attention(number), m->x, e->config.width);
}

BRANCH ffn_branch(const pass *p, uint32_t number) {
    engine *e = p->e;
    const struct int8_model *m = e->int8;
    nn_destination residual = {NN_ONTO_ROWS, .rows = m->x, .drop = dropout_at(p, DROP_FFN, number)};

    ffn_slice s = {.w1 = w1_slice(e, number, slice_after(e, (nn_span){0}))};
    normalise(p, &m->blocks[number].ln2, &s.w1);
    nn_thread_pool *pool = pool_for(e, LAYER_FFN);
    while (next_slice(e, number, &s)) {
        nn_destination hidden = {NN_INTO_RELU, .packed = s.hidden};
        nn_int8_linear layer = {&s.w1, &s.b1, .second_tile = m->second_tile, .next = &s.w2};
        nn_int8_linear_forward(pool, p->batch, hidden, m->h, &layer);
        nn_span after = slice_after(e, s.units);
        s.w1 = w1_slice(e, number, after); /* W2's pass loads the next slice's tile. */
        layer = (nn_int8_linear){&s.w2, s.b2, .second_tile = m->second_tile,
                                 .next = after.count ? &s.w1 : NULL};
        nn_int8_linear_forward(pool, p->batch, residual, s.hidden, &layer);
    }
    probe_activation(p, after_ffn(number), m->x, e->config.width);
}

void text_int8_forward(engine *e, const nn_int8_batch *batch, const uint32_t *key) {
    const pass p = {e, batch, key};
    const struct int8_model *m = e->int8;
    nn_int8_embedding embedding = embedding_of(&p);
    nn_int8_embedding_forward(pool_for(e, LAYER_EMBEDDING), batch, m->x, &embedding);
    probe_activation(&p, 0, m->x, e->config.width);
    for (uint32_t number = 0; number < layer_count(&e->config); number++) {
        attention_branch(&p, number);
        ffn_branch(&p, number);
    }
    normalise(&p, &m->ln3, NULL); /* The logits will overwrite the second tile. */
    nn_int8_linear_forward(pool_for(e, LAYER_HEAD), batch, summed(m->all_logits, true), m->h,
                           &(nn_int8_linear){.weights = embedding.table});
    probe_activation(&p, activation_count(&e->config) - 1, m->all_logits, e->config.vocab);
}

float text_int8_loss(engine *e, const nn_int8_batch *batch) {
    const struct int8_model *m = e->int8;
    nn_int8_cross_entropy(pool_for(e, LAYER_HEAD), batch, m->losses, m->d_logits, m->all_logits,
                          e->config.vocab);
    float sum = 0;
    for (uint32_t t = 0; t < batch->tokens; t++) sum += m->losses[t];
    return sum / (float)batch->context;
}

/* Recomputes a LayerNorm's output, transposed, in h's memory. */
static nn_transposed8 recomputed(const pass *p, const nn_int8_layernorm *norm) {
    const nn_matrix8 *h = &p->e->int8->h;
    nn_transposed8 out = {h->at, h->scales, nn_in_lanes(p->batch->tokens)};
    nn_int8_layernorm_recompute(pool_for(p->e, LAYER_LAYERNORM), p->batch, out, norm);
    return out;
}

/* The LayerNorm's rows are read after the last slice of either matrix. */
static nn_transfer warm_after(const pass *p, const ffn_slice *s, const nn_int8_layernorm *norm) {
    return nn_end_of(s->units) == p->e->config.ffn ? warm_rows(p, norm->normed) : (nn_transfer){0};
}

BRANCH ffn_branch_backward(const pass *p, uint32_t number) {
    engine *e = p->e;
    const struct int8_model *m = e->int8;
    const nn_int8_layernorm *norm = &m->blocks[number].ln2;

    nn_thread_pool *pool = pool_for(e, LAYER_FFN);
    nn_int8_pack_rows(pool, p->batch, m->h, m->x, e->config.width, dropout_at(p, DROP_FFN, number));
    ffn_slice s;
    for (s.units = (nn_span){0}; next_slice(e, number, &s);) {
        nn_int8_linear layer = {&s.w2, s.b2, .meanwhile = warm_after(p, &s, norm)};
        nn_int8_linear_backward(pool, p->batch, (nn_destination){NN_INTO_GATED, .packed = s.hidden},
                                m->h, nn_int8_transpose(pool, p->batch, m->spare, s.hidden),
                                &layer);
    }
    nn_transposed8 in = recomputed(p, norm);
    for (s.units = (nn_span){0}; next_slice(e, number, &s);) {
        nn_int8_linear layer = {&s.w1, &s.b1, .meanwhile = warm_after(p, &s, norm)};
        nn_int8_linear_backward(pool_for(e, LAYER_FFN), p->batch,
                                summed(m->d_h, s.units.first == 0), s.hidden, in, &layer);
    }
    nn_int8_layernorm_backward(pool_for(e, LAYER_LAYERNORM), p->batch, m->x, NN_ADD, m->d_h, norm);
}

BRANCH attention_branch_backward(const pass *p, uint32_t number) {
    engine *e = p->e;
    const struct int8_model *m = e->int8;
    const int8_block *b = &m->blocks[number];
    const nn_matrix8 *d_qkv[] = {&m->d_qkv.q, &m->d_qkv.k, &m->d_qkv.v};

    nn_thread_pool *pool = pool_for(e, LAYER_PROJECTION);
    nn_int8_pack_rows(pool, p->batch, m->h, m->x, e->config.width,
                      dropout_at(p, DROP_PROJECTION, number));
    nn_int8_linear layer = {.weights = int8_tensor_of(e, WO, number)};
    nn_transposed8 in = {0};
    if (learns(p, WO, number)) in = nn_int8_transpose(pool, p->batch, m->spare, b->mix);
    nn_int8_linear_backward(pool, p->batch, packed(m->d_mix), m->h, in, &layer);
    nn_int8_attention_backward(pool_for(e, LAYER_ATTENTION), p->batch, &m->d_qkv, m->d_mix,
                               &b->attention);
    if (learns(p, WQ, number) || learns(p, WK, number) || learns(p, WV, number))
        in = recomputed(p, &b->ln1);
    for (unsigned i = 0; i < 3; i++) {
        layer.weights = int8_tensor_of(e, WQ + i, number);
        layer.meanwhile = i < 2 ? warm_weights(layer.weights + 1) : warm_rows(p, b->ln1.normed);
        nn_int8_linear_backward(pool_for(e, LAYER_QKV), p->batch, summed(m->d_h, i == 0), *d_qkv[i],
                                in, &layer);
    }
    nn_int8_layernorm_backward(pool_for(e, LAYER_LAYERNORM), p->batch, m->x, NN_ADD, m->d_h,
                               &b->ln1);
}

void text_int8_backward(engine *e, const nn_int8_batch *batch, const uint32_t *key) {
    const pass p = {e, batch, key};
    const struct int8_model *m = e->int8;
    nn_int8_embedding embedding = embedding_of(&p);
    nn_transposed8 in = recomputed(&p, &m->ln3);
    nn_int8_linear_backward(pool_for(e, LAYER_HEAD), batch, summed(m->d_h, true), m->d_logits, in,
                            &(nn_int8_linear){embedding.table, .tied_gradient = m->tied_gradient});
    /* No residual connection bypasses LN3, so the residual stream's gradient starts here. */
    nn_int8_layernorm_backward(pool_for(e, LAYER_LAYERNORM), batch, m->x, NN_REPLACE, m->d_h,
                               &m->ln3);
    for (uint32_t number = layer_count(&e->config); number-- > 0;) {
        ffn_branch_backward(&p, number);
        attention_branch_backward(&p, number);
    }
    nn_int8_embedding_backward(pool_for(e, LAYER_EMBEDDING), batch, m->x, &embedding);
}
