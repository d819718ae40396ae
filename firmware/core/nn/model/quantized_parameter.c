#include "quantized_parameter.h"

#include "operand.h"

#define PART 256u /* A row is updated this many weights at a time. */

/* A row keeps its scale until its peak outgrows the range, or falls below a share of it. The new
 * range then leaves some room to grow. */
#define LEAST_SHARE 0.75f
#define HEADROOM 1.125f

/* The weights' dither stays a little within half a last place, so that an unchanged weight keeps
 * its value in spite of float rounding. */
#define DITHER_RANGE 0.98f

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

void nn_quantized_begin_step(nn_pass *pass, nn_parameter *p) {
    p->compact.additions = 0;
    nn_clear(pass, (void *)p->compact.gradient, plane_size(p) / 2);
}

/* ---- The update, which is the float optimizer on a part of a row at a time ---- */

enum { SCALES, HIGH, LOW, GRADIENT, MOMENTS };

typedef struct {
    float values[PART], gradient[PART], moments[2][PART];
    int16_t integers[PART];
} workspace;

typedef struct {
    const nn_int8_kernel_set *kernels;
    const nn_update *update;
    uint32_t stride, moments, dither;
    float weight_dither;
    workspace *spaces[NN_WORKERS];
} update_operands;

typedef struct {
    const update_operands *o;
    workspace *space;
    float *scale;
    int8_t *high;
    uint8_t *low;
} weight_row;

static void decode(const weight_row *r, float *values, nn_span part) {
    const nn_int8_kernel_set *k = r->o->kernels;
    k->widen(r->space->integers, r->high + part.first, r->low + part.first, part.count);
    k->scale_int16(values, r->space->integers, *r->scale * (1.0f / 256), part.count);
}

static void encode(const weight_row *r, float *values, nn_span part, float scale, float dither) {
    r->o->kernels->split_weights(r->high + part.first, r->low + part.first, values, 256 / scale,
                                 dither, part.count);
}

/* Gives the row a range that suits this peak. It overwrites the workspace's gradient. */
static void rescale(const weight_row *r, float peak) {
    float scale = nn_scale_of_peak(nn_usable_peak(nn_bits_of(peak * HEADROOM)));
    for (uint32_t first = 0; first < r->o->stride; first += PART) {
        nn_span part = {first, nn_min(PART, r->o->stride - first)};
        decode(r, r->space->gradient, part);
        encode(r, r->space->gradient, part, scale, 0);
    }
    *r->scale = scale;
}

static void update_rows(nn_worker *w, const void *given, nn_span rows, const nn_view *views) {
    const update_operands *o = given;
    const nn_int8_kernel_set *k = o->kernels;
    workspace *s = o->spaces[w->id];
    for (uint32_t row = rows.first; row < nn_end_of(rows); row++) {
        weight_row r = {o, s, nn_item(&views[SCALES], row), nn_item(&views[HIGH], row),
                        nn_item(&views[LOW], row)};
        uint32_t row_peak = 0;
        for (uint32_t first = 0; first < o->stride; first += PART) {
            uint32_t n = nn_min(PART, o->stride - first);
            nn_bfloat16 *gradient = nn_item(&views[GRADIENT], row), *moments[2];
            decode(&r, s->values, (nn_span){first, n});
            k->widen_bfloat16(s->gradient, gradient + first, n);
            for (uint32_t i = 0; i < o->moments; i++) {
                moments[i] = (nn_bfloat16 *)nn_item(&views[MOMENTS + i], row) + first;
                k->widen_bfloat16(s->moments[i], moments[i], n);
            }
            nn_update_floats(w, o->update, s->values, s->gradient, s->moments[0], s->moments[1], n);
            for (uint32_t i = 0; i < o->moments; i++)
                k->narrow_bfloat16(moments[i], s->moments[i], o->dither, n);
            row_peak = nn_max(row_peak, k->peak_of_floats(s->values, n));
            if (!(nn_float_of(row_peak) <= 127 * *r.scale)) rescale(&r, nn_float_of(row_peak));
            encode(&r, s->values, (nn_span){first, n}, *r.scale, o->weight_dither);
        }
        float peak = nn_usable_peak(row_peak);
        if (peak < LEAST_SHARE * 127 * *r.scale) rescale(&r, peak);
    }
}

void nn_quantized_update(nn_pass *pass, nn_parameter *p, const nn_optimizer *optimizer) {
    nn_update update = nn_update_of(optimizer, pass->step);
    uint32_t stride = nn_row_stride(p), dither = nn_dither(pass->step);
    nn_buffer room = pass->scratch;
    update_operands o = {
        .kernels = nn_trusted_int8_kernels(),
        .update = &update,
        .stride = stride,
        .moments = nn_moment_count(optimizer),
        .dither = dither,
        .weight_dither = (float)((int32_t)dither - 32768) * (DITHER_RANGE / 65536),
    };
    for (unsigned id = 0; id < NN_WORKERS; id++)
        o.spaces[id] = nn_take_bytes(&room, sizeof(workspace));
    nn_loop loop = {
        .work = update_rows,
        .operands = &o,
        .items = p->rows,
        .item_cycles = 400 + stride * (18 + update.weight_cycles),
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
