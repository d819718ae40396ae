#include "quantized_patches.h"

#include "quantized_parameter.h"

/* ---- Geometry ---- */

static nn_patch_axis axis_of(const nn_window *w, bool backwards) {
    int32_t in = (int32_t)w->in, out = (int32_t)w->out, taps = (int32_t)w->kernel;
    int32_t stride = (int32_t)w->stride, padding = (int32_t)w->padding, step = (int32_t)w->dilation;
    if (!backwards) return (nn_patch_axis){in, out, taps, stride, -padding, step, 1, 1};
    int32_t period = 1;
    while (period * step % stride) period++;
    return (nn_patch_axis){out, in, taps, 1, padding - (taps - 1) * step, step, stride, period};
}

/* Returns the runs of an axis's taps, each of which has `length` bytes in a patch. The source's
 * indices are `stride` bytes apart. */
static nn_byte_runs runs_along(const nn_patch_axis *a, int32_t length, int32_t stride) {
    return (nn_byte_runs){length, a->taps, a->period * length,
                          a->period * a->step / a->divisor * stride};
}

/* An image of one line is taken as one column, which has the same layout but allows narrow bands.
 */
static nn_int8_patches patches_of(nn_buffer *room, const nn_convolution *layer, uint32_t images,
                                  const float *source, bool backwards) {
    bool one_line = layer->height.in == 1 && layer->height.out == 1 && layer->height.kernel == 1;
    nn_int8_patches p = {
        .kernels = nn_trusted_int8_kernels(),
        .y = axis_of(one_line ? &layer->width : &layer->height, backwards),
        .x = axis_of(one_line ? &layer->height : &layer->width, backwards),
        .images = images,
        .channels = backwards ? layer->out_channels : layer->in_channels,
        .source = source,
        .peak_bits = nn_take_bytes(room, NN_WORKERS * images * sizeof(uint32_t)),
    };
    p.positions = images * (uint32_t)(p.y.target * p.x.target);
    p.group_channels = p.channels / layer->groups;
    p.unbroken_lines = p.x.divisor == 1 && (p.x.taps == 1 || (p.x.step == 1 && layer->groups == 1));
    bool whole_lines = p.x.taps == p.x.source && p.y.step == 1 && layer->groups == 1;
    p.unbroken_patches = p.unbroken_lines && (p.y.taps == 1 || whole_lines);
    int32_t pixel = (int32_t)p.channels, tap = (int32_t)p.group_channels;
    p.taps = runs_along(&p.x, tap, pixel);
    p.lines = runs_along(&p.y, p.x.taps * tap, p.x.source * pixel);
    return p;
}

nn_int8_patches nn_input_patches(nn_buffer *room, const nn_convolution *layer, uint32_t images,
                                 const float *in) {
    return patches_of(room, layer, images, in, false);
}

nn_int8_patches nn_gradient_patches(nn_buffer *room, const nn_convolution *layer, uint32_t images,
                                    const float *d_out) {
    nn_int8_patches p = patches_of(room, layer, images, d_out, true);
    uint32_t padded = nn_padded(p.channels), bytes = (1 + NN_WORKERS) * padded * sizeof(float);
    p.factors = __builtin_memset(nn_take_bytes(room, bytes), 0, bytes);
    __builtin_memcpy(p.factors, nn_row_scales(layer->weight), p.channels * sizeof(float));
    for (uint32_t id = 0; id < NN_WORKERS; id++) p.scaled[id] = p.factors + (1 + id) * padded;
    return p;
}

static uint32_t image_pixels(const nn_int8_patches *p) {
    return (uint32_t)(p->y.source * p->x.source);
}

/* Returns the source's pixels that some positions may see, in whole lines. */
static nn_span pixels_seen(const nn_int8_patches *p, nn_span positions) {
    const nn_patch_axis *y = &p->y;
    nn_position first = nn_position_of(p, positions.first);
    nn_position last = nn_position_of(p, nn_end_of(positions) - 1);
    int32_t top = first.y * y->stride + y->offset;
    int32_t bottom = last.y * y->stride + y->offset + (y->taps - 1) * y->step;
    uint32_t start = first.image * image_pixels(p) +
                     (uint32_t)(nn_clamped(top / y->divisor, 0, y->source) * p->x.source);
    uint32_t end = last.image * image_pixels(p) +
                   (uint32_t)(nn_clamped(bottom / y->divisor + 1, 0, y->source) * p->x.source);
    return (nn_span){start, end - start};
}

/* A matmul may read a vector past a patch's end. */
static uint32_t bytes_for(const nn_int8_patches *p, uint32_t pixels) {
    return nn_in_lanes(pixels * p->channels) + NN_INT8_LANES;
}

uint32_t nn_least_band_bytes(const nn_int8_patches *p) {
    int32_t reach = (p->y.taps - 1) * p->y.step;
    return bytes_for(p, (uint32_t)(nn_clamped(reach + 1, 1, p->y.source) * p->x.source));
}

uint32_t nn_band_bytes(const nn_int8_patches *p, uint32_t block) {
    uint32_t most = 1;
    for (uint32_t first = 0; first < p->positions; first += block) {
        nn_span positions = {first, nn_min(block, p->positions - first)};
        most = nn_max(most, pixels_seen(p, positions).count);
    }
    return bytes_for(p, most);
}

/* ---- Quantizing the source ---- */

/* Leaves a pixel, times the factors, in the worker's `scaled`. Returns the bits of its peak. */
static uint32_t scale_pixel(const nn_int8_patches *p, unsigned worker, const float *pixel) {
    uint32_t bytes = p->channels * sizeof *pixel;
    if (bytes % 16 == 0)
        p->kernels->copy(p->scaled[worker], pixel, bytes);
    else
        __builtin_memcpy(p->scaled[worker], pixel, bytes);
    return nn_bits_of(p->kernels->scale_columns(p->scaled[worker], 0, 1, p->factors, p->channels));
}

/* Returns how many pixels from `pixel` on, and before `end`, can be taken in one go. */
static uint32_t run_length(const nn_int8_patches *p, uint32_t pixel, uint32_t end) {
    return p->factors ? 1 : nn_min(end - pixel, image_pixels(p) - pixel % image_pixels(p));
}

static void raise_peaks(nn_worker *w, const void *given, nn_span pixels, const nn_view *views) {
    const nn_int8_patches *p = given;
    for (uint32_t pixel = pixels.first, count; pixel < nn_end_of(pixels); pixel += count) {
        count = run_length(p, pixel, nn_end_of(pixels));
        const float *in = nn_item(views, pixel);
        uint32_t *peak = &p->peak_bits[w->id * p->images + pixel / image_pixels(p)];
        *peak = nn_max(*peak, p->factors ? scale_pixel(p, w->id, in)
                                         : nn_peak_bits(p->kernels, in, count * p->channels));
    }
}

static void loop_over_pixels(nn_pass *pass, const nn_int8_patches *p, nn_loop_work *work,
                             nn_span pixels, uint32_t element_cycles) {
    nn_loop_run(
        &pass->pool,
        &(nn_loop){
            .work = work,
            .operands = p,
            .items = pixels.count,
            .item_cycles = (element_cycles + (p->factors ? 5 : 0)) * p->channels,
            .staging = p->staging,
            .arrays = {NN_ARRAY(p->source + pixels.first * p->channels, p->channels, NN_READ)},
        });
}

void nn_find_peaks(nn_pass *pass, nn_int8_patches *p) {
    uint32_t *bits = __builtin_memset(p->peak_bits, 0, NN_WORKERS * p->images * sizeof *bits);
    loop_over_pixels(pass, p, raise_peaks, (nn_span){0, p->images * image_pixels(p)}, 1);
    for (uint32_t i = 0; i < p->images; i++)
        bits[i] = nn_bits_of(nn_usable_peak(nn_max(bits[i], bits[p->images + i])));
}

/* Quantizes the pixels at `in`, which are these pixels of the source. */
static void quantize_pixels(const nn_int8_patches *p, unsigned worker, int8_t *out, const float *in,
                            nn_span pixels) {
    float multiplier = 0;
    for (uint32_t pixel = pixels.first; pixel < nn_end_of(pixels);) {
        uint32_t count = run_length(p, pixel, nn_end_of(pixels)), n = count * p->channels;
        if (pixel == pixels.first || pixel % image_pixels(p) == 0)
            multiplier = 127 / nn_image_peak(p, pixel / image_pixels(p));
        if (p->factors) scale_pixel(p, worker, in);
        nn_quantize(p->kernels, out, p->factors ? p->scaled[worker] : in, multiplier, n);
        pixel += count, in += n, out += n;
    }
}

static void fill_pixels(nn_worker *w, const void *given, nn_span items, const nn_view *views) {
    const nn_int8_patches *p = given;
    quantize_pixels(p, w->id, p->band + items.first * p->channels, nn_item(views, items.first),
                    (nn_span){p->first_pixel + items.first, items.count});
}

void nn_fill_band(nn_pass *pass, nn_int8_patches *p, nn_span positions) {
    nn_span pixels = pixels_seen(p, positions);
    p->first_pixel = pixels.first;
    if (pixels.count > 0) loop_over_pixels(pass, p, fill_pixels, pixels, 6);
}

void nn_log_source(nn_pass *pass, const nn_int8_patches *p) {
    nn_rounding_entry entry =
        nn_log_rounding(pass, (nn_rounding_header){p->images, image_pixels(p), p->channels});
    if (!entry.peaks) return;
    __builtin_memcpy(entry.peaks, p->peak_bits, p->images * sizeof *entry.peaks);
    for (uint32_t pixel = 0; pixel < p->images * image_pixels(p); pixel++) {
        quantize_pixels(p, 0, p->band, p->source + pixel * p->channels, (nn_span){pixel, 1});
        nn_copy_lowest_bits(entry.bits + pixel * nn_bytes_of_bits(p->channels), p->band,
                            p->channels);
    }
}

/* ---- Gathering a patch ---- */

/* These are the taps along an axis that see the source, and the index that the first one sees. */
typedef struct {
    int32_t first, count, index;
} seeing_taps;

/* Returns whether each tap sees the source, if the first has this numerator. */
static inline bool is_inside(const nn_patch_axis *a, int32_t numerator) {
    return a->divisor == 1 && numerator >= 0 && numerator + (a->taps - 1) * a->step < a->source;
}

static inline seeing_taps taps_that_see(const nn_patch_axis *a, int32_t numerator) {
    int32_t first = numerator < 0 ? (a->step - 1 - numerator) / a->step : 0;
    numerator += first * a->step;
    for (; first < a->taps && numerator % a->divisor; first++) numerator += a->step;
    int32_t ahead = (a->source - 1) * a->divisor - numerator;
    if (first >= a->taps || ahead < 0) return (seeing_taps){0, 0, 0};
    uint32_t further = nn_min((uint32_t)(ahead / a->step), (uint32_t)(a->taps - 1 - first));
    return (seeing_taps){first, (int32_t)further / a->period + 1, numerator / a->divisor};
}

/* Copies runs to a patch's columns from `start` on, as far as those are below `wanted`. */
static __attribute__((noinline)) void copy_clipped(int8_t *buffer, int32_t wanted, int32_t start,
                                                   const int8_t *from, const nn_byte_runs *runs) {
    for (int32_t i = 0; i < runs->count && start < wanted; i++, start += runs->to_step) {
        int32_t first = start > 0 ? start : 0, end = nn_clamped(start + runs->length, 0, wanted);
        if (end > first)
            nn_copy_runs(buffer + first, from + i * runs->from_step + (first - start),
                         &(nn_byte_runs){.length = end - first, .count = 1});
    }
}

/* `image` is the band's offset of the image's first pixel, in the group's first channel. */
static __attribute__((noinline)) void gather(const nn_int8_patches *p, int8_t *buffer,
                                             int32_t image, int32_t top, int32_t left,
                                             nn_span columns) {
    seeing_taps y = taps_that_see(&p->y, top), x = taps_that_see(&p->x, left);
    if (y.count < p->y.taps || x.count < p->x.taps) __builtin_memset(buffer, 0, columns.count);
    if (y.count == 0 || x.count == 0) return;
    int32_t from = image + (y.index * p->x.source + x.index) * (int32_t)p->channels;
    int32_t start = y.first * p->lines.length + x.first * p->taps.length - (int32_t)columns.first;
    nn_byte_runs runs = {p->taps.length, x.count, p->taps.to_step, p->taps.from_step};
    if (p->unbroken_lines) {
        runs = (nn_byte_runs){x.count * runs.length, y.count, p->lines.to_step, p->lines.from_step};
        y.count = 1;
    }
    bool is_whole = columns.count == nn_patch_length(p);
    for (; y.count--; start += p->lines.to_step, from += p->lines.from_step)
        if (is_whole)
            nn_copy_runs(buffer + start, p->band + from, &runs);
        else
            copy_clipped(buffer, (int32_t)columns.count, start, p->band + from, &runs);
}

const int8_t *nn_patch(const nn_int8_patches *p, int8_t *buffer, const nn_position *at,
                       uint32_t group, nn_span columns) {
    int32_t top = at->y * p->y.stride + p->y.offset, left = at->x * p->x.stride + p->x.offset;
    int32_t channels = (int32_t)p->channels;
    int32_t image = (int32_t)(at->image * image_pixels(p) - p->first_pixel) * channels +
                    (int32_t)(group * p->group_channels);
    if (p->unbroken_lines && is_inside(&p->y, top) && is_inside(&p->x, left)) {
        const int8_t *from = p->band + (image + (top * p->x.source + left) * channels);
        if (p->unbroken_patches) {
            from += columns.first;
            if ((uintptr_t)from % 16 == 0) return from;
            int32_t length = (int32_t)nn_round_up(columns.count, 4);
            nn_copy_runs(buffer, from, &(nn_byte_runs){.length = length, .count = 1});
            return buffer;
        }
        if (columns.count == nn_patch_length(p)) {
            nn_copy_runs(buffer, from, &p->lines);
            return buffer;
        }
    }
    gather(p, buffer, image, top, left, columns);
    return buffer;
}
