/* A sum over rows is kept by each worker for its half of them, and the two are added at the end. */
#include "normalization.h"

#include "elementwise.h"

/* BatchNorm goes down a few features at a time, through this many rows, which stay in the cache. */
#define BLOCK_ROWS 32u
/* Its sums are taken around the mean of this many rows, so that they lose no digits. */
#define SAMPLED_ROWS 16u

enum { IN, D_OUT, RESULT };

static bool is_trained(const nn_parameter *p) { return p && !p->frozen; }
static const float *values_of(const nn_parameter *p) { return p ? p->values : NULL; }

/* Each worker has two sums for each feature. */
typedef struct {
    float *first[NN_WORKERS], *second[NN_WORKERS];
} partial_sums;

static partial_sums take_sums(nn_buffer *room, uint32_t features) {
    partial_sums s;
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        s.first[id] = nn_take_floats(room, features);
        s.second[id] = nn_take_floats(room, features);
    }
    return s;
}

static void clear_sums(const partial_sums *s, uint32_t features) {
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        __builtin_memset(s->first[id], 0, features * sizeof(float));
        __builtin_memset(s->second[id], 0, features * sizeof(float));
    }
}

/* ---- LayerNorm ---- */

typedef struct {
    nn_layer_norm layer;
    float per_feature;    /* 1 / features */
    float *weight, *bias; /* copies in internal RAM, which hold 1 and 0 if the layer has none */
    bool sums_rows, has_d_in;
    partial_sums sums; /* of the bias's gradient, and of the weight's */
} layer_norm;

typedef struct {
    float mean, scale;
} row_statistics;

static row_statistics measure_row(const layer_norm *n, const float *x) {
    uint32_t features = n->layer.features, whole = features / NN_LANES * NN_LANES;
    float sums[NN_LANES] = {0}, squares[NN_LANES] = {0};
    for (const float *at = x; at < x + whole; at += NN_LANES)
        NN_EACH_LANE(i, NN_LANES) sums[i] += at[i];
    for (uint32_t f = whole; f < features; f++) sums[0] += x[f];
    float mean = (sums[0] + sums[1] + (sums[2] + sums[3])) * n->per_feature;
    for (const float *at = x; at < x + whole; at += NN_LANES)
        NN_EACH_LANE(i, NN_LANES) squares[i] = nn_madd(at[i] - mean, at[i] - mean, squares[i]);
    for (uint32_t f = whole; f < features; f++)
        squares[0] = nn_madd(x[f] - mean, x[f] - mean, squares[0]);
    float variance = (squares[0] + squares[1] + (squares[2] + squares[3])) * n->per_feature;
    return (row_statistics){mean, nn_real_rsqrt(variance + n->layer.epsilon)};
}

static void prepare_layer_norm(nn_worker *w, const void *operands) {
    (void)w;
    const layer_norm *n = operands;
    const float *weight = values_of(n->layer.weight), *bias = values_of(n->layer.bias);
    for (uint32_t f = 0; f < n->layer.features; f++) {
        n->weight[f] = weight ? weight[f] : 1;
        n->bias[f] = bias ? bias[f] : 0;
    }
    if (n->sums_rows) clear_sums(&n->sums, n->layer.features);
}

static void normalize_rows(nn_worker *w, const void *operands, nn_span rows, const nn_view *views) {
    (void)w;
    const layer_norm *n = operands;
    const float *weight = n->weight, *bias = n->bias;
    uint32_t features = n->layer.features;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r++) {
        const float *x = nn_item(&views[IN], r);
        float *out = nn_item(&views[RESULT], r);
        row_statistics s = measure_row(n, x);
        for (uint32_t f = 0; f < features; f++)
            out[f] = nn_madd((x[f] - s.mean) * s.scale, weight[f], bias[f]);
    }
}

static void add_row_to_sums(const layer_norm *n, unsigned worker, row_statistics s, const float *x,
                            const float *d_out) {
    float *d_bias = n->sums.first[worker], *d_weight = n->sums.second[worker];
    for (uint32_t f = 0, features = n->layer.features; f < features; f++) {
        float d = d_out[f];
        d_weight[f] = nn_madd((x[f] - s.mean) * s.scale, d, d_weight[f]);
        d_bias[f] += d;
    }
}

static void differentiate_row(const layer_norm *n, row_statistics s, float *d_in, const float *x,
                              const float *d_out) {
    const float *weight = n->weight;
    uint32_t features = n->layer.features;
    float sum = 0, moment = 0;
    for (uint32_t f = 0; f < features; f++) {
        float d = d_out[f] * weight[f];
        sum += d;
        moment = nn_madd(d, x[f] - s.mean, moment);
    }
    float offset = -sum * n->per_feature, slope = -moment * n->per_feature * s.scale * s.scale;
    for (uint32_t f = 0; f < features; f++)
        d_in[f] = s.scale * nn_madd(x[f] - s.mean, slope, nn_madd(d_out[f], weight[f], offset));
}

static void differentiate_rows(nn_worker *w, const void *operands, nn_span rows,
                               const nn_view *views) {
    const layer_norm *n = operands;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r++) {
        const float *x = nn_item(&views[IN], r), *d_out = nn_item(&views[D_OUT], r);
        row_statistics s = measure_row(n, x);
        if (n->sums_rows) add_row_to_sums(n, w->id, s, x, d_out);
        if (n->has_d_in) differentiate_row(n, s, nn_item(&views[RESULT], r), x, d_out);
    }
}

static void add_layer_norm_gradients(nn_worker *w, const void *operands) {
    (void)w;
    const layer_norm *n = operands;
    for (uint32_t f = 0; is_trained(n->layer.bias) && f < n->layer.features; f++)
        n->layer.bias->gradient[f] += n->sums.first[0][f] + n->sums.first[1][f];
    for (uint32_t f = 0; is_trained(n->layer.weight) && f < n->layer.features; f++)
        n->layer.weight->gradient[f] += n->sums.second[0][f] + n->sums.second[1][f];
}

static void run_layer_norm(nn_pass *pass, const nn_layer_norm *layer, float *result,
                           const float *d_out, const float *in) {
    uint32_t features = layer->features;
    nn_buffer room = pass->scratch;
    layer_norm n = {.layer = *layer,
                    .per_feature = 1 / (float)features,
                    .sums_rows = d_out && (is_trained(layer->weight) || is_trained(layer->bias)),
                    .has_d_in = result};
    n.weight = nn_take_floats(&room, features);
    n.bias = nn_take_floats(&room, features);
    if (n.sums_rows) n.sums = take_sums(&room, features);
    nn_pool_run_once(&pass->pool, prepare_layer_norm, &n);
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = d_out ? differentiate_rows : normalize_rows,
                                 .operands = &n,
                                 .items = pass->examples * layer->rows,
                                 .item_cycles = features * (d_out ? 60 : 25),
                                 .in_halves = n.sums_rows,
                                 .staging = room,
                                 .arrays = {[IN] = NN_ARRAY(in, features, NN_READ),
                                            [D_OUT] = NN_ARRAY(d_out, features, NN_READ),
                                            [RESULT] = NN_ARRAY(result, features, NN_WRITE)},
                             });
    if (n.sums_rows) nn_pool_run_once(&pass->pool, add_layer_norm_gradients, &n);
}

void nn_layer_norm_forward(nn_pass *pass, const nn_layer_norm *layer, float *out, const float *in) {
    run_layer_norm(pass, layer, out, NULL, in);
}

void nn_layer_norm_backward(nn_pass *pass, const nn_layer_norm *layer, float *d_in,
                            const float *d_out, const float *in) {
    run_layer_norm(pass, layer, d_in, d_out, in);
}

/* ---- BatchNorm. Each of its sweeps over the rows does one of these to every feature. ---- */

typedef enum {
    MEASURE,       /* sums x - centre, and its square */
    CORRELATE,     /* sums d_out, and d_out (x - centre) */
    TRANSFORM,     /* result = slope x + offset */
    RECTIFY,       /* the same, and then a ReLU */
    DIFFERENTIATE, /* result = slope x + offset + gain d_out */
} sweep_task;

typedef struct {
    nn_batch_norm layer;
    uint32_t rows;
    const float *in;
    float *new_statistics;
    const float *statistics; /* each feature's mean, and then the inverse of its deviation */
    sweep_task task;
    nn_buffer room;
    float *centre, *slope, *offset, *gain; /* (features) each */
    partial_sums sums;
} batch_norm;

/* These are some rows of a sweep's arrays, from one feature on. */
typedef struct {
    uint32_t feature, rows;
    const float *x, *d_out;
    float *result;
} block;

NN_SPECIALIZED void sum_columns(sweep_task task, uint32_t lanes, const batch_norm *n,
                                unsigned worker, block b) {
    float *first = n->sums.first[worker] + b.feature, *second = n->sums.second[worker] + b.feature;
    float centre[NN_LANES], sums[NN_LANES], products[NN_LANES];
    NN_EACH_LANE(i, lanes) {
        centre[i] = n->centre[b.feature + i], sums[i] = first[i], products[i] = second[i];
    }
    for (uint32_t step = n->layer.features; b.rows > 0; b.rows--, b.x += step, b.d_out += step)
        NN_EACH_LANE(i, lanes) {
            float centred = b.x[i] - centre[i], term = task == MEASURE ? centred : b.d_out[i];
            sums[i] += term;
            products[i] = nn_madd(term, centred, products[i]);
        }
    NN_EACH_LANE(i, lanes) first[i] = sums[i], second[i] = products[i];
}

NN_SPECIALIZED void map_columns(sweep_task task, uint32_t lanes, const batch_norm *n, block b) {
    float slope[NN_LANES], offset[NN_LANES], gain[NN_LANES];
    NN_EACH_LANE(i, lanes) {
        slope[i] = n->slope[b.feature + i], offset[i] = n->offset[b.feature + i];
        gain[i] = task == DIFFERENTIATE ? n->gain[b.feature + i] : 0;
    }
    for (uint32_t step = n->layer.features; b.rows > 0;
         b.rows--, b.x += step, b.d_out += step, b.result += step)
        NN_EACH_LANE(i, lanes) {
            float y = nn_madd(slope[i], b.x[i], offset[i]);
            if (task == DIFFERENTIATE) y = nn_madd(gain[i], b.d_out[i], y);
            b.result[i] = task == RECTIFY && y < 0 ? 0 : y;
        }
}

NN_SPECIALIZED void sweep_lanes(uint32_t lanes, const batch_norm *n, unsigned worker, block b) {
    if (n->task == MEASURE) sum_columns(MEASURE, lanes, n, worker, b);
    if (n->task == CORRELATE) sum_columns(CORRELATE, lanes, n, worker, b);
    if (n->task == TRANSFORM) map_columns(TRANSFORM, lanes, n, b);
    if (n->task == RECTIFY) map_columns(RECTIFY, lanes, n, b);
    if (n->task == DIFFERENTIATE) map_columns(DIFFERENTIATE, lanes, n, b);
}

static void sweep_rows(nn_worker *w, const void *operands, nn_span rows, const nn_view *views) {
    const batch_norm *n = operands;
    bool has_d_out = n->task == CORRELATE || n->task == DIFFERENTIATE;
    bool has_result = n->task != MEASURE && n->task != CORRELATE;
    for (uint32_t r = rows.first; r < nn_end_of(rows); r += BLOCK_ROWS) {
        block b = {0, nn_min(BLOCK_ROWS, nn_end_of(rows) - r), nn_item(&views[IN], r),
                   nn_item(&views[has_d_out ? D_OUT : IN], r),
                   nn_item(&views[has_result ? RESULT : IN], r)};
        while (b.feature < n->layer.features) {
            uint32_t lanes = n->layer.features - b.feature >= NN_LANES ? NN_LANES : 1;
            if (lanes == NN_LANES)
                sweep_lanes(NN_LANES, n, w->id, b);
            else
                sweep_lanes(1, n, w->id, b);
            b.feature += lanes, b.x += lanes, b.d_out += lanes, b.result += lanes;
        }
    }
}

static void sweep(nn_pass *pass, batch_norm *n, sweep_task task, float *result, const float *d_out,
                  const float *in) {
    uint32_t features = n->layer.features;
    n->task = task;
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = sweep_rows,
                                 .operands = n,
                                 .items = n->rows,
                                 .item_cycles = 10 * features,
                                 .in_halves = !result,
                                 .staging = n->room,
                                 .arrays = {[IN] = NN_ARRAY(in, features, NN_READ),
                                            [D_OUT] = NN_ARRAY(d_out, features, NN_READ),
                                            [RESULT] = NN_ARRAY(result, features, NN_WRITE)},
                             });
}

static batch_norm begin_batch_norm(nn_pass *pass, const nn_batch_norm *layer,
                                   const float *statistics) {
    batch_norm n = {.layer = *layer,
                    .rows = pass->examples * layer->rows,
                    .statistics = statistics,
                    .room = pass->scratch};
    n.centre = nn_take_floats(&n.room, layer->features);
    n.slope = nn_take_floats(&n.room, layer->features);
    n.offset = nn_take_floats(&n.room, layer->features);
    n.gain = nn_take_floats(&n.room, layer->features);
    n.sums = take_sums(&n.room, layer->features);
    return n;
}

static float mean_of(const batch_norm *n, uint32_t f) {
    return n->layer.learns ? n->statistics[f] : n->layer.running_mean->values[f];
}

static float inverse_deviation_of(const batch_norm *n, uint32_t f) {
    if (n->layer.learns) return n->statistics[n->layer.features + f];
    return nn_real_rsqrt(n->layer.running_var->values[f] + n->layer.epsilon);
}

static float weight_of(const batch_norm *n, uint32_t f) {
    return n->layer.weight ? n->layer.weight->values[f] : 1;
}

static void sample_centres(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    uint32_t features = n->layer.features, samples = nn_min(n->rows, SAMPLED_ROWS);
    float share = 1 / (float)samples;
    __builtin_memset(n->centre, 0, features * sizeof(float));
    for (uint32_t i = 0; i < samples; i++) {
        /* The offset i keeps the samples from all being the same corner of different images. */
        uint32_t gap = n->rows / samples, row = i * gap + i * gap / samples;
        for (uint32_t f = 0; f < features; f++)
            n->centre[f] = nn_madd(n->in[row * features + f], share, n->centre[f]);
    }
    clear_sums(&n->sums, features);
}

static void move_towards(const nn_parameter *running, uint32_t f, float value, float momentum) {
    if (running)
        running->values[f] = nn_madd(momentum, value - running->values[f], running->values[f]);
}

static void finish_statistics(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    const nn_batch_norm *layer = &n->layer;
    float per_row = 1 / (float)n->rows, unbias = (float)n->rows / (float)nn_max(n->rows - 1, 1);
    for (uint32_t f = 0; f < layer->features; f++) {
        float shift = (n->sums.first[0][f] + n->sums.first[1][f]) * per_row;
        float square = (n->sums.second[0][f] + n->sums.second[1][f]) * per_row;
        float mean = n->centre[f] + shift, variance = nn_madd(-shift, shift, square);
        if (variance < 0) variance = 0;
        n->new_statistics[f] = mean;
        n->new_statistics[layer->features + f] = nn_real_rsqrt(variance + layer->epsilon);
        move_towards(layer->running_mean, f, mean, layer->momentum);
        move_towards(layer->running_var, f, variance * unbias, layer->momentum);
    }
}

static void prepare_transform(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    const float *bias = values_of(n->layer.bias);
    for (uint32_t f = 0; f < n->layer.features; f++) {
        n->slope[f] = inverse_deviation_of(n, f) * weight_of(n, f);
        n->offset[f] = nn_madd(-mean_of(n, f), n->slope[f], bias ? bias[f] : 0);
    }
}

void nn_batch_norm_recompute(nn_pass *pass, const nn_batch_norm *layer, float *out,
                             const float *statistics, const float *in) {
    batch_norm n = begin_batch_norm(pass, layer, statistics);
    nn_pool_run_once(&pass->pool, prepare_transform, &n);
    sweep(pass, &n, layer->relu ? RECTIFY : TRANSFORM, out, NULL, in);
}

void nn_batch_norm_forward(nn_pass *pass, const nn_batch_norm *layer, float *out, float *statistics,
                           const float *in) {
    if (layer->learns) {
        batch_norm n = begin_batch_norm(pass, layer, statistics);
        n.in = in;
        n.new_statistics = statistics;
        nn_pool_run_once(&pass->pool, sample_centres, &n);
        sweep(pass, &n, MEASURE, NULL, NULL, in);
        nn_pool_run_once(&pass->pool, finish_statistics, &n);
    }
    nn_batch_norm_recompute(pass, layer, out, statistics, in);
}

static void prepare_correlation(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    for (uint32_t f = 0; f < n->layer.features; f++) n->centre[f] = mean_of(n, f);
    clear_sums(&n->sums, n->layer.features);
}

/* Adds to the parameters' gradients, and prepares the sweep that gives the input's. */
static void finish_correlation(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    const nn_batch_norm *layer = &n->layer;
    float per_row = 1 / (float)n->rows;
    for (uint32_t f = 0; f < layer->features; f++) {
        float scale = inverse_deviation_of(n, f), gain = scale * weight_of(n, f);
        float d_bias = n->sums.first[0][f] + n->sums.first[1][f];
        float d_weight = (n->sums.second[0][f] + n->sums.second[1][f]) * scale;
        if (is_trained(layer->bias)) layer->bias->gradient[f] += d_bias;
        if (is_trained(layer->weight)) layer->weight->gradient[f] += d_weight;
        float slope = -gain * d_weight * scale * per_row;
        n->gain[f] = gain;
        n->slope[f] = layer->learns ? slope : gain;
        n->offset[f] = layer->learns ? nn_madd(-slope, n->centre[f], -gain * d_bias * per_row) : 0;
    }
}

void nn_batch_norm_backward(nn_pass *pass, const nn_batch_norm *layer, float *d_in,
                            const float *d_out, const float *statistics, const float *in) {
    batch_norm n = begin_batch_norm(pass, layer, statistics);
    nn_pool_run_once(&pass->pool, prepare_correlation, &n);
    if (layer->learns || is_trained(layer->weight) || is_trained(layer->bias))
        sweep(pass, &n, CORRELATE, NULL, d_out, in ? in : d_out);
    nn_pool_run_once(&pass->pool, finish_correlation, &n);
    if (d_in && layer->learns) sweep(pass, &n, DIFFERENTIATE, d_in, d_out, in);
    if (d_in && !layer->learns) sweep(pass, &n, TRANSFORM, d_in, NULL, d_out);
}
