/* All three products slide a window over a source image, a rectangle of positions at a time. Worker
 * 0 copies what a rectangle's windows cover into a tile, with the padding written out, so that the
 * arithmetic has no borders.
 *
 * The input's gradient is a convolution too: of d_out, with the filter reversed. A stride spreads
 * d_out's pixels apart there, with zeros between them. */
#include "depthwise.h"

#include "operand.h"

#define MATMUL_FILTERS 12u /* With this many filters for each channel, a matmul is as quick. */

enum { DOWN, ACROSS, AXES };
typedef enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT } product;

/* Position p's window starts at p * stride, and the source's pixel i lies at i * spread + shift. */
typedef struct {
    uint32_t positions, pixels, kernel, stride, dilation, spread;
    int32_t shift;
    uint32_t tile; /* the positions in a rectangle */
} axis;

typedef struct {
    uint32_t example;
    nn_span spans[AXES];
    nn_real *source, *values; /* its tiles; the second has a pixel for each position */
    bool exists;
} rectangle;

typedef struct {
    nn_pass *pass;
    const nn_convolution *layer;
    product product;
    const float *source, *image; /* The image is the result, or d_out for the weights' gradient. */
    axis axes[AXES];
    uint32_t taps, filters; /* Each input channel has this many filters. */
    nn_span channels;       /* of the output */
    uint32_t pixel;         /* the floats of one pixel in a tile */
    nn_real *filter, *bias; /* (taps, pixel) weights or their gradient, and (pixel) */
    rectangle last, now, next;
    const nn_batch_norm *norm;
} schedule;

static uint32_t extent(const axis *a, uint32_t positions) {
    return (positions - 1) * a->stride + (a->kernel - 1) * a->dilation + 1;
}

static axis axis_of(const nn_window *w, product p) {
    axis forward = {w->out,      w->in, w->kernel,           w->stride,
                    w->dilation, 1,     (int32_t)w->padding, w->out};
    int32_t shift = (int32_t)((w->kernel - 1) * w->dilation - w->padding);
    axis backward = {w->in, w->out, w->kernel, 1, w->dilation, w->stride, shift, w->in};
    return p == INPUT_GRADIENT ? backward : forward;
}

static uint32_t source_pixels(const axis axes[AXES]) {
    return extent(&axes[DOWN], axes[DOWN].tile) * extent(&axes[ACROSS], axes[ACROSS].tile);
}

static bool fits(const nn_pass *pass, const axis axes[AXES], uint32_t pixel) {
    uint32_t tiles = source_pixels(axes) + axes[DOWN].tile * axes[ACROSS].tile;
    uint32_t pixels = axes[DOWN].kernel * axes[ACROSS].kernel + 1 + 2 * tiles;
    return pixels <= pass->scratch.bytes / sizeof(float) / pixel;
}

bool nn_depthwise_suits(const nn_pass *pass, const nn_convolution *layer) {
    uint32_t filters = layer->out_channels / layer->groups;
    if (layer->groups == 1 || layer->groups != layer->in_channels || filters >= MATMUL_FILTERS)
        return false;
    axis axes[AXES] = {axis_of(&layer->height, FORWARD), axis_of(&layer->width, FORWARD)};
    axes[DOWN].tile = axes[ACROSS].tile = 1;
    return fits(pass, axes, NN_LANES);
}

/* Whole lines of whole pixels are the cheapest to move, so the rectangles first lose lines. They
 * keep whole lines or become part of one, so that sums run over the positions in order. */
static void choose_tiles(schedule *s) {
    axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    s->pixel = nn_padded(s->layer->out_channels);
    while (!fits(s->pass, s->axes, s->pixel)) {
        if (down->tile > 1)
            down->tile = nn_min(down->tile - 1, (3 * down->tile + 3) / 4);
        else if (s->pixel > NN_LANES && (across->tile <= 8 || s->pixel > 32))
            s->pixel = nn_padded(s->pixel / 2);
        else
            across->tile = (across->tile + 1) / 2;
    }
}

static nn_span span_at(const axis *a, uint32_t first) {
    return (nn_span){first, nn_min(a->tile, a->positions - first)};
}

static bool advance(const axis *a, nn_span *span) {
    *span = span_at(a, nn_end_of(*span) < a->positions ? nn_end_of(*span) : 0);
    return span->first > 0;
}

/* ---- Moving the tiles ---- */

/* Returns the source's pixels that the windows of these positions cover, and sets *place to where
 * the first of them lies in the tile. */
static nn_span covered(const axis *a, nn_span positions, uint32_t *place) {
    int32_t start = (int32_t)(positions.first * a->stride) - a->shift;
    int32_t stop = start + (int32_t)extent(a, positions.count);
    uint32_t first = start > 0 ? ((uint32_t)start + a->spread - 1) / a->spread : 0;
    uint32_t end = stop > 0 ? nn_min(((uint32_t)stop + a->spread - 1) / a->spread, a->pixels) : 0;
    *place = first * a->spread - (uint32_t)start;
    return (nn_span){first, end > first ? end - first : 0};
}

static uint32_t source_width(const schedule *s, const rectangle *r) {
    return extent(&s->axes[ACROSS], r->spans[ACROSS].count);
}

static void load_source(const schedule *s, const nn_kernel_set *kernels, const rectangle *r) {
    const axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    uint32_t width = source_width(s, r), top, left;
    uint32_t floats = extent(down, r->spans[DOWN].count) * width * s->pixel;
    nn_span ys = covered(down, r->spans[DOWN], &top), xs = covered(across, r->spans[ACROSS], &left);
    kernels->copy_block(&(nn_block){r->source, NULL, 0, 0, 1, floats});
    if (xs.count == 0 || ys.count == 0) return;

    /* An input channel is repeated for each of its filters. */
    uint32_t repeats = s->product == INPUT_GRADIENT ? 1 : s->filters;
    uint32_t stored = s->layer->out_channels / repeats,
             together = repeats > 1 ? 1 : s->channels.count;
    uint32_t first = (r->example * down->pixels + ys.first) * across->pixels + xs.first;
    for (uint32_t c = 0; c < s->channels.count; c += together)
        kernels->move_blocks(
            &(nn_blocks){{r->source + (top * width + left) * s->pixel + c,
                          s->source + first * stored + (s->channels.first + c) / repeats,
                          across->spread * s->pixel, stored, xs.count, together},
                         ys.count,
                         down->spread * width * s->pixel,
                         across->pixels * stored,
                         false});
}

static uint32_t positions_of(const rectangle *r) {
    return r->spans[DOWN].count * r->spans[ACROSS].count;
}

static uint32_t first_position(const schedule *s, const rectangle *r) {
    uint32_t line = r->example * s->axes[DOWN].positions + r->spans[DOWN].first;
    return line * s->axes[ACROSS].positions + r->spans[ACROSS].first;
}

static void store_values(const schedule *s, const nn_kernel_set *kernels, const rectangle *r) {
    /* An input channel's gradient is the sum over its filters. */
    uint32_t summed = s->product == INPUT_GRADIENT ? s->filters : 1;
    uint32_t stored = s->layer->out_channels / summed,
             together = summed > 1 ? 1 : s->channels.count;
    float *pixels = (float *)s->image + first_position(s, r) * stored;
    for (uint32_t c = 0; c < s->channels.count; c += together) {
        uint32_t channel = s->channels.first + c;
        (channel % summed ? kernels->add_block : kernels->copy_block)(&(nn_block){
            pixels + channel / summed, r->values + c, stored, s->pixel, positions_of(r), together});
    }
}

static void move_tiles(nn_worker *w, const schedule *s) {
    const rectangle *next = &s->next;
    if (s->last.exists && s->product != WEIGHT_GRADIENT) store_values(s, w->kernels, &s->last);
    if (!next->exists) return;
    load_source(s, w->kernels, next);
    if (s->product == WEIGHT_GRADIENT)
        nn_operand_load(w->kernels,
                        (nn_matrix){next->values, positions_of(next), s->channels.count, s->pixel},
                        &(nn_operand){.at = s->image, .stride = s->layer->out_channels},
                        first_position(s, next), s->channels.first);
}

static uint32_t move_cycles(const schedule *s) {
    nn_operand source = {.at = s->source, .stride = s->layer->out_channels}, image = source;
    image.at = s->image;
    uint32_t positions = positions_of(&s->now), channels = s->channels.count;
    uint32_t fresh = positions * s->axes[DOWN].stride * s->axes[ACROSS].stride /
                     (s->axes[DOWN].spread * s->axes[ACROSS].spread);
    return nn_operand_cycles(s->pass, &source, fresh, channels, NN_READ) +
           source_pixels(s->axes) * s->pixel * (s->filters > 1 ? 3 : 1) +
           nn_operand_cycles(s->pass, &image, positions, channels,
                             s->product == WEIGHT_GRADIENT ? NN_READ : NN_WRITE);
}

static void fold_norm(const schedule *s) {
    float *slopes = s->next.values; /* Nothing is there yet. */
    uint32_t count = s->channels.count;
    for (uint32_t i = 0; i < count; i++) slopes[i] = 1;
    nn_batch_norm_fold(s->norm, s->channels, slopes, s->bias);
    for (float *tap = s->filter; tap < s->bias; tap += s->pixel)
        for (uint32_t i = 0; i < count; i++) tap[i] *= slopes[i];
}

static void begin_channels(nn_worker *w, const void *given) {
    const schedule *s = given;
    const nn_parameter *weight = s->layer->weight;
    nn_operand filters = {s->product == WEIGHT_GRADIENT ? weight->gradient : weight->values,
                          s->taps, .transposed = true};
    nn_matrix tile = {s->filter, s->taps, s->channels.count, s->pixel};
    nn_operand_load(w->kernels, tile, &filters, 0, s->channels.first);
    tile.at = s->bias, tile.rows = 1;
    if (s->product == FORWARD && s->layer->bias)
        nn_operand_load(w->kernels, tile, &(nn_operand){.at = s->layer->bias->values}, 0,
                        s->channels.first);
    else
        w->kernels->copy_block(&(nn_block){s->bias, NULL, 0, 0, 1, s->pixel});
    if (s->norm) fold_norm(s);
    move_tiles(w, s);
}

static void end_channels(nn_worker *w, const void *given) {
    const schedule *s = given;
    move_tiles(w, s);
    if (s->product != WEIGHT_GRADIENT) return;
    float *gradient = s->layer->weight->gradient + s->channels.first * s->taps;
    w->kernels->transpose_block(
        &(nn_block){gradient, s->filter, s->taps, s->pixel, s->taps, s->channels.count});
}

/* ---- The arithmetic ---- */

/* Returns the source's pixels that lie these many apart. */
static nn_grid source_grid(const schedule *s, uint32_t down, uint32_t across) {
    return (nn_grid){s->now.source, (int32_t)(down * source_width(s, &s->now) * s->pixel),
                     (int32_t)(across * s->pixel)};
}

/* Where the source was spread, only every so many of a window's taps fall on its pixels. */
static uint32_t tap_step(const axis *a) { return a->dilation == 1 ? a->spread : 1; }

static nn_span taps_on_pixels(const axis *a, uint32_t position) {
    int32_t step = (int32_t)tap_step(a), behind = (a->shift - (int32_t)position) % step;
    uint32_t first = (uint32_t)(behind < 0 ? behind + step : behind);
    return (nn_span){first,
                     first < a->kernel ? nn_divide_up(a->kernel - first, (uint32_t)step) : 0};
}

static void convolve(nn_worker *w, const schedule *s, nn_span positions) {
    const axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    int32_t tap = s->product == FORWARD ? (int32_t)s->pixel : -(int32_t)s->pixel;
    nn_grid filter = {s->filter + (tap < 0 ? s->taps - 1 : 0) * s->pixel,
                      (int32_t)across->kernel * tap, tap};
    nn_grid corners = source_grid(s, down->stride, across->stride);
    nn_real *out = s->now.values + positions.first * s->pixel;
    nn_window_sum sum = {
        out,
        source_grid(s, down->dilation * tap_step(down), across->dilation * tap_step(across)),
        {filter.at, filter.down * (int32_t)tap_step(down), tap * (int32_t)tap_step(across)},
        down->kernel,
        across->kernel,
        nn_padded(s->channels.count)};
    w->kernels->copy_block(&(nn_block){out, s->bias, s->pixel, 0, positions.count, s->pixel});
    uint32_t width = s->now.spans[ACROSS].count;
    bool skips_taps = tap_step(down) * tap_step(across) > 1;
    for (uint32_t p = positions.first; p < nn_end_of(positions); p++, sum.out += s->pixel) {
        uint32_t y = p / width, x = p - y * width;
        if (skips_taps) {
            nn_span ys = taps_on_pixels(down, s->now.spans[DOWN].first + y);
            nn_span xs = taps_on_pixels(across, s->now.spans[ACROSS].first + x);
            if (ys.count == 0 || xs.count == 0) continue;
            sum.b.at = nn_grid_row(&filter, ys.first, xs.first);
            sum.height = ys.count, sum.width = xs.count;
            y += ys.first, x += xs.first;
        }
        sum.a.at = nn_grid_row(&corners, y, x);
        w->kernels->sum_window(&sum);
    }
    if (s->product == FORWARD && (s->norm ? s->norm->relu : s->layer->relu))
        w->kernels->rectify(out, out, out, positions.count * s->pixel);
}

static void add_to_gradient(nn_worker *w, const schedule *s, nn_span taps) {
    const axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    uint32_t width = s->now.spans[ACROSS].count;
    nn_grid corners = source_grid(s, down->dilation, across->dilation);
    nn_window_sum sum = {s->filter + taps.first * s->pixel,
                         source_grid(s, down->stride, across->stride),
                         {s->now.values, (int32_t)(width * s->pixel), (int32_t)s->pixel},
                         s->now.spans[DOWN].count,
                         width,
                         nn_padded(s->channels.count)};
    for (uint32_t tap = taps.first; tap < nn_end_of(taps); tap++, sum.out += s->pixel) {
        sum.a.at = nn_grid_row(&corners, tap / across->kernel, tap % across->kernel);
        w->kernels->sum_window(&sum);
    }
}

static void run_round(nn_worker *w, const void *given) {
    const schedule *s = given;
    bool by_tap = s->product == WEIGHT_GRADIENT;
    uint32_t items = by_tap ? s->taps : positions_of(&s->now),
             terms = by_tap ? positions_of(&s->now)
                            : s->taps / (tap_step(&s->axes[DOWN]) * tap_step(&s->axes[ACROSS]));
    uint32_t cycles = (2 * terms + 4) * s->pixel + 80;
    nn_span mine = nn_partition_at(w, items, nn_items_beside_moves(items, cycles, move_cycles(s)));
    if (w->id == 0) move_tiles(w, s);
    if (mine.count > 0) (by_tap ? add_to_gradient : convolve)(w, s, mine);
}

static void run_channels(schedule *s) {
    const axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    uint32_t source_floats = source_pixels(s->axes) * s->pixel;
    uint32_t both_floats = source_floats + down->tile * across->tile * s->pixel;
    nn_real *tiles = s->bias + s->pixel;
    s->last.exists = s->now.exists = false;
    s->next =
        (rectangle){0, {span_at(down, 0), span_at(across, 0)}, tiles, tiles + source_floats, true};
    nn_pool_run_once(&s->pass->pool, begin_channels, s);
    for (;;) {
        s->last = s->now;
        s->now = s->next;
        if (!s->now.exists) break;
        rectangle *next = &s->next;
        if (!advance(across, &next->spans[ACROSS]) && !advance(down, &next->spans[DOWN]))
            next->exists = ++next->example < s->pass->examples;
        next->source = next->source == tiles ? tiles + both_floats : tiles;
        next->values = next->source + source_floats;
        nn_pool_run(&s->pass->pool, run_round, s);
    }
    nn_pool_run_once(&s->pass->pool, end_channels, s);
}

static void run(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm, product p,
                const float *image, const float *source) {
    schedule s = {pass,
                  layer,
                  p,
                  source,
                  image,
                  {axis_of(&layer->height, p), axis_of(&layer->width, p)},
                  .taps = layer->height.kernel * layer->width.kernel,
                  .filters = layer->out_channels / layer->groups,
                  .filter = pass->scratch.at,
                  .norm = norm};
    choose_tiles(&s);
    s.bias = s.filter + s.taps * s.pixel;
    for (uint32_t first = 0; first < layer->out_channels; first += s.pixel) {
        s.channels = (nn_span){first, nn_min(s.pixel, layer->out_channels - first)};
        run_channels(&s);
    }
}

void nn_depthwise_forward(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm,
                          float *out, const float *in) {
    run(pass, layer, norm, FORWARD, out, in);
}

void nn_depthwise_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                           const float *d_out, const float *in) {
    if (d_in) run(pass, layer, NULL, INPUT_GRADIENT, d_in, d_out);
    if (!layer->weight->frozen) run(pass, layer, NULL, WEIGHT_GRADIENT, d_out, in);
}
