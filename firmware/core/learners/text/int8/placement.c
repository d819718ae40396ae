/* Lays out the int8 model's memory, which depends only on its config. */
#include "model.h"

/* A matrix of up to this size is one tile. A larger one needs partial sums for every token, which
 * take still more memory, so its tiles are small. */
#define WHOLE_MATRIX_BYTES (256u * 256u)
#define SMALL_TILE_BYTES (160u * 160u)

static uint32_t tokens_of(const engine_config *c) { return c->batch * c->context; }
static uint32_t rows_of(const engine_config *c) { return nn_int8_rows(tokens_of(c), c->context); }

static uint32_t packed_bytes(const engine_config *c, uint32_t columns) {
    return rows_of(c) * (nn_in_lanes(columns) + (uint32_t)sizeof(float));
}

/* Makes a matrix in this memory, with its scales after its integers. */
static nn_matrix8 packed_at(const engine_config *c, void *memory, uint32_t columns) {
    int8_t *at = memory;
    uint32_t stride = nn_in_lanes(columns);
    return (nn_matrix8){at, at ? (float *)(at + rows_of(c) * stride) : NULL, stride};
}

static nn_matrix8 take_packed(hil_arena *a, const engine_config *c, uint32_t columns) {
    return packed_at(c, hil_arena_take(a, HIL_IN_EITHER, packed_bytes(c, columns)), columns);
}

uint32_t text_qkv_bytes(const engine_config *c) { return 3 * packed_bytes(c, c->width); }

static nn_int8_qkv qkv_at(const engine_config *c, uint8_t *memory) {
    uint32_t d = c->width, bytes = packed_bytes(c, d);
    if (!memory) return (nn_int8_qkv){0};
    return (nn_int8_qkv){packed_at(c, memory, d), packed_at(c, memory + bytes, d),
                         packed_at(c, memory + 2 * bytes, d)};
}

nn_matrix8 text_hidden_slice(const engine_config *c, const int8_block *b, nn_span units) {
    uint32_t before = units.first / SLICE_UNITS * packed_bytes(c, SLICE_UNITS);
    return packed_at(c, b->hidden + before, units.count);
}

static uint32_t hidden_bytes(const engine_config *c) {
    uint32_t rest = c->ffn % SLICE_UNITS;
    return c->ffn / SLICE_UNITS * packed_bytes(c, SLICE_UNITS) + (rest ? packed_bytes(c, rest) : 0);
}

/* The integers get at least `least_bytes`, so that something else can reuse their memory. */
static nn_matrix16 take_rows(hil_arena *a, uint32_t count, uint32_t columns, uint32_t least_bytes) {
    nn_matrix16 m = {.stride = nn_in_lanes(columns)};
    m.scales = hil_arena_take(a, HIL_IN_EITHER, count * sizeof *m.scales);
    m.at = hil_arena_take(a, HIL_IN_EITHER, nn_max(count * m.stride * 2, least_bytes));
    return m;
}

/* Returns the most columns of any matrix of a block, where the FFN's count as slices. */
static uint32_t widest(const engine_config *c) {
    return nn_in_lanes(nn_max(c->width, nn_min(c->ffn, SLICE_UNITS)));
}

static uint32_t longest_row(const engine_config *c) {
    return nn_max(widest(c), nn_in_lanes(c->vocab));
}

static uint32_t largest_matrix_bytes(const engine_config *c) {
    return longest_row(c) * nn_in_lanes(c->width);
}

static nn_int8_extent extent_of(const engine_config *c, const hil_arena *a) {
    bool adam = text_int8_recipe_of(c)->roles[W1].optimizer == NN_OPTIMIZER_ADAM;
    uint32_t bytes = largest_matrix_bytes(c);
    bool whole = bytes <= nn_min(WHOLE_MATRIX_BYTES, a->internal_limit_bytes / 3);
    return (nn_int8_extent){tokens_of(c), nn_max(longest_row(c), c->context),
                            whole ? bytes : nn_min(bytes, SMALL_TILE_BYTES),
                            widest(c) * (adam ? 6 : 2)};
}

/* Returns whether buffers of this many bytes in all would still get internal RAM. */
static bool fits(const hil_arena *a, uint64_t bytes) {
    return a->bytes[HIL_INTERNAL] + bytes + 8 * HIL_ARENA_GUARD_BYTES <= a->internal_limit_bytes;
}

/* Both workers read these buffers in full, so without internal RAM they would cost a core. */
static void take_shared(struct int8_model *m, nn_int8_shared_scratch *shared, hil_arena *a,
                        const engine_config *c) {
    uint32_t n = tokens_of(c), d = c->width, columns = nn_max(d, c->vocab);
    uint32_t attention = NN_WORKERS * nn_int8_attention_scratch_bytes(c->context, d, head_count(c));
    uint32_t spare_bytes = nn_max(nn_in_lanes(n) * widest(c), attention);
    uint32_t d_h_bytes = nn_max(n * nn_in_lanes(columns) * 2, spare_bytes);
    m->h = take_packed(a, c, d);
    bool own_spare = !fits(a, n * sizeof(nn_row_scale) + d_h_bytes) && fits(a, spare_bytes);
    if (own_spare) m->spare = hil_arena_take(a, HIL_IN_INTERNAL, spare_bytes);
    m->d_h = m->all_logits = take_rows(a, n, columns, d_h_bytes);
    m->d_h.stride = nn_in_lanes(d);
    m->all_logits.stride = nn_in_lanes(c->vocab);
    if (!own_spare) {
        m->spare = (int8_t *)m->d_h.at;
        spare_bytes = d_h_bytes;
    }
    if ((own_spare || !a->spills) && spare_bytes >= extent_of(c, a).tile_bytes)
        m->second_tile = m->spare;

    uint64_t gradients = (uint64_t)layer_count(c) * nn_max(hidden_bytes(c), 4 * packed_bytes(c, d));
    uint32_t before_them = n * (2 * nn_in_lanes(d) + 8) + packed_bytes(c, c->vocab);
    uint32_t copy_bytes = packed_bytes(c, widest(c));
    if (!fits(a, before_them + gradients) && fits(a, copy_bytes))
        shared->gradient_copy =
            (nn_buffer){hil_arena_take(a, HIL_IN_INTERNAL, copy_bytes), copy_bytes};
}

static void take_workspace(struct int8_model *m, nn_int8_shared_scratch *shared, hil_arena *a,
                           const engine_config *c) {
    uint32_t n = tokens_of(c), layers = layer_count(c);
    m->x = take_rows(a, n, c->width, 0);
    m->d_logits = take_packed(a, c, c->vocab);
    for (uint32_t number = layers; number-- > 0;) {
        uint32_t gradients_bytes = number == layers - 1 ? 4 * packed_bytes(c, c->width) : 0;
        uint8_t *hidden =
            hil_arena_take(a, HIL_IN_EITHER, nn_max(hidden_bytes(c), gradients_bytes));
        if (m->blocks) m->blocks[number].hidden = hidden;
    }
    if (largest_matrix_bytes(c) > extent_of(c, a).tile_bytes)
        shared->tile_sums = hil_arena_take(a, HIL_IN_EITHER, n * longest_row(c) * sizeof(int32_t));
    m->losses = hil_arena_take(a, HIL_IN_EITHER, n * sizeof(float));
    m->logits = hil_arena_take(a, HIL_IN_EITHER, c->vocab * sizeof(nn_real));
    m->ln3.rstd = hil_arena_take(a, HIL_IN_EITHER, n * sizeof(float));
    m->ln3.normed.scales = hil_arena_take(a, HIL_IN_EITHER, n * sizeof(float));
}

static void take_block(int8_block *b, hil_arena *a, const engine_config *c) {
    uint32_t d = c->width, t = c->context, rstd_bytes = tokens_of(c) * sizeof(float);
    b->attention = (nn_int8_attention){.width = d, .heads = head_count(c)};
    b->ln1.rstd = hil_arena_take(a, HIL_IN_EITHER, rstd_bytes);
    b->ln2.rstd = hil_arena_take(a, HIL_IN_EITHER, rstd_bytes);
    b->attention.weights = hil_arena_take(
        a, HIL_IN_EITHER, c->batch * nn_int8_attention_weights(t, head_count(c)) * sizeof(float));
    b->attention.in = qkv_at(c, hil_arena_take(a, HIL_IN_EITHER, text_qkv_bytes(c)));
    b->mix = take_packed(a, c, d);
    b->ln1.normed = take_packed(a, c, d);
    b->ln2.normed = take_packed(a, c, d);
}

/* Returns n such that the tensor's weights range from -2^n to 2^n. */
static int32_t range_of(tensor_spec spec) {
    if (is_block_matrix(spec.role)) return 3 - (int32_t)nn_bit_length(spec.columns) / 2;
    return spec.rows == 1 ? 3 : 0;
}

static void take_tensors(struct int8_model *m, hil_arena *a, const engine_config *c) {
    for (uint32_t i = 0; i < tensor_count(c); i++) {
        tensor_spec spec = text_tensor_spec_of(c, i);
        nn_int8_optimizer optimizer = text_int8_recipe_of(c)->roles[spec.role].optimizer;
        uint32_t slice_columns = spec.role == W2 ? nn_min(c->ffn, SLICE_UNITS) : spec.columns;
        nn_int8_tensor t = nn_int8_tensor_place(a, spec.rows, spec.columns, slice_columns,
                                                nn_two_to(range_of(spec) - 15), optimizer);
        t.probe_id = i;
        if (m->tensors) m->tensors[i] = t;
    }
    m->tied_gradient = take_rows(a, c->vocab, c->width, 0);
}

static void hand_out(const engine *e, nn_int8_layernorm *norm, tensor_role gain, uint32_t block) {
    norm->gain = int8_tensor_of(e, gain, block);
    norm->bias = int8_tensor_of(e, gain + 1, block);
    norm->ones = &e->int8->ones;
}

/* The backward pass reuses memory that the forward pass no longer needs. */
static void share_memory(engine *e) {
    const engine_config *c = &e->config;
    struct int8_model *m = e->int8;
    m->ln3.normed.at = (int8_t *)m->x.at; /* Each row overwrites the one that it was made from. */
    m->ln3.normed.stride = 2 * nn_in_lanes(c->width);

    /* The last block's FFN finishes its backward pass before any attention starts one. */
    uint8_t *hidden = m->blocks[layer_count(c) - 1].hidden;
    m->d_qkv = qkv_at(c, hidden);
    m->d_mix = packed_at(c, hidden + text_qkv_bytes(c), c->width);

    for (uint32_t number = 0; number < layer_count(c); number++) {
        m->blocks[number].attention.scratch = (uint8_t *)m->spare;
        hand_out(e, &m->blocks[number].ln1, LN1_GAIN, number);
        hand_out(e, &m->blocks[number].ln2, LN2_GAIN, number);
    }
    hand_out(e, &m->ln3, LN3_GAIN, 0);
    for (uint32_t i = 0; i < c->width; i++) m->ones.at[i] = 1 << 14;
}

/* The activations that are read most often are taken first, because the last ones spill to
 * PSRAM. */
void text_int8_place_model(engine *e, hil_arena *a) {
    const engine_config *c = &e->config;
    uint32_t layers = layer_count(c), length = nn_in_lanes(c->width);
    struct int8_model draft = {0};
    e->int8 = hil_arena_take(a, HIL_IN_INTERNAL, sizeof draft);
    struct int8_model *m = e->int8 ? e->int8 : &draft;
    m->tensors = hil_arena_take(a, HIL_IN_INTERNAL, tensor_count(c) * sizeof(nn_int8_tensor));
    m->blocks = hil_arena_take(a, HIL_IN_INTERNAL, layers * sizeof(int8_block));
    m->windows = hil_arena_take(a, HIL_IN_INTERNAL, c->batch * sizeof *m->windows);
    m->tokens = hil_arena_take(a, HIL_IN_INTERNAL, c->batch * (c->context + 1));
    m->ones = (nn_row16){hil_arena_take(a, HIL_IN_INTERNAL, 2 * length), length, 0x1p-14f, 1 << 14};
    nn_int8_pool_place(&e->pool, a, extent_of(c, a));

    nn_int8_shared_scratch unused, *shared = e->int8 ? nn_int8_shared(&e->pool) : &unused;
    take_shared(m, shared, a, c);
    take_workspace(m, shared, a, c);
    for (uint32_t number = layers; number-- > 0;)
        take_block(m->blocks ? &m->blocks[number] : &(int8_block){0}, a, c);
    take_tensors(m, a, c);
    if (e->int8) share_memory(e);
}
