#include "pooling.h"

#include "elementwise.h"

#define ELEMENT_CYCLES 6u

enum { RESULT, OPERAND, KEPT };

/* These are the positions that one window covers along one axis. */
typedef struct {
    uint32_t first, count, step;
    uint32_t padded_count; /* the count with the padding */
} reach;

static reach reach_of(const nn_window *axis, uint32_t position) {
    if (axis->kernel == 0) {
        uint32_t first = position * axis->in / axis->out;
        uint32_t count = ((position + 1) * axis->in + axis->out - 1) / axis->out - first;
        return (reach){first, count, 1, count};
    }
    int32_t step = (int32_t)axis->dilation, padding = (int32_t)axis->padding;
    int32_t first = (int32_t)(position * axis->stride) - padding, in = (int32_t)axis->in;
    int32_t count = (int32_t)axis->kernel, last = first + (count - 1) * step;
    for (; last >= in + padding; last -= step) count--; /* as PyTorch's ceil_mode allows */
    uint32_t padded_count = (uint32_t)count;
    for (; last >= in; last -= step) count--;
    for (; first < 0; first += step) count--;
    if (count <= 0) return (reach){0, 0, 1, padded_count};
    return (reach){(uint32_t)first, (uint32_t)count, (uint32_t)step, padded_count};
}

/* Returns whether each position of the axis lies in exactly one window. */
static bool windows_tile(const nn_window *axis) {
    if (axis->kernel == 0) return axis->in % axis->out == 0;
    return (axis->kernel == axis->stride || axis->out == 1) && axis->padding == 0 &&
           axis->dilation == 1 && axis->out * axis->kernel >= axis->in;
}

/* This is a run of `count` windows side by side, each of `rows` times `columns` positions. The
 * steps count floats. */
typedef struct {
    uint32_t rows, columns, row_step, column_step;
    uint32_t count, in_step, out_step;
    float scale; /* 1 over what a mean divides by */
} window;

/* Visits a window, with `at` as each position's offset from the first. */
#define EACH_POSITION(at, v)                                                                       \
    for (uint32_t start = 0, rows = (v).rows; rows > 0; rows--, start += (v).row_step)             \
        for (uint32_t at = start, left = (v).columns; left > 0; left--, at += (v).column_step)

/* Each of these does one window's work on a few channels, at whose first the pointers point. */

NN_SPECIALIZED void take_mean(uint32_t lanes, window v, float *out, const float *in) {
    float sums[NN_LANES] = {0};
    EACH_POSITION(at, v) {
        const float *x = in + at;
        NN_EACH_LANE(i, lanes) sums[i] += x[i];
    }
    NN_EACH_LANE(i, lanes) out[i] = sums[i] * v.scale;
}

NN_SPECIALIZED void spread(uint32_t lanes, bool add, window v, float *d_in, const float *d_out) {
    float shares[NN_LANES];
    NN_EACH_LANE(i, lanes) shares[i] = d_out[i] * v.scale;
    EACH_POSITION(at, v) {
        float *d = d_in + at;
        NN_EACH_LANE(i, lanes) d[i] = add ? d[i] + shares[i] : shares[i];
    }
}

/* As in PyTorch, a NaN counts as the maximum. */
NN_SPECIALIZED bool exceeds(float x, float best) { return !(x <= best) && best == best; }

/* Returns the offset of a window's first maximum. `taps` is its number of positions, if that is 2
 * or 2 by 2, and otherwise 0. */
NN_SPECIALIZED uint32_t find_maximum(uint32_t taps, window v, const float *in, float *best) {
    uint32_t place = 0;
    *best = *in;
    if (taps) {
        const uint32_t offsets[] = {v.column_step, v.row_step, v.row_step + v.column_step};
        NN_EACH_LANE(i, taps - 1) {
            if (exceeds(in[offsets[i]], *best)) *best = in[offsets[i]], place = offsets[i];
        }
    } else {
        EACH_POSITION(at, v) if (exceeds(in[at], *best)) *best = in[at], place = at;
    }
    return place;
}

typedef enum { MEAN, MAXIMUM, SPREAD, SPREAD_ADDING, TO_MAXIMUM } window_task;

/* ---- Each of these runs one channel or a few through a run of windows. ---- */

NN_SPECIALIZED void pool_maxima(uint32_t taps, window v, float *result, const float *operand,
                                const float *kept) {
    float best;
    if (kept)
        for (; v.count--; result += v.in_step, kept += v.in_step, operand += v.out_step)
            result[find_maximum(taps, v, kept, &best)] += *operand;
    else
        for (; v.count--; result += v.out_step, operand += v.in_step)
            find_maximum(taps, v, operand, &best), *result = best;
}

static __attribute__((noinline)) void pool_channel_maxima(const window *v, float *result,
                                                          const float *operand, const float *kept) {
    if (v->columns == 2 && v->rows == 2)
        pool_maxima(4, *v, result, operand, kept);
    else if (v->columns == 2 && v->rows == 1)
        pool_maxima(2, *v, result, operand, kept);
    else if (v->rows && v->columns)
        pool_maxima(0, *v, result, operand, kept);
    else if (!kept) /* Dilation can make a window miss the whole input. */
        for (uint32_t i = 0; i < v->count; i++) result[i * v->out_step] = -__builtin_inff();
}

NN_SPECIALIZED void pool_means(window_task task, uint32_t lanes, window v, float *result,
                               const float *operand) {
    if (task == MEAN)
        for (; v.count--; result += v.out_step, operand += v.in_step)
            take_mean(lanes, v, result, operand);
    else if (task == SPREAD)
        for (; v.count--; result += v.in_step, operand += v.out_step)
            spread(lanes, false, v, result, operand);
    else
        for (; v.count--; result += v.in_step, operand += v.out_step)
            spread(lanes, true, v, result, operand);
}

static __attribute__((noinline)) void pool_windows(window_task task, const window *v,
                                                   nn_span channels, float *result,
                                                   const float *operand, const float *kept) {
    uint32_t c = channels.first, end = nn_end_of(channels);
    if (task == MAXIMUM || task == TO_MAXIMUM)
        for (; c < end; c++)
            pool_channel_maxima(v, result + c, operand + c, kept ? kept + c : NULL);
    for (; c + NN_LANES <= end; c += NN_LANES)
        pool_means(task, NN_LANES, *v, result + c, operand + c);
    for (; c < end; c++) pool_means(task, 1, *v, result + c, operand + c);
}

typedef struct {
    nn_pooling layer;
    window_task task;
} pooling;

/* Returns how many windows from this one on have its shape, and lie a stride apart. */
static uint32_t run_length(const nn_window *axis, uint32_t position, reach r) {
    if (axis->kernel == 0 || r.count < axis->kernel) return 1;
    uint32_t last = r.first + (r.count - 1) * r.step;
    return nn_min(axis->out - position, (axis->in - 1 - last) / axis->stride + 1);
}

static void pool_example(nn_worker *w, const pooling *p, nn_span part, float *result,
                         const float *operand, const float *kept) {
    const nn_pooling *layer = &p->layer;
    uint32_t channels = layer->channels, line = layer->width.in * channels, out = 0, divisor = 1;
    if (p->task == SPREAD_ADDING || p->task == TO_MAXIMUM)
        w->kernels->copy_block(&(nn_block){result + part.first, NULL, channels, 0,
                                           layer->height.in * layer->width.in, part.count});
    window v = {.in_step = layer->width.stride * channels, .out_step = channels, .scale = 1};
    for (uint32_t y = 0; y < layer->height.out; y++) {
        reach down = reach_of(&layer->height, y);
        v.rows = down.count, v.row_step = down.step * line;
        for (uint32_t x = 0; x < layer->width.out; x += v.count, out += v.count * channels) {
            reach across = reach_of(&layer->width, x);
            v.columns = across.count, v.column_step = across.step * channels;
            v.count = run_length(&layer->width, x, across);
            uint32_t size = layer->kind == NN_POOL_MEAN ? down.count * across.count
                            : layer->kind == NN_POOL_PADDED_MEAN
                                ? down.padded_count * across.padded_count
                                : 1;
            if (size != divisor) divisor = size, v.scale = 1 / (float)size;
            uint32_t in = down.first * line + across.first * channels;
            if (p->task == MEAN || p->task == MAXIMUM)
                pool_windows(p->task, &v, part, result + out, operand + in, NULL);
            else
                pool_windows(p->task, &v, part, result + in, operand + out,
                             kept ? kept + in : NULL);
        }
    }
}

static void pool_examples(nn_worker *w, const void *operands, nn_span examples,
                          const nn_view *views) {
    const pooling *p = operands;
    for (uint32_t e = examples.first; e < nn_end_of(examples); e++)
        pool_example(w, p, (nn_span){0, p->layer.channels}, nn_item(&views[RESULT], e),
                     nn_item(&views[OPERAND], e),
                     p->task == TO_MAXIMUM ? nn_item(&views[KEPT], e) : NULL);
}

static void pool_channels(nn_worker *w, const void *operands, nn_span channels,
                          const nn_view *views) {
    pool_example(w, operands, channels, nn_item(&views[RESULT], 0), nn_item(&views[OPERAND], 0),
                 nn_item(&views[KEPT], 0));
}

/* The workers divide the examples or, if there is only one, its channels. */
static void run(nn_pass *pass, const nn_pooling *layer, window_task task, float *result,
                const float *operand, const float *kept) {
    uint32_t in = layer->height.in * layer->width.in * layer->channels;
    uint32_t out = layer->height.out * layer->width.out * layer->channels;
    bool forward = task == MEAN || task == MAXIMUM, single = pass->examples == 1;
    if (single) in = out = 0; /* All items then share the arrays. */
    nn_loop_run(&pass->pool,
                &(nn_loop){
                    .work = single ? pool_channels : pool_examples,
                    .operands = &(pooling){*layer, task},
                    .items = single ? layer->channels : pass->examples,
                    .item_cycles = in * ELEMENT_CYCLES,
                    .multiple = single ? NN_LANES : 1,
                    .staging = pass->scratch,
                    .arrays = {[RESULT] = NN_ARRAY(result, forward ? out : in, NN_WRITE),
                               [OPERAND] = NN_ARRAY(operand, forward ? in : out, NN_READ),
                               [KEPT] = NN_ARRAY(kept, in, NN_READ)},
                });
}

void nn_pooling_forward(nn_pass *pass, const nn_pooling *layer, float *out, const float *in) {
    run(pass, layer, layer->kind == NN_POOL_MAX ? MAXIMUM : MEAN, out, in, NULL);
}

void nn_pooling_backward(nn_pass *pass, const nn_pooling *layer, float *d_in, const float *d_out,
                         const float *in) {
    bool tiles = windows_tile(&layer->height) && windows_tile(&layer->width);
    if (layer->kind == NN_POOL_MAX)
        run(pass, layer, TO_MAXIMUM, d_in, d_out, in);
    else
        run(pass, layer, tiles ? SPREAD : SPREAD_ADDING, d_in, d_out, NULL);
}
