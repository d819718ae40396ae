/* A sum over rows is kept by each worker for its half of them, and the two are added at the end. */
#include "normalization.h"

#include "elementwise.h"

/* BatchNorm joins short rows into lines of about this many floats, and works on as many at once. */
#define LINE 128u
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
    /* Summing around the first element gives a constant row its exact mean. */
    float first = x[0], sums[NN_LANES] = {0}, squares[NN_LANES] = {0};
    for (const float *at = x; at < x + whole; at += NN_LANES)
        NN_EACH_LANE(i, NN_LANES) sums[i] += at[i] - first;
    for (uint32_t f = whole; f < features; f++) sums[0] += x[f] - first;
    float mean = nn_madd(sums[0] + sums[1] + (sums[2] + sums[3]), n->per_feature, first);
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

/* ---- BatchNorm. Its output is y = slope x + offset, and u = x + shift is the centred input, whose
 * products lose no digits to a large mean. If a ReLU follows, d is d_out where y > 0, and otherwise
 * it is all of d_out. Each sweep over the rows does one of these to every feature. ---- */

typedef enum {
    MEASURE,       /* sums u, and its square */
    TRANSFORM,     /* result = y */
    CORRELATE,     /* sums d, and d u */
    DIFFERENTIATE, /* result = slope d + gain u + lift */
} sweep_task;

typedef struct {
    nn_batch_norm layer;
    uint32_t rows;
    float *new_statistics;
    const float *statistics; /* each feature's mean, and then the inverse of its deviation */

    /* A line is a few whole rows, so that lines are long and aligned. Each of these vectors, and
     * each of the sums, is as long as a line. */
    uint32_t line;
    float *slope, *offset, *ones, *shift;
    partial_sums sums;
    float *gain, *lift;        /* These take over the memory of two sums. */
    float *pieces[NN_WORKERS]; /* (2, LINE) each */
    nn_buffer room;

    sweep_task task;
    bool rectifies;
    float *result;
    const float *d_out, *in;
} batch_norm;

/* Sweeps one line, or the first `length` floats of one. */
static void sweep_line(nn_worker *w, const batch_norm *n, uint32_t length, float *result,
                       const float *d_out, const float *in) {
    const nn_kernel_set *k = n->line % NN_LANES ? &nn_plain_kernels : w->kernels;
    for (uint32_t at = 0; at < length; at += LINE) {
        uint32_t count = nn_min(LINE, length - at);
        if (n->task == TRANSFORM) {
            k->madd_rows(result + at, in + at, n->slope + at, n->offset + at, count);
            if (n->rectifies) k->rectify(result + at, result + at, result + at, count);
            continue;
        }
        float *u = n->pieces[w->id], *gated = u + LINE;
        const float *d = n->task == MEASURE ? u : d_out + at;
        k->madd_rows(u, in + at, n->ones + at, n->shift + at, count);
        if (n->rectifies) {
            k->madd_rows(gated, in + at, n->slope + at, n->offset + at, count);
            k->rectify(gated, d, gated, count);
            d = gated;
        }
        if (n->task == DIFFERENTIATE) {
            k->madd_rows(u, u, n->gain + at, n->lift + at, count);
            k->madd_rows(result + at, d, n->slope + at, u, count);
        } else {
            float *products = n->sums.second[w->id] + at;
            k->accumulate(n->sums.first[w->id] + at, d, count, 1);
            k->madd_rows(products, d, u, products, count);
        }
    }
}

static void sweep_lines(nn_worker *w, const void *operands, nn_span lines, const nn_view *views) {
    const batch_norm *n = operands;
    for (uint32_t i = lines.first; i < nn_end_of(lines); i++)
        sweep_line(w, n, n->line, nn_item(&views[RESULT], i), nn_item(&views[D_OUT], i),
                   nn_item(&views[IN], i));
}

static void sweep_last_rows(nn_worker *w, const void *operands) {
    const batch_norm *n = operands;
    uint32_t total = n->rows * n->layer.features, first = total - total % n->line;
    sweep_line(w, n, total - first, n->result ? n->result + first : NULL,
               n->d_out ? n->d_out + first : NULL, n->in + first);
}

/* `prepare` first sets the vectors for one row. */
static void sweep(nn_pass *pass, batch_norm *n, sweep_task task, nn_parallel_section prepare) {
    uint32_t total = n->rows * n->layer.features;
    float *result = task == TRANSFORM || task == DIFFERENTIATE ? n->result : NULL;
    n->task = task;
    nn_pool_run_once(&pass->pool, prepare, n);
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = sweep_lines,
                                 .operands = n,
                                 .items = total / n->line,
                                 .item_cycles = n->line * ((n->d_out ? 8 : 3) + 3 * n->rectifies),
                                 .in_halves = !result,
                                 .staging = n->room,
                                 .arrays = {[IN] = NN_ARRAY(n->in, n->line, NN_READ),
                                            [D_OUT] = NN_ARRAY(n->d_out, n->line, NN_READ),
                                            [RESULT] = NN_ARRAY(result, n->line, NN_WRITE)},
                             });
    if (total % n->line) nn_pool_run_once(&pass->pool, sweep_last_rows, n);
}

static batch_norm begin_batch_norm(nn_pass *pass, const nn_batch_norm *layer,
                                   const float *statistics, const float *in) {
    uint32_t rows = pass->examples * layer->rows, joined = nn_min(LINE / layer->features, rows);
    while (joined > 1 && joined * layer->features % NN_LANES) joined--;
    batch_norm n = {.layer = *layer,
                    .rows = rows,
                    .statistics = statistics,
                    .line = nn_max(joined, 1) * layer->features,
                    .room = pass->scratch,
                    .in = in};
    n.slope = nn_take_floats(&n.room, n.line);
    n.offset = nn_take_floats(&n.room, n.line);
    n.ones = nn_take_floats(&n.room, n.line);
    n.shift = nn_take_floats(&n.room, n.line);
    n.sums = take_sums(&n.room, n.line);
    n.gain = n.sums.first[0], n.lift = n.sums.second[0];
    for (unsigned id = 0; id < NN_WORKERS; id++) n.pieces[id] = nn_take_floats(&n.room, 2 * LINE);
    return n;
}

static void repeat_along_line(const batch_norm *n, float *a, float *b) {
    for (uint32_t features = n->layer.features, i = features; i < n->line; i++)
        a[i] = a[i - features], b[i] = b[i - features];
}

static float total_of(const batch_norm *n, float *const sums[NN_WORKERS], uint32_t feature) {
    float total = 0;
    for (uint32_t i = feature; i < n->line; i += n->layer.features)
        total += sums[0][i] + sums[1][i];
    return total;
}

static void prepare_measuring(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    uint32_t features = n->layer.features, samples = nn_min(n->rows, SAMPLED_ROWS);
    uint32_t gap = n->rows / samples;
    float share = -1 / (float)samples;
    for (uint32_t f = 0; f < features; f++) n->ones[f] = 1, n->shift[f] = 0;
    for (uint32_t i = 0; i < samples; i++) {
        /* The second term keeps the samples from being the same corner of different images. */
        const float *row = n->in + (i * gap + i * gap / samples) * features;
        for (uint32_t f = 0; f < features; f++) n->shift[f] = nn_madd(row[f], share, n->shift[f]);
    }
    repeat_along_line(n, n->ones, n->shift);
    clear_sums(&n->sums, n->line);
}

static void move_towards(const nn_parameter *running, uint32_t f, float value, float momentum) {
    if (running)
        running->values[f] = nn_madd(momentum, value - running->values[f], running->values[f]);
}

static void finish_statistics(const batch_norm *n) {
    const nn_batch_norm *layer = &n->layer;
    float per_row = 1 / (float)n->rows, unbias = (float)n->rows / (float)nn_max(n->rows - 1, 1);
    for (uint32_t f = 0; f < layer->features; f++) {
        float centred = total_of(n, n->sums.first, f) * per_row, mean = centred - n->shift[f];
        float variance = nn_madd(-centred, centred, total_of(n, n->sums.second, f) * per_row);
        if (variance < 0) variance = 0;
        n->new_statistics[f] = mean;
        n->new_statistics[layer->features + f] = nn_real_rsqrt(variance + layer->epsilon);
        move_towards(layer->running_mean, f, mean, layer->momentum);
        move_towards(layer->running_var, f, variance * unbias, layer->momentum);
    }
}

static float inverse_deviation(const batch_norm *n, uint32_t feature) {
    const nn_batch_norm *layer = &n->layer;
    return layer->learns ? n->statistics[layer->features + feature]
                         : nn_real_rsqrt(layer->running_var->values[feature] + layer->epsilon);
}

static void prepare_normalizing(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    const nn_batch_norm *layer = &n->layer;
    const float *weight = values_of(layer->weight), *bias = values_of(layer->bias);
    if (n->new_statistics) finish_statistics(n);
    for (uint32_t f = 0; f < layer->features; f++) {
        float mean = layer->learns ? n->statistics[f] : layer->running_mean->values[f];
        n->ones[f] = 1, n->shift[f] = -mean;
        n->slope[f] = inverse_deviation(n, f) * (weight ? weight[f] : 1);
        n->offset[f] = nn_madd(-mean, n->slope[f], bias ? bias[f] : 0);
    }
    repeat_along_line(n, n->slope, n->offset);
    repeat_along_line(n, n->ones, n->shift);
    clear_sums(&n->sums, n->line);
}

static void transform(nn_pass *pass, batch_norm *n, float *out) {
    n->result = out;
    n->rectifies = n->layer.relu;
    sweep(pass, n, TRANSFORM, prepare_normalizing);
}

void nn_batch_norm_fold(const nn_batch_norm *layer, nn_span features, float *scales,
                        float *biases) {
    const float *weight = values_of(layer->weight), *bias = values_of(layer->bias);
    for (uint32_t i = 0, f = features.first; i < features.count; i++, f++) {
        float slope = nn_real_rsqrt(layer->running_var->values[f] + layer->epsilon);
        if (weight) slope *= weight[f];
        scales[i] *= slope;
        biases[i] = nn_madd(biases[i] - layer->running_mean->values[f], slope, bias ? bias[f] : 0);
    }
}

void nn_batch_norm_forward(nn_pass *pass, const nn_batch_norm *layer, float *out, float *statistics,
                           const float *in) {
    batch_norm n = begin_batch_norm(pass, layer, statistics, in);
    n.new_statistics = statistics;
    if (layer->learns) sweep(pass, &n, MEASURE, prepare_measuring);
    transform(pass, &n, out);
}

void nn_batch_norm_recompute(nn_pass *pass, const nn_batch_norm *layer, float *out,
                             const float *statistics, const float *in) {
    batch_norm n = begin_batch_norm(pass, layer, statistics, in);
    transform(pass, &n, out);
}

/* Adds to the parameters' gradients, and finds what the statistics add to the input's. */
static void finish_correlating(nn_worker *w, const void *operands) {
    (void)w;
    const batch_norm *n = operands;
    const nn_batch_norm *layer = &n->layer;
    float per_row = 1 / (float)n->rows;
    for (uint32_t f = 0; f < layer->features; f++) {
        float inverse = inverse_deviation(n, f), d_bias = total_of(n, n->sums.first, f);
        float d_weight = total_of(n, n->sums.second, f) * inverse;
        if (is_trained(layer->bias)) layer->bias->gradient[f] += d_bias;
        if (is_trained(layer->weight)) layer->weight->gradient[f] += d_weight;
        float factor = -n->slope[f] * per_row;
        n->gain[f] = layer->learns ? factor * d_weight * inverse : 0;
        n->lift[f] = layer->learns ? factor * d_bias : 0;
    }
    repeat_along_line(n, n->gain, n->lift);
}

static void prepare_scaling(nn_worker *w, const void *operands) {
    const batch_norm *n = operands;
    prepare_normalizing(w, n);
    for (uint32_t i = 0; i < n->line; i++) n->offset[i] = 0;
}

void nn_batch_norm_backward(nn_pass *pass, const nn_batch_norm *layer, float *d_in,
                            const float *d_out, const float *statistics, const float *in) {
    batch_norm n = begin_batch_norm(pass, layer, statistics, in ? in : d_out);
    n.result = d_in;
    if (!layer->learns && !is_trained(layer->weight) && !is_trained(layer->bias)) {
        n.in = d_out; /* A wholly frozen layer only scales the gradient. */
        if (d_in) sweep(pass, &n, TRANSFORM, prepare_scaling);
        return;
    }
    n.d_out = d_out;
    n.rectifies = layer->relu && layer->learns;
    sweep(pass, &n, CORRELATE, prepare_normalizing);
    if (d_in)
        sweep(pass, &n, DIFFERENTIATE, finish_correlating);
    else
        nn_pool_run_once(&pass->pool, finish_correlating, &n);
}
