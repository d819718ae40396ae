#include "quantized_parameter.h"

#define PART 256u /* A row is updated this many weights at a time. */

/* A row keeps its scale until its peak outgrows the range, or falls below a share of it. The new
 * range then leaves some room to grow. */
#define LEAST_SHARE 0.75f
#define HEADROOM 1.125f

/* The kernels measure a row's peak in 128ths of its weights' last place. */
#define RANGE (127u * 256 * 128)
#define HALF_A_PLACE 64u

static uint32_t plane_size(const nn_parameter *p) { return p->rows * nn_row_stride(p); }
static uint8_t *low_bytes(const nn_parameter *p) {
    return (uint8_t *)nn_high_bytes(p) + plane_size(p);
}

void nn_quantized_declare(hil_layout *layout, nn_parameter *p, uint32_t moments) {
    hil_shape shape = HIL_SHAPE(p->rows, nn_row_stride(p));
    uint32_t bytes = nn_padded(p->rows) * sizeof(float) + (p->frozen ? 1 : 2) * plane_size(p);
    hil_place(layout, p->values_in);
    hil_packed_weights(layout, p->name, &p->compact.weights, bytes, p->rows * p->columns);
    if (p->frozen) return;
    hil_place(layout, p->gradient_in);
    hil_buffer(layout, HIL_GRADIENTS, p->name, &p->compact.gradient, HIL_BFLOAT16, shape);
    hil_place(layout, p->moments_in);
    for (uint32_t i = 0; i < moments; i++)
        hil_buffer(layout, HIL_STATE, p->moment_names[i], &p->compact.moments[i], HIL_BFLOAT16,
                   shape);
}

void nn_quantized_start(const hil_job *job, nn_parameter *p, uint32_t stream) {
    float bound = nn_magnitude(p->centre) + p->spread;
    float scale = nn_scale_of_peak(nn_usable_peak(nn_bits_of(bound))), multiplier = 256 / scale;
    for (uint32_t row = 0; row < p->rows; row++) {
        nn_row_scales(p)[row] = scale;
        for (uint32_t i = 0; i < nn_row_stride(p); i++) {
            float value =
                i < p->columns ? nn_initial_value(job, p, stream, row * p->columns + i) : 0;
            uint32_t biased = (uint32_t)(nn_nearest(value * multiplier) + 128);
            nn_high_bytes(p)[row * nn_row_stride(p) + i] = (int8_t)(biased >> 8);
            if (!p->frozen) low_bytes(p)[row * nn_row_stride(p) + i] = (uint8_t)biased;
        }
        hil_yield(job->hil);
    }
}

/* ---- The update. The optimizer works on floats, a part of a row at a time. Its weights count last
 * places, and have NN_WEIGHT_OFFSET added, since the vector unit converts those quickly. ---- */

enum { SCALES, HIGH, LOW, GRADIENT, MOMENTS };

typedef struct {
    float values[PART], gradient[PART], moments[2][PART];
} workspace;

typedef struct {
    const nn_int8_kernel_set *kernels;
    nn_kernel_set float_kernels; /* with the quick Adam */
    nn_update update;
    uint32_t stride, moments, dither;
    workspace *spaces[NN_WORKERS];
} update_operands;

typedef struct {
    const update_operands *o;
    workspace *space;
    float *scale;
    int8_t *high;
    uint8_t *low;
} weight_row;

/* Returns a scale that suits a peak of so many last places. */
static float scale_for(const weight_row *r, float peak) {
    return nn_scale_of_peak(
        nn_usable_peak(nn_bits_of(peak * *r->scale * (HEADROOM / 256)) & INT32_MAX));
}

/* Converts the row to a new scale. It overwrites the workspace's gradient. */
static void rescale(const weight_row *r, float scale) {
    const nn_int8_kernel_set *k = r->o->kernels;
    float *values = r->space->gradient, factor = *r->scale / scale;
    for (uint32_t first = 0; first < r->o->stride; first += PART) {
        uint32_t n = nn_min(PART, r->o->stride - first);
        k->join_weights(values, r->high + first, r->low + first, n);
        k->shift_and_scale(values, -NN_WEIGHT_OFFSET, factor, NN_WEIGHT_OFFSET, n);
        k->split_weights(r->high + first, r->low + first, values, HALF_A_PLACE, n);
    }
    *r->scale = scale;
}

/* Stores the workspace's values in a part of the row, whose range it widens if they outgrow it.
 * Returns their peak. */
static uint32_t store_part(const weight_row *r, uint32_t first, uint32_t n) {
    const nn_int8_kernel_set *k = r->o->kernels;
    float *values = r->space->values;
    uint32_t peak = k->split_weights(r->high + first, r->low + first, values, r->o->dither >> 9, n);
    if (peak <= RANGE) return peak;
    k->shift_and_scale(values, -NN_WEIGHT_OFFSET, 1, 0, n);
    float scale = scale_for(r, nn_float_of(k->peak_of_floats(values, n)));
    k->shift_and_scale(values, 0, *r->scale / scale, NN_WEIGHT_OFFSET, n);
    rescale(r, scale);
    return k->split_weights(r->high + first, r->low + first, values, HALF_A_PLACE, n);
}

/* Runs the optimizer on the workspace, with its settings converted to the row's last places. */
static void descend(nn_worker *w, const weight_row *r, uint32_t n) {
    workspace *s = r->space;
    nn_update update = r->o->update;
    bool decays = update.optimizer.weight_decay != 0;
    float last_place = *r->scale * (1.0f / 256), places = 1 / last_place;
    update.step_size *= places;
    update.optimizer.lr *= places;
    update.optimizer.weight_decay *= last_place;
    if (decays) r->o->kernels->shift_and_scale(s->values, -NN_WEIGHT_OFFSET, 1, 0, n);
    nn_update_floats(w, &update, s->values, s->gradient, s->moments[0], s->moments[1], n);
    if (decays) r->o->kernels->shift_and_scale(s->values, 0, 1, NN_WEIGHT_OFFSET, n);
}

static void update_rows(nn_worker *w, const void *given, nn_span rows, const nn_view *views) {
    const update_operands *o = given;
    const nn_int8_kernel_set *k = o->kernels;
    nn_worker worker = {.id = w->id, .kernels = &o->float_kernels};
    workspace *s = o->spaces[w->id];
    for (uint32_t row = rows.first; row < nn_end_of(rows); row++) {
        weight_row r = {o, s, nn_item(&views[SCALES], row), nn_item(&views[HIGH], row),
                        nn_item(&views[LOW], row)};
        uint32_t peak = 0;
        for (uint32_t first = 0; first < o->stride; first += PART) {
            uint32_t n = nn_min(PART, o->stride - first);
            nn_bfloat16 *gradient = nn_item(&views[GRADIENT], row), *moments[2];
            k->join_weights(s->values, r.high + first, r.low + first, n);
            k->widen_bfloat16(s->gradient, gradient + first, n);
            for (uint32_t i = 0; i < o->moments; i++) {
                moments[i] = (nn_bfloat16 *)nn_item(&views[MOMENTS + i], row) + first;
                k->widen_bfloat16(s->moments[i], moments[i], n);
            }
            descend(&worker, &r, n);
            for (uint32_t i = 0; i < o->moments; i++)
                k->narrow_bfloat16(moments[i], s->moments[i], o->dither, n);
            peak = nn_max(peak, store_part(&r, first, n));
        }
        if (peak >= (uint32_t)(LEAST_SHARE * RANGE)) continue;
        float scale = scale_for(&r, (float)(peak / 128 + 2));
        if (scale < *r.scale) rescale(&r, scale);
    }
}

void nn_quantized_update(nn_pass *pass, nn_parameter *p, const nn_optimizer *optimizer) {
    uint32_t stride = nn_row_stride(p);
    nn_buffer room = pass->scratch;
    update_operands o = {
        .kernels = nn_trusted_int8_kernels(),
        .float_kernels = *pass->pool.workers[0].kernels,
        .update = nn_update_of(optimizer, pass->step),
        .stride = stride,
        .moments = nn_moment_count(optimizer),
        .dither = nn_dither(pass->step),
    };
    o.float_kernels.adam = o.kernels->quick_adam;
    for (unsigned id = 0; id < NN_WORKERS; id++)
        o.spaces[id] = nn_take_bytes(&room, sizeof(workspace));
    nn_loop loop = {
        .work = update_rows,
        .operands = &o,
        .items = p->rows,
        .item_cycles = 400 + stride * o.update.weight_cycles,
        .in_halves = true,
        .staging = room,
        .arrays = {NN_ARRAY(nn_row_scales(p), 1, NN_READ_WRITE),
                   NN_ARRAY(nn_high_bytes(p), stride, NN_READ_WRITE),
                   NN_ARRAY(low_bytes(p), stride, NN_READ_WRITE),
                   NN_ARRAY(p->compact.gradient, stride, NN_READ)},
    };
    for (uint32_t i = 0; i < o.moments; i++)
        loop.arrays[MOMENTS + i] = (nn_array)NN_ARRAY(p->compact.moments[i], stride, NN_READ_WRITE);
    nn_loop_run(&pass->pool, &loop);
}
