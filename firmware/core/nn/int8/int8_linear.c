/* Computes out = in weights^T + bias. The weights' top bytes are copied to internal RAM, a tile at
 * a time. The sums are exact, so the tiling changes no result. */
#include "layers.h"

enum { RESULT, BIAS }; /* the uses of a worker's spare rows */
enum { FOR_WEIGHTS, FOR_BIAS };

/* In the backward pass, `in` is the output's gradient, and the tile holds the weights
 * transposed. */
typedef struct {
    const nn_int8_batch *batch;
    nn_destination out;
    nn_matrix8 in;
    const nn_int8_linear *layer;
    const nn_transposed8 *forward_in; /* NULL in the forward pass */
    uint32_t columns, length;         /* the size of a row of `out`, without and with padding */
    nn_span span;                     /* the columns of `out` that this tile gives */
    int8_t *tile;
    const nn_row16 *bias; /* NULL in the backward pass */
} operands;

static bool is_last_tile(const operands *o) { return nn_end_of(o->span) == o->length; }

/* Returns the columns of the result that the tile gives, if it starts at `first`. */
static nn_span tile_span(const nn_thread_pool *pool, uint32_t first, uint32_t length,
                         uint32_t depth) {
    uint32_t most = nn_int8_shared(pool)->tile.bytes / depth / NN_STRIP * NN_STRIP;
    return (nn_span){first, nn_min(length - first, most)};
}

/* ---- Multiplying every token by a tile ---- */

enum { IN = 0, PACKED = 2, ROWS = 4, TILE_SUMS = 6 };

static void deliver(nn_worker *w, const operands *o, const nn_view *views, uint32_t t,
                    nn_row16 *row) {
    const nn_int8_kernel_set *k = w->int8->kernels;
    const nn_destination *out = &o->out;
    if (out->kind == NN_INTO_GATED) {
        int8_t *ungated = w->int8->strip;
        *nn_packed_scale(&views[PACKED], t) = nn_row_pack(k, ungated, row, -127);
        k->gate(nn_item(&views[PACKED], t), ungated, row->length);
    } else if (out->kind == NN_ONTO_ROWS) {
        nn_row16 sum = nn_row_in(&views[ROWS], t, o->length);
        if (out->drop.rate > 0) nn_drop_row(w, row, o->batch, &out->drop, t, o->columns);
        nn_row_add(k, &sum, &sum, row, 1);
        nn_keep_row(&views[ROWS], t, &sum);
    } else if (out->kind == NN_INTO_ROWS) {
        nn_keep_row(&views[ROWS], t, row);
    } else {
        nn_pack_into(w, &views[PACKED], t, row, out->kind == NN_INTO_RELU ? 0 : -127);
    }
}

static void multiply_token(const struct nn_int8_scratch *s, const operands *o, const nn_view *views,
                           uint32_t t, int32_t *sums) {
    s->kernels->matvec(sums, o->tile, o->in.stride, o->span.count, nn_item(&views[IN], t),
                       o->in.stride);
}

static void start_rows(nn_worker *w, const void *given, nn_span tokens, const nn_view *views) {
    for (uint32_t t = tokens.first; t < nn_end_of(tokens); t++)
        multiply_token(w->int8, given, views, t, nn_item(&views[TILE_SUMS], t));
}

static void finish_rows(nn_worker *w, const void *given, nn_span tokens, const nn_view *views) {
    const operands *o = given;
    struct nn_int8_scratch *s = w->int8;
    nn_view all_sums = o->span.first > 0 ? views[TILE_SUMS] : (nn_view){(uintptr_t)s->sums, 0};
    float weight_scale = 256 * o->layer->weights->scale;
    nn_row16 row = s->rows[RESULT];
    for (uint32_t t = tokens.first, end = nn_end_of(tokens); t < end; t++) {
        int32_t *sums = nn_item(&all_sums, t);
        multiply_token(s, o, views, t, sums + o->span.first);
        if (o->out.kind == NN_INTO_ROWS) row.at = nn_item(&views[ROWS], t);
        nn_row_from_sums(s->kernels, &row, sums, o->length,
                         *nn_packed_scale(&views[IN], t) * weight_scale);
        if (o->bias) nn_row_add(s->kernels, &row, &row, o->bias, 1);
        deliver(w, o, views, t, &row);
    }
}

/* Each tile but the last only writes its part of the sums. The last one finishes the rows. */
static void multiply(nn_thread_pool *pool, const operands *o, nn_transfer prefetch) {
    const nn_int8_shared_scratch *shared = nn_int8_shared(pool);
    bool last = is_last_tile(o), adds = o->out.kind == NN_ONTO_ROWS;
    nn_access access = adds || o->out.kind == NN_INTO_GATED ? NN_READ_WRITE : NN_WRITE;
    nn_destination out = last ? o->out : (nn_destination){0};
    uint32_t passes = 3 + adds + (o->bias != NULL) + (out.drop.rate > 0 ? 7 : 0);
    nn_loop loop = {
        .work = last ? finish_rows : start_rows,
        .operands = o,
        .items = o->batch->tokens,
        .item_cycles = nn_matvec_cycles(o->span.count, o->in.stride) +
                       (last ? nn_row_cycles(passes, o->length) : 0),
        .staging = shared->staging,
        .prefetch = last && !prefetch.to ? o->layer->meanwhile : prefetch,
        .arrays = {NN_ROWS_OF(o->in, NN_READ), NN_ROWS_OF(out.packed, access),
                   NN_ROWS_OF(out.rows, access)},
    };
    if (o->span.count < o->length)
        loop.arrays[TILE_SUMS] = last ? (nn_array)NN_ARRAY(shared->tile_sums, o->length, NN_READ)
                                      : (nn_array){shared->tile_sums + o->span.first, 4 * o->length,
                                                   4 * o->span.count, NN_WRITE};
    nn_loop_run(pool, &loop);
}

/* ---- The forward pass ---- */

static nn_transfer tile_transfer(const nn_thread_pool *pool, int8_t *tile,
                                 const nn_int8_tensor *weights, uint32_t first_row) {
    uint32_t depth = nn_in_lanes(weights->columns);
    nn_span rows = tile_span(pool, first_row, nn_in_lanes(weights->rows), depth);
    return (nn_transfer){tile,       weights->high + first_row * weights->stride,
                         depth,      weights->stride,
                         rows.count, depth};
}

nn_transfer nn_int8_prefetch(nn_thread_pool *pool, int8_t *second_tile,
                             const nn_int8_tensor *weights) {
    if (!weights || !second_tile) return (nn_transfer){0};
    nn_int8_shared(pool)->prefetched = second_tile;
    return tile_transfer(pool, second_tile, weights, 0);
}

static void load_tile(nn_thread_pool *pool, operands *o) {
    nn_int8_shared_scratch *shared = nn_int8_shared(pool);
    o->tile = shared->prefetched ? shared->prefetched : shared->tile.at;
    nn_transfer transfer = tile_transfer(pool, o->tile, o->layer->weights, o->span.first);
    if (!shared->prefetched) nn_pool_copy(pool, &transfer);
    if (!o->layer->bias || !is_last_tile(o)) return;
    nn_row16 *bias = &pool->workers[0].int8->rows[BIAS];
    nn_load_vector(pool->workers, bias, o->layer->bias);
    o->bias = bias;
}

/* The next tile goes to whichever of the two buffers this one is not in. */
static nn_transfer next_tile_transfer(const nn_thread_pool *pool, const operands *o) {
    const nn_int8_tensor *weights = is_last_tile(o) ? o->layer->next : o->layer->weights;
    int8_t *first = nn_int8_shared(pool)->tile.at, *second = o->layer->second_tile;
    if (!weights || !second) return (nn_transfer){0};
    return tile_transfer(pool, o->tile == first ? second : first, weights,
                         is_last_tile(o) ? 0 : nn_end_of(o->span));
}

void nn_int8_linear_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_destination out,
                            nn_matrix8 in, const nn_int8_linear *layer) {
    uint32_t columns = layer->weights->rows;
    operands o = {batch, out, in, layer, .columns = columns, .length = nn_in_lanes(columns)};
    while ((o.span = tile_span(pool, nn_end_of(o.span), o.length, in.stride)).count > 0) {
        load_tile(pool, &o);
        nn_transfer prefetch = next_tile_transfer(pool, &o);
        nn_int8_shared(pool)->prefetched = prefetch.to;
        multiply(pool, &o, prefetch);
    }
}

/* ---- The gradients of the weights and the bias ---- */

static void round_factors(struct nn_int8_scratch *s, unsigned which, const float *scales,
                          uint32_t n) {
    float most = nn_float_of(nn_max(s->kernels->peak_of_floats(scales, n), nn_bits_of(0x1p-100f)));
    s->kernels->round_rows(s->shared->token_factors[which], scales, 0, 1, 127 / most, n);
    s->shared->token_scales[which] = most * (1.0f / 127);
}

/* A sum over tokens needs one scale, so each token's own scale becomes a factor from 0 to 127. */
static void find_factors(struct nn_int8_scratch *s, const operands *o) {
    uint32_t tokens = o->batch->tokens, n = nn_in_lanes(tokens);
    float *scales = (float *)s->strip, *input_scales = scales + n;
    __builtin_memcpy(scales, o->in.scales, tokens * sizeof(float));
    __builtin_memcpy(input_scales, o->forward_in->scales, tokens * sizeof(float));
    for (uint32_t t = tokens; t < n; t++) scales[t] = input_scales[t] = 0;
    if (o->layer->bias) round_factors(s, FOR_BIAS, scales, n);
    s->kernels->scale_columns(scales, 0, 1, input_scales, n);
    round_factors(s, FOR_WEIGHTS, scales, n);
}

/* Puts NN_STRIP columns of the output's gradient in the worker's strip, transposed and scaled. */
static void load_strip(nn_worker *w, const operands *o, uint32_t row) {
    struct nn_int8_scratch *s = w->int8;
    uint32_t tokens = o->forward_in->stride, first = row / NN_STRIP * NN_STRIP;
    s->kernels->transpose(s->strip, tokens, o->in.at + first, o->in.stride, tokens, NN_STRIP);
    if (o->layer->bias && row == first)
        s->kernels->matvec(s->shared->bias_sums + first, s->strip, tokens, NN_STRIP,
                           s->shared->token_factors[FOR_BIAS], tokens);
    s->kernels->scale_rows(s->strip, tokens, NN_STRIP, s->shared->token_factors[FOR_WEIGHTS],
                           tokens);
    s->strip_start = first;
}

enum { WEIGHTS = 0, TIED_GRADIENT = 3 };

/* If there is a tile, the rows are also transposed into it before they change. */
static void learn_rows(nn_worker *w, const void *given, nn_span rows, const nn_view *views) {
    const operands *o = given;
    struct nn_int8_scratch *s = w->int8;
    const nn_transposed8 *in = o->forward_in;
    uint32_t tokens = in->stride;
    float scale = 128 * s->shared->token_scales[FOR_WEIGHTS];
    nn_row16 gradient = s->rows[RESULT];
    for (uint32_t row = rows.first; row < nn_end_of(rows); row++) {
        if (row / NN_STRIP * NN_STRIP != s->strip_start) load_strip(w, o, row);
        if (o->tile && row % NN_HALF_STRIP == 0)
            s->kernels->transpose(o->tile + row, o->in.stride, nn_item(&views[WEIGHTS], row),
                                  views[WEIGHTS].stride, NN_HALF_STRIP, o->length);
        s->kernels->matvec(s->sums, in->at, tokens, o->length, s->strip + row % NN_STRIP * tokens,
                           tokens);
        if (o->layer->tied_gradient.at) gradient.at = nn_item(&views[TIED_GRADIENT], row);
        float squares = nn_row_from_sums(s->kernels, &gradient, s->sums, o->length, scale);
        if (o->layer->tied_gradient.at)
            nn_keep_row(&views[TIED_GRADIENT], row, &gradient);
        else
            nn_learn_row(w, o->layer->weights, &views[WEIGHTS], row, &gradient, squares);
    }
}

/* Each strip of the bias has a quantization scale of its own. */
static void learn_bias(nn_thread_pool *pool, const operands *o) {
    struct nn_int8_scratch *s = pool->workers[0].int8;
    for (uint32_t first = 0, n = o->layer->bias->columns; first < n; first += NN_STRIP) {
        nn_row_from_sums(s->kernels, &s->rows[RESULT], s->shared->bias_sums + first, NN_STRIP,
                         s->shared->token_scales[FOR_BIAS]);
        nn_int8_tensor part = nn_int8_tensor_view(o->layer->bias, (nn_span){0, 1},
                                                  (nn_span){first, nn_min(NN_STRIP, n - first)});
        nn_learn_vector(pool->workers, &part, &s->rows[RESULT]);
    }
}

static void learn(nn_thread_pool *pool, const operands *o) {
    const nn_int8_tensor *weights = o->layer->weights;
    const nn_transposed8 *in = o->forward_in;
    bool tied = o->layer->tied_gradient.at != NULL;
    for (unsigned id = 0; id < NN_WORKERS; id++) pool->workers[id].int8->strip_start = UINT32_MAX;
    nn_loop loop = {
        .work = learn_rows,
        .operands = o,
        .items = weights->rows,
        .item_cycles = nn_matvec_cycles(o->length, in->stride) + nn_row_cycles(2, o->length) +
                       in->stride + (tied ? 0 : nn_learn_cycles(weights)),
        .multiple = o->tile ? NN_HALF_STRIP : 1,
        .staging = nn_int8_shared(pool)->staging,
        .arrays = {NN_WEIGHTS_OF(weights, tied ? NN_READ : NN_READ_WRITE),
                   NN_ROWS_OF(o->layer->tied_gradient, NN_WRITE), NN_SHARED(o->in.at),
                   NN_SHARED(in->at)},
    };
    if (tied) loop.arrays[WEIGHTS + 1].at = loop.arrays[WEIGHTS + 2].at = NULL; /* not needed */
    nn_loop_run(pool, &loop);
    if (o->layer->bias) learn_bias(pool, o);
}

/* ---- The backward pass ---- */

static void load_transposed_tile(nn_thread_pool *pool, const operands *o) {
    const nn_int8_tensor *weights = o->layer->weights;
    pool->workers[0].int8->kernels->transpose(o->tile, o->in.stride, weights->high + o->span.first,
                                              weights->stride, o->in.stride, o->span.count);
}

static void prepare_to_learn(nn_thread_pool *pool, operands *o) {
    nn_buffer copy = nn_int8_shared(pool)->gradient_copy;
    uint32_t bytes = o->forward_in->stride * o->in.stride;
    if (nn_in_psram(pool, o->in.at) && bytes <= copy.bytes) {
        pool->copy(copy.at, o->in.at, bytes);
        o->in.at = copy.at;
    }
    find_factors(pool->workers[0].int8, o);
}

/* The input's gradient needs the weights as they were. If they fit one tile, that is filled as they
 * are updated, so that they are read from PSRAM only once. Otherwise they are updated last. */
void nn_int8_linear_backward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_destination d_in,
                             nn_matrix8 d_out, nn_transposed8 in, const nn_int8_linear *layer) {
    uint32_t columns = layer->weights->columns, length = nn_in_lanes(columns);
    operands o = {batch, d_in,    d_out,  layer,
                  &in,   columns, length, .tile = nn_int8_shared(pool)->tile.at};
    bool learns = !layer->weights->update.frozen;
    bool learns_first = learns && tile_span(pool, 0, length, d_out.stride).count == length;
    if (learns) prepare_to_learn(pool, &o);
    if (learns_first) learn(pool, &o);
    while ((o.span = tile_span(pool, nn_end_of(o.span), length, d_out.stride)).count > 0) {
        if (!learns_first) load_transposed_tile(pool, &o);
        multiply(pool, &o, (nn_transfer){0});
    }
    o.tile = NULL;
    if (learns && !learns_first) learn(pool, &o);
}

/* ---- Preparing a linear layer's operands ---- */

static void pack_rows(nn_worker *w, const void *given, nn_span tokens, const nn_view *views) {
    const operands *o = given;
    for (uint32_t t = tokens.first; t < nn_end_of(tokens); t++) {
        nn_row16 row = nn_row_in(&views[ROWS], t, o->out.rows.stride);
        if (o->out.drop.rate > 0) {
            nn_row_copy(w->int8->kernels, &w->int8->rows[RESULT], &row);
            row = w->int8->rows[RESULT];
            nn_drop_row(w, &row, o->batch, &o->out.drop, t, o->columns);
        }
        nn_pack_into(w, &views[PACKED], t, &row, -127);
    }
}

void nn_int8_pack_rows(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix8 out,
                       nn_matrix16 rows, uint32_t columns, nn_batch_dropout drop) {
    nn_loop loop = {
        .work = pack_rows,
        .operands = &(operands){batch, {.rows = rows, .drop = drop}, .columns = columns},
        .items = batch->tokens,
        .item_cycles = nn_row_cycles(drop.rate > 0 ? 8 : 1, rows.stride),
        .staging = nn_int8_staging(pool),
        .arrays = {[PACKED] = NN_ROWS_OF(out, NN_WRITE), NN_ROWS_OF(rows, NN_READ)},
    };
    nn_loop_run(pool, &loop);
}

static void transpose_strips(nn_worker *w, const void *given, nn_span strips,
                             const nn_view *views) {
    const operands *o = given;
    w->int8->kernels->transpose(o->out.packed.at + strips.first * NN_STRIP, o->out.packed.stride,
                                nn_item(&views[IN], strips.first), o->in.stride,
                                strips.count * NN_STRIP, o->in.stride);
}

/* The loop has no staging buffer, because a copy would cost about as much as the transpose. */
nn_transposed8 nn_int8_transpose(nn_thread_pool *pool, const nn_int8_batch *batch, int8_t *memory,
                                 nn_matrix8 in) {
    nn_transposed8 out = {memory, in.scales, nn_in_lanes(batch->tokens)};
    nn_loop loop = {
        .work = transpose_strips,
        .operands = &(operands){batch, {.packed = out}, .in = in},
        .items = out.stride / NN_STRIP,
        .arrays = {NN_ARRAY(in.at, NN_STRIP * in.stride, NN_READ), NN_SHARED(memory)},
    };
    nn_loop_run(pool, &loop);
    return out;
}
