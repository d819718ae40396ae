/* All three products slide a window over a source image, a rectangle of positions at a time. Worker
 * 0 copies what a rectangle's windows cover into a tile, with the padding written out, so that the
 * arithmetic has no borders.
 *
 * The input's gradient is a convolution too: of d_out, with the filter reversed. A stride spreads
 * d_out's pixels apart there, with zeros between them. */
#include "depthwise.h"

#include "operand.h"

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
    uint32_t taps;
    nn_span channels;
    uint32_t pixel;         /* the floats of one pixel in a tile */
    nn_real *filter, *bias; /* (taps, pixel) weights or their gradient, and (pixel) */
    rectangle last, now, next;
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
    if (layer->groups == 1 || layer->groups != layer->in_channels ||
        layer->groups != layer->out_channels)
        return false;
    axis axes[AXES] = {axis_of(&layer->height, FORWARD), axis_of(&layer->width, FORWARD)};
    axes[DOWN].tile = axes[ACROSS].tile = 1;
    return fits(pass, axes, NN_LANES);
}

/* Whole lines of whole pixels are the cheapest to move, so the rectangles first lose lines. They
 * keep whole lines or become part of one, so that sums run over the positions in order. */
static void choose_tiles(schedule *s) {
    axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    s->pixel = nn_padded(s->layer->groups);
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
    uint32_t width = source_width(s, r), top, left, channels = s->layer->groups;
    uint32_t floats = extent(down, r->spans[DOWN].count) * width * s->pixel;
    nn_span ys = covered(down, r->spans[DOWN], &top), xs = covered(across, r->spans[ACROSS], &left);
    kernels->copy_block(&(nn_block){r->source, NULL, 0, 0, 1, floats});
    for (uint32_t y = 0; y < ys.count && xs.count > 0; y++) {
        uint32_t first = (r->example * down->pixels + ys.first + y) * across->pixels + xs.first;
        kernels->copy_block(
            &(nn_block){r->source + ((top + y * down->spread) * width + left) * s->pixel,
                        s->source + first * channels + s->channels.first, across->spread * s->pixel,
                        channels, xs.count, s->channels.count});
    }
}

static uint32_t positions_of(const rectangle *r) {
    return r->spans[DOWN].count * r->spans[ACROSS].count;
}

static nn_matrix values_of(const schedule *s, const rectangle *r) {
    return (nn_matrix){r->values, positions_of(r), s->channels.count, s->pixel};
}

static uint32_t first_position(const schedule *s, const rectangle *r) {
    uint32_t line = r->example * s->axes[DOWN].positions + r->spans[DOWN].first;
    return line * s->axes[ACROSS].positions + r->spans[ACROSS].first;
}

static void move_tiles(nn_worker *w, const schedule *s) {
    nn_operand image = {.at = s->image, .stride = s->layer->groups};
    const rectangle *last = &s->last, *next = &s->next;
    if (last->exists && s->product != WEIGHT_GRADIENT)
        nn_operand_store(w->kernels, &image, values_of(s, last), first_position(s, last),
                         s->channels.first);
    if (!next->exists) return;
    load_source(s, w->kernels, next);
    if (s->product == WEIGHT_GRADIENT)
        nn_operand_load(w->kernels, values_of(s, next), &image, first_position(s, next),
                        s->channels.first);
}

static uint32_t move_cycles(const schedule *s) {
    nn_operand source = {.at = s->source, .stride = s->layer->groups}, image = source;
    image.at = s->image;
    uint32_t positions = positions_of(&s->now), channels = s->channels.count;
    uint32_t fresh = positions * s->axes[DOWN].stride * s->axes[ACROSS].stride /
                     (s->axes[DOWN].spread * s->axes[ACROSS].spread);
    return nn_operand_cycles(s->pass, &source, fresh, channels, NN_READ) +
           source_pixels(s->axes) * s->pixel +
           nn_operand_cycles(s->pass, &image, positions, channels,
                             s->product == WEIGHT_GRADIENT ? NN_READ : NN_WRITE);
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

static void convolve(nn_worker *w, const schedule *s, nn_span positions) {
    const axis *down = &s->axes[DOWN], *across = &s->axes[ACROSS];
    int32_t tap = (int32_t)s->pixel, line = (int32_t)across->kernel * tap;
    nn_grid filter = {s->filter, line, tap},
            reversed = {s->filter + (s->taps - 1) * s->pixel, -line, -tap};
    nn_grid corners = source_grid(s, down->stride, across->stride);
    nn_window_sum sum = {s->now.values + positions.first * s->pixel,
                         source_grid(s, down->dilation, across->dilation),
                         s->product == FORWARD ? filter : reversed,
                         down->kernel,
                         across->kernel,
                         nn_padded(s->channels.count)};
    w->kernels->copy_block(&(nn_block){sum.out, s->bias, s->pixel, 0, positions.count, sum.n});
    uint32_t width = s->now.spans[ACROSS].count;
    for (uint32_t p = positions.first; p < nn_end_of(positions); p++, sum.out += s->pixel) {
        sum.a.at = nn_grid_row(&corners, p / width, p % width);
        w->kernels->sum_window(&sum);
        if (s->product == FORWARD && s->layer->relu) nn_rectify(sum.out, sum.n);
    }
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
             terms = by_tap ? positions_of(&s->now) : s->taps;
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

static void run(nn_pass *pass, const nn_convolution *layer, product p, const float *image,
                const float *source) {
    schedule s = {pass,
                  layer,
                  p,
                  source,
                  image,
                  {axis_of(&layer->height, p), axis_of(&layer->width, p)},
                  .taps = layer->height.kernel * layer->width.kernel,
                  .filter = pass->scratch.at};
    choose_tiles(&s);
    s.bias = s.filter + s.taps * s.pixel;
    for (uint32_t first = 0; first < layer->groups; first += s.pixel) {
        s.channels = (nn_span){first, nn_min(s.pixel, layer->groups - first)};
        run_channels(&s);
    }
}

void nn_depthwise_forward(nn_pass *pass, const nn_convolution *layer, float *out, const float *in) {
    run(pass, layer, FORWARD, out, in);
}

void nn_depthwise_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                           const float *d_out, const float *in) {
    if (d_in) run(pass, layer, INPUT_GRADIENT, d_in, d_out);
    if (!layer->weight->frozen) run(pass, layer, WEIGHT_GRADIENT, d_out, in);
}
