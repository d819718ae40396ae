/* Computes out = dropout(softmax(causal(q k^T / sqrt(S)))) v, for each head of S = D / H columns.
 * The matmuls are int8, and the softmax is float. Each worker takes some of the sequences. */
#include "layers.h"

enum { Q = 0, K = 2, V = 4, OUT = 6, D_Q = 8, D_K = 10, D_V = 12, WEIGHTS = 14 }; /* the arrays */

/* These are one sequence's rows of a matrix: (T, D), or transposed (D, T). */
typedef struct {
    int8_t *at;
    float *scales;
} rows8;

/* This is what a worker needs for the sequence that it is working on. */
typedef struct {
    nn_worker *w;
    const nn_int8_kernel_set *kernels;
    const nn_view *views;
    uint32_t sequence, context, padded_context, length, heads, head_size;
    rows8 operands[2];      /* room for two transposes, and for their scales with zero padding */
    float *coefficients[2]; /* (H, T) for one token, and zero for the tokens that it does not mix */
    int8_t *rounded;        /* (H, T) */
    float *weights;         /* this sequence's part of the layer's; NULL in inference */
    float *d_scores;        /* in the same order */
} place;

static uint32_t triangle(uint32_t n) { return n * (n + 1) / 2; }

/* Returns where token t's t + 1 weights for head h start. The kernels write up to three floats too
 * many, so the rows are in the order in which they are computed. */
static uint32_t entry(const place *p, uint32_t t, uint32_t h) {
    return p->heads * triangle(t) + h * (t + 1);
}

uint32_t nn_int8_attention_weights(uint32_t context, uint32_t heads) {
    return nn_round_up(heads * triangle(context) + 3, 4);
}

uint32_t nn_int8_attention_scratch_bytes(uint32_t context, uint32_t width, uint32_t heads) {
    uint32_t t = nn_in_lanes(context);
    uint32_t floats = 2 * (1 + heads) * t + nn_int8_attention_weights(context, heads);
    return (2 * nn_in_lanes(width) + heads) * t + 4 * floats;
}

static place place_of(nn_worker *w, const nn_int8_batch *batch, const nn_int8_attention *layer,
                      const nn_view *views, uint32_t b) {
    uint32_t t = nn_in_lanes(batch->context), length = nn_in_lanes(layer->width),
             heads = layer->heads;
    uint32_t size = nn_int8_attention_scratch_bytes(batch->context, layer->width, heads);
    int8_t *bytes = (int8_t *)layer->scratch + w->id * size;
    float *floats = (float *)(bytes + (2 * length + heads) * t);
    return (place){
        .w = w,
        .kernels = w->int8->kernels,
        .views = views,
        .sequence = b,
        .context = batch->context,
        .padded_context = t,
        .length = length,
        .heads = heads,
        .head_size = layer->width / heads,
        .operands = {{bytes, floats}, {bytes + t * length, floats + t}},
        .coefficients = {floats + 2 * t, floats + (2 + heads) * t},
        .rounded = bytes + 2 * t * length,
        .weights = batch->trains ? nn_item(&views[WEIGHTS], b) : NULL,
        .d_scores = floats + 2 * (1 + heads) * t,
    };
}

/* Zeroes all the coefficients, and the operands' scales, which lie between them. */
static void clear_coefficients(const place *p) {
    __builtin_memset(p->rounded, 0, (size_t)((int8_t *)p->d_scores - p->rounded));
}

static rows8 rows_of(const place *p, unsigned array) {
    return (rows8){nn_item(&p->views[array], p->sequence),
                   nn_item(&p->views[array + 1], p->sequence)};
}

/* Returns an array's rows, with their scales copied to one of the two operands. */
static rows8 operand(const place *p, unsigned which, unsigned array) {
    rows8 in = rows_of(p, array);
    for (uint32_t s = 0; s < p->context; s++) p->operands[which].scales[s] = in.scales[s];
    return (rows8){in.at, p->operands[which].scales};
}

static rows8 transposed_operand(const place *p, unsigned which, unsigned array) {
    p->kernels->transpose(p->operands[which].at, p->padded_context, operand(p, which, array).at,
                          p->length, p->padded_context, p->length);
    return p->operands[which];
}

/* out[s] = multiplier * the dot product, within head h, of `a` and row s of `others`, for s <
 * count. */
static inline void head_dots(const place *p, float *out, const int8_t *a, rows8 others, uint32_t h,
                             uint32_t count, float multiplier) {
    struct nn_int8_scratch *s = p->w->int8;
    nn_span head = {h * p->head_size, p->head_size};
    uint32_t first = head.first / NN_INT8_LANES * NN_INT8_LANES,
             depth = nn_in_lanes(nn_end_of(head)) - first;
    if (depth > head.count) { /* Whole vectors also cover some columns of the neighbouring heads. */
        __builtin_memset(s->strip + first, 0, depth);
        __builtin_memcpy(s->strip + head.first, a + head.first, head.count);
        a = s->strip;
    }
    p->kernels->matvec(s->sums, others.at + first, p->length, nn_round_up(count, 4), a + first,
                       depth);
    p->kernels->dequantize(out, s->sums, others.scales, multiplier, count);
}

/* Sets row t of an array. For each head, it is the sum over these tokens of a coefficient times the
 * token's row. From one call to the next, the span of tokens may only grow. */
static void mix(const place *p, unsigned array, uint32_t t, float *coefficients, rows8 transposed,
                nn_span tokens) {
    const nn_int8_kernel_set *k = p->kernels;
    struct nn_int8_scratch *s = p->w->int8;
    uint32_t heads = p->heads, stride = p->padded_context, end = nn_end_of(tokens);
    uint32_t first = tokens.first / 4 * 4;
    float most = k->scale_columns(coefficients + first, stride, heads, transposed.scales + first,
                                  end - first);
    most = nn_float_of(nn_max(nn_bits_of(most), nn_bits_of(0x1p-100f)));
    k->round_rows(p->rounded + first, coefficients + first, stride, heads, 127 / most, end - first);

    first = first / NN_INT8_LANES * NN_INT8_LANES;
    uint32_t depth = nn_in_lanes(end) - first, head_size = p->head_size;
    const int8_t *rounded = p->rounded + first, *rows = transposed.at + first;
    /* The matmul takes columns in fours, so it may overwrite the next head's first few sums. */
    for (uint32_t column = 0; column < heads * head_size; column += head_size, rounded += stride)
        k->matvec(s->sums + column, rows + column * stride, stride, nn_round_up(head_size, 4),
                  rounded, depth);
    for (uint32_t column = heads * head_size; column < p->length; column++) s->sums[column] = 0;
    rows8 out = rows_of(p, array);
    nn_row_from_sums(k, &s->rows[0], s->sums, p->length, most * (1.0f / 127));
    out.scales[t] = nn_row_pack(k, out.at + t * p->length, &s->rows[0], -127);
}

static void attend(const place *p, const nn_fused_dropout *drop) {
    const nn_int8_kernel_set *k = p->kernels;
    float multiplier = nn_fine_rsqrt((float)p->head_size) * NN_LOG2_OF_E, top;
    clear_coefficients(p);
    rows8 queries = rows_of(p, Q), keys = operand(p, 0, K), values = transposed_operand(p, 1, V);
    for (uint32_t t = 0; t < p->context; t++) {
        for (uint32_t h = 0; h < p->heads; h++) {
            float *row = p->coefficients[0] + h * p->padded_context;
            float *kept = p->weights ? p->weights + entry(p, t, h) : row;
            head_dots(p, row, queries.at + t * p->length, keys, h, t + 1,
                      queries.scales[t] * multiplier);
            k->scale_floats(kept, row, 1 / k->exponentiate(row, t + 1, &top), t + 1);
            if (kept != row) k->scale_floats(row, kept, (float)drop->scale, t + 1);
            if (!(drop->rate > 0)) continue;
            const uint16_t *dropped;
            uint32_t count =
                nn_find_dropped(p->w, &dropped, drop, (h * p->context + t) * p->context, t + 1);
            for (uint32_t i = 0; i < count; i++) {
                kept[dropped[i]] = -kept[dropped[i]];
                row[dropped[i]] = 0;
            }
        }
        mix(p, OUT, t, p->coefficients[0], values, (nn_span){0, t + 1});
    }
}

static void backward_queries(const place *p, float kept_scale) {
    float multiplier = nn_fine_rsqrt((float)p->head_size);
    clear_coefficients(p);
    rows8 d_out = rows_of(p, OUT), values = operand(p, 0, V), keys = transposed_operand(p, 1, K);
    for (uint32_t t = 0; t < p->context; t++) {
        for (uint32_t h = 0; h < p->heads; h++) {
            float *row = p->coefficients[0] + h * p->padded_context;
            uint32_t at = entry(p, t, h);
            head_dots(p, row, d_out.at + t * p->length, values, h, t + 1,
                      d_out.scales[t] * kept_scale * multiplier);
            p->kernels->softmax_gradient(p->d_scores + at, row, p->weights + at, t + 1);
        }
        mix(p, D_Q, t, p->coefficients[0], keys, (nn_span){0, t + 1});
    }
}

/* Sets a head's coefficients for the key and the value of token s, from all the later tokens. */
static void gather_column(const place *p, uint32_t s, uint32_t h) {
    float *for_key = p->coefficients[0] + h * p->padded_context + s,
          *end = for_key + p->context - s;
    float *for_value = p->coefficients[1] + h * p->padded_context + s;
    const float *d_scores = p->d_scores, *weights = p->weights;
    uint32_t heads = p->heads, at = entry(p, s, h) + s, step = heads * (s + 1) + h;
    for (; for_key != end; at += step, step += heads) {
        int32_t weight = (int32_t)nn_bits_of(weights[at]);
        *for_key++ = d_scores[at];
        *for_value++ = nn_float_of(weight > 0 ? (uint32_t)weight : 0);
    }
}

static void backward_keys_and_values(const place *p, float kept_scale) {
    clear_coefficients(p);
    rows8 queries = transposed_operand(p, 0, Q), d_out = transposed_operand(p, 1, OUT);
    for (uint32_t s = p->context; s-- > 0;) {
        nn_span later = {s, p->context - s};
        for (uint32_t h = 0; h < p->heads; h++) {
            float *row = p->coefficients[1] + h * p->padded_context + s / 4 * 4;
            gather_column(p, s, h);
            if (kept_scale != 1)
                p->kernels->scale_floats(row, row, kept_scale, later.count + s % 4);
        }
        mix(p, D_K, s, p->coefficients[0], queries, later);
        mix(p, D_V, s, p->coefficients[1], d_out, later);
    }
}

typedef struct {
    const nn_int8_batch *batch;
    const nn_int8_attention *layer;
    bool backward;
} operands;

static void take_sequences(nn_worker *w, const void *given, nn_span sequences,
                           const nn_view *views) {
    const operands *o = given;
    for (uint32_t b = sequences.first; b < nn_end_of(sequences); b++) {
        place p = place_of(w, o->batch, o->layer, views, b);
        nn_fused_dropout drop = nn_fused_dropout_for(&o->layer->drop, b);
        if (o->backward) {
            backward_queries(&p, (float)drop.scale);
            backward_keys_and_values(&p, (float)drop.scale);
        } else {
            attend(&p, &drop);
        }
    }
}

/* A transpose reads whole strips, so an input's rows may reach into the next sequence. */
static void set_sequences(nn_array *two, nn_matrix8 m, uint32_t context, nn_access access) {
    uint32_t rows = access == NN_READ ? nn_in_lanes(context) : context;
    two[0] = (nn_array){m.at, context * m.stride, rows * m.stride, access};
    two[1] = (nn_array)NN_ARRAY(m.scales, context, access);
}

/* `out` is the output or its gradient. `d_in` is NULL in the forward pass. */
static void run(nn_thread_pool *pool, const nn_int8_batch *batch, const nn_int8_attention *layer,
                nn_matrix8 out, const nn_int8_qkv *d_in) {
    uint32_t context = batch->context, weights = nn_int8_attention_weights(context, layer->heads);
    nn_loop loop = {
        .work = take_sequences,
        .operands = &(operands){batch, layer, d_in != NULL},
        .items = batch->sequences,
        .item_cycles = 100 * weights,
        .in_halves = true, /* A sequence is too large a step for a finer balance. */
        .staging = nn_int8_staging(pool),
        .arrays = {[WEIGHTS] = NN_ARRAY(batch->trains ? layer->weights : NULL, weights,
                                        d_in ? NN_READ : NN_WRITE),
                   NN_SHARED(layer->scratch)},
    };
    set_sequences(&loop.arrays[Q], layer->in.q, context, NN_READ);
    set_sequences(&loop.arrays[K], layer->in.k, context, NN_READ);
    set_sequences(&loop.arrays[V], layer->in.v, context, NN_READ);
    set_sequences(&loop.arrays[OUT], out, context, d_in ? NN_READ : NN_WRITE);
    if (d_in) {
        set_sequences(&loop.arrays[D_Q], d_in->q, context, NN_WRITE);
        set_sequences(&loop.arrays[D_K], d_in->k, context, NN_WRITE);
        set_sequences(&loop.arrays[D_V], d_in->v, context, NN_WRITE);
    }
    nn_loop_run(pool, &loop);
}

void nn_int8_attention_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix8 out,
                               const nn_int8_attention *layer) {
    run(pool, batch, layer, out, NULL);
}

void nn_int8_attention_backward(nn_thread_pool *pool, const nn_int8_batch *batch,
                                const nn_int8_qkv *d_in, nn_matrix8 d_out,
                                const nn_int8_attention *layer) {
    run(pool, batch, layer, d_out, d_in);
}
