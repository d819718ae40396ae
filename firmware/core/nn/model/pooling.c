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

/* A window has `rows` times `columns` positions. The offsets between them count floats. */
typedef struct {
    uint32_t rows, columns, row_step, column_step;
    uint32_t divisor;
    float scale; /* 1 / divisor */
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
NN_SPECIALIZED void find_maxima(uint32_t lanes, window v, float *maxima, uint32_t *places,
                                const float *in) {
    NN_EACH_LANE(i, lanes) maxima[i] = -__builtin_inff(), places[i] = 0;
    EACH_POSITION(at, v) {
        const float *x = in + at;
        NN_EACH_LANE(i, lanes) {
            if (!(x[i] <= maxima[i]) && maxima[i] == maxima[i]) maxima[i] = x[i], places[i] = at;
        }
    }
}

typedef enum { MEAN, MAXIMUM, SPREAD, SPREAD_ADDING, TO_MAXIMUM } window_task;

NN_SPECIALIZED void pool_lanes(window_task task, uint32_t lanes, window v, float *result,
                               const float *operand, const float *kept) {
    float maxima[NN_LANES];
    uint32_t places[NN_LANES];
    if (task == MEAN) {
        take_mean(lanes, v, result, operand);
    } else if (task == MAXIMUM) {
        find_maxima(lanes, v, maxima, places, operand);
        NN_EACH_LANE(i, lanes) result[i] = maxima[i];
    } else if (task == TO_MAXIMUM) {
        find_maxima(lanes, v, maxima, places, kept);
        if (v.rows && v.columns) NN_EACH_LANE(i, lanes) result[places[i] + i] += operand[i];
    } else {
        spread(lanes, task == SPREAD_ADDING, v, result, operand);
    }
}

NN_SPECIALIZED void pool_channels(window_task task, uint32_t channels, window v, float *result,
                                  const float *operand, const float *kept) {
    uint32_t c = 0;
    for (; c + NN_LANES <= channels; c += NN_LANES)
        pool_lanes(task, NN_LANES, v, result + c, operand + c, kept + c);
    for (; c < channels; c++) pool_lanes(task, 1, v, result + c, operand + c, kept + c);
}

typedef struct {
    nn_pooling layer;
    window_task task;
    uint32_t in_size;
} pooling;

static __attribute__((noinline)) void pool_window(const pooling *p, const window *v, float *result,
                                                  const float *operand, const float *kept) {
    uint32_t channels = p->layer.channels;
    if (p->task == MEAN) pool_channels(MEAN, channels, *v, result, operand, kept);
    if (p->task == MAXIMUM) pool_channels(MAXIMUM, channels, *v, result, operand, kept);
    if (p->task == SPREAD) pool_channels(SPREAD, channels, *v, result, operand, kept);
    if (p->task == SPREAD_ADDING) pool_channels(SPREAD_ADDING, channels, *v, result, operand, kept);
    if (p->task == TO_MAXIMUM) pool_channels(TO_MAXIMUM, channels, *v, result, operand, kept);
}

static void pool_example(const pooling *p, float *result, const float *operand, const float *kept) {
    const nn_pooling *layer = &p->layer;
    uint32_t channels = layer->channels, line = layer->width.in * channels, out = 0;
    window v = {.divisor = 1, .scale = 1};
    for (uint32_t y = 0; y < layer->height.out; y++) {
        reach down = reach_of(&layer->height, y);
        v.rows = down.count, v.row_step = down.step * line;
        for (uint32_t x = 0; x < layer->width.out; x++, out += channels) {
            reach across = reach_of(&layer->width, x);
            v.columns = across.count, v.column_step = across.step * channels;
            uint32_t divisor = layer->kind == NN_POOL_MEAN ? down.count * across.count
                               : layer->kind == NN_POOL_PADDED_MEAN
                                   ? down.padded_count * across.padded_count
                                   : 1;
            if (divisor != v.divisor) v.divisor = divisor, v.scale = 1 / (float)divisor;
            uint32_t in = down.first * line + across.first * channels;
            if (p->task == MEAN || p->task == MAXIMUM)
                pool_window(p, &v, result + out, operand + in, operand);
            else
                pool_window(p, &v, result + in, operand + out, kept ? kept + in : operand);
        }
    }
}

static void pool_examples(nn_worker *w, const void *operands, nn_span examples,
                          const nn_view *views) {
    (void)w;
    const pooling *p = operands;
    for (uint32_t e = examples.first; e < nn_end_of(examples); e++) {
        float *result = nn_item(&views[RESULT], e);
        if (p->task == SPREAD_ADDING || p->task == TO_MAXIMUM)
            __builtin_memset(result, 0, p->in_size * sizeof *result);
        pool_example(p, result, nn_item(&views[OPERAND], e),
                     p->task == TO_MAXIMUM ? nn_item(&views[KEPT], e) : NULL);
    }
}

static void run(nn_pass *pass, const nn_pooling *layer, window_task task, float *result,
                const float *operand, const float *kept) {
    uint32_t in = layer->height.in * layer->width.in * layer->channels;
    uint32_t out = layer->height.out * layer->width.out * layer->channels;
    bool forward = task == MEAN || task == MAXIMUM;
    nn_loop_run(&pass->pool,
                &(nn_loop){
                    .work = pool_examples,
                    .operands = &(pooling){*layer, task, in},
                    .items = pass->examples,
                    .item_cycles = in * ELEMENT_CYCLES,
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
