/* The output and the input's gradient are the same kind of product: patches times a tile of
 * weights. The sums are exact, so neither the bands nor the tiles change a result. */
#include "quantized.h"

#include "quantized_parameter.h"
#include "quantized_patches.h"
#include "tiled_matmul.h"

#define MOST_IMAGES 256u /* More are taken in parts, which bounds the room for their peaks. */
#define MOST_TILE_ROWS 128u
#define MATVEC_ROWS 4u /* The kernel takes a multiple of this many rows. */

typedef struct {
    const nn_convolution *layer;
    nn_int8_patches patches;
    const nn_batch_norm *norm; /* NULL unless one is folded in */
    bool backwards, relu;
    float *out;
    uint32_t out_channels; /* of all the groups */
    uint32_t depth;        /* a patch's length, with padding */
    struct {
        int8_t *patch;
        int32_t *sums;
        float *results;
    } workers[NN_WORKERS];
    int8_t *tile_buffer;

    /* A tile gives these channels of one group, for the block of positions from `first_position`.
     */
    uint32_t first_position, group;
    nn_span channels;
    const int8_t *tile;
    float *scales, *biases;
} product;

static void multiply_patches(nn_worker *w, const void *given, nn_span items, const nn_view *views) {
    const product *o = given;
    const nn_int8_patches *p = &o->patches;
    const nn_int8_kernel_set *k = p->kernels;
    int32_t *sums = o->workers[w->id].sums;
    uint32_t n = o->channels.count;
    nn_span columns = {0, nn_patch_length(p)};
    nn_position at = nn_position_of(p, o->first_position + items.first);
    for (uint32_t item = items.first; item < nn_end_of(items); item++, nn_next_position(p, &at)) {
        const int8_t *patch = nn_patch(p, o->workers[w->id].patch, &at, o->group, columns);
        k->matvec(sums, o->tile, o->depth, nn_round_up(n, MATVEC_ROWS), patch, o->depth);
        float *out = nn_item(views, item);
        bool aligned = ((uintptr_t)out | n * sizeof *out) % 16 == 0;
        float *results = aligned ? out : o->workers[w->id].results;
        k->dequantize_biased(results, sums, o->scales, o->biases,
                             nn_scale_of_peak(nn_image_peak(p, at.image)), n);
        if (o->relu) k->rectify(results, n);
        if (!aligned) __builtin_memcpy(out, results, n * sizeof *out);
    }
}

/* ---- Tiles ---- */

static void load_tile(nn_pass *pass, product *o, uint32_t first_row) {
    const nn_convolution *layer = o->layer;
    uint32_t n = o->channels.count, bytes = n * o->depth;
    o->tile = nn_high_bytes(layer->weight) + first_row * o->depth;
    if (n % MATVEC_ROWS || nn_in_psram(&pass->pool, o->tile)) {
        o->patches.kernels->copy(o->tile_buffer, o->tile, bytes);
        o->tile = o->tile_buffer;
    }
    __builtin_memcpy(o->scales, nn_row_scales(layer->weight) + first_row, n * sizeof(float));
    if (layer->bias)
        __builtin_memcpy(o->biases, layer->bias->values + first_row, n * sizeof(float));
    else
        __builtin_memset(o->biases, 0, n * sizeof(float));
    if (o->norm) nn_batch_norm_fold(o->norm, (nn_span){first_row, n}, o->scales, o->biases);
}

/* Fills the tile as (input channels, taps in reverse, output channels). */
static void load_transposed_tile(product *o) {
    const nn_parameter *weight = o->layer->weight;
    uint32_t inputs = o->out_channels / o->layer->groups, outputs = o->patches.group_channels;
    uint32_t stride = nn_row_stride(weight), length = nn_patch_length(&o->patches);
    const int8_t *from = nn_high_bytes(weight) + o->group * outputs * stride + o->channels.first;
    for (uint32_t column = length; column > 0; from += inputs) {
        column -= outputs;
        bool aligned = (uintptr_t)from % 16 == 0 && column % 8 == 0;
        (aligned ? o->patches.kernels : &nn_plain_int8_kernels)
            ->transpose(o->tile_buffer + column, o->depth, from, stride, outputs,
                        o->channels.count);
    }
    for (uint32_t row = 0; length < o->depth && row < o->channels.count; row++)
        __builtin_memset(o->tile_buffer + row * o->depth + length, 0, o->depth - length);
    o->tile = o->tile_buffer;
}

static void multiply_by_tile(nn_pass *pass, product *o, nn_span positions) {
    uint32_t first = o->group * (o->out_channels / o->layer->groups) + o->channels.first;
    if (o->backwards)
        load_transposed_tile(o);
    else
        load_tile(pass, o, first);
    o->first_position = positions.first;
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = multiply_patches,
                                 .operands = o,
                                 .items = positions.count,
                                 .item_cycles = 250 + o->channels.count * (10 + o->depth / 10),
                                 .staging = o->patches.staging,
                                 .arrays = {{o->out + positions.first * o->out_channels + first,
                                             o->out_channels * sizeof(float),
                                             o->channels.count * sizeof(float), NN_WRITE}},
                             });
}

/* ---- The whole product ---- */

/* Returns the rows of a tile, which may take two thirds of `spare` beyond its least size. */
static uint32_t tile_rows(const product *o, uint32_t spare) {
    uint32_t all = nn_round_up(o->out_channels / o->layer->groups, MATVEC_ROWS);
    uint32_t most = nn_min(MATVEC_ROWS + spare / 3 * 2 / o->depth, MOST_TILE_ROWS);
    uint32_t multiple = most >= NN_INT8_LANES ? NN_INT8_LANES : MATVEC_ROWS;
    return all <= most ? all : most / multiple * multiple;
}

static void take_rows(product *o, nn_buffer *room) {
    uint32_t n = nn_min(nn_padded(o->out_channels), MOST_TILE_ROWS), bytes = n * sizeof(float);
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        o->workers[id].patch = nn_take_bytes(room, o->depth);
        o->workers[id].sums = nn_take_bytes(room, bytes);
        o->workers[id].results = nn_take_bytes(room, bytes);
    }
    o->scales = nn_take_bytes(room, bytes);
    o->biases = __builtin_memset(nn_take_bytes(room, bytes), 0, bytes);
    for (uint32_t i = 0; o->backwards && i < n; i++) o->scales[i] = 1;
}

static void multiply(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm,
                     uint32_t images, float *out, const float *source, bool backwards) {
    nn_buffer room = pass->scratch;
    product o = {
        .layer = layer,
        .patches =
            (backwards ? nn_gradient_patches : nn_input_patches)(&room, layer, images, source),
        .norm = norm,
        .backwards = backwards,
        .relu = !backwards && (norm ? norm->relu : layer->relu),
        .out = out,
        .out_channels = backwards ? layer->in_channels : layer->out_channels,
    };
    nn_int8_patches *p = &o.patches;
    o.depth = nn_in_lanes(nn_patch_length(p));
    take_rows(&o, &room);

    /* The spare room goes to the staging buffer, then the tile, and then the band. */
    uint32_t least = MATVEC_ROWS * o.depth + nn_least_band_bytes(p);
    uint32_t spare = room.bytes - nn_min(least, room.bytes);
    if (nn_in_psram(&pass->pool, source) || nn_in_psram(&pass->pool, out)) {
        p->staging.bytes = spare / 3 / 16 * 16;
        p->staging.at = nn_take_bytes(&room, p->staging.bytes);
    }
    uint32_t rows = tile_rows(&o, spare - p->staging.bytes), block = p->positions;
    o.tile_buffer = nn_take_bytes(&room, rows * o.depth);
    while (block > 1 && nn_band_bytes(p, block) > room.bytes) block = (block + 1) / 2;
    p->band = nn_take_bytes(&room, nn_band_bytes(p, block));

    nn_find_peaks(pass, p);
    nn_log_source(pass, p);
    uint32_t group_channels = o.out_channels / layer->groups;
    for (uint32_t first = 0; first < p->positions; first += block) {
        nn_span positions = {first, nn_min(block, p->positions - first)};
        nn_fill_band(pass, p, positions);
        for (o.group = 0; o.group < layer->groups; o.group++)
            for (uint32_t channel = 0; channel < group_channels; channel += rows) {
                o.channels = (nn_span){channel, nn_min(rows, group_channels - channel)};
                multiply_by_tile(pass, &o, positions);
            }
    }
}

static uint32_t input_size(const nn_convolution *layer) {
    return layer->height.in * layer->width.in * layer->in_channels;
}

static uint32_t output_pixels(const nn_convolution *layer) {
    return layer->height.out * layer->width.out;
}

static void forward(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm,
                    uint32_t images, float *out, const float *in) {
    uint32_t in_size = input_size(layer), out_size = output_pixels(layer) * layer->out_channels;
    for (uint32_t i = 0; i < images; i += MOST_IMAGES)
        multiply(pass, layer, norm, nn_min(MOST_IMAGES, images - i), out + i * out_size,
                 in + i * in_size, false);
}

static void backward(nn_pass *pass, const nn_convolution *layer, uint32_t images, float *d_in,
                     const float *d_out, const float *in) {
    uint32_t in_size = input_size(layer), out_size = output_pixels(layer) * layer->out_channels;
    for (uint32_t i = 0; d_in && i < images; i += MOST_IMAGES)
        multiply(pass, layer, NULL, nn_min(MOST_IMAGES, images - i), d_in + i * in_size,
                 d_out + i * out_size, true);
    for (uint32_t i = 0; !layer->weight->frozen && i < images; i += MOST_IMAGES)
        nn_add_quantized_gradient(pass, layer, nn_min(MOST_IMAGES, images - i),
                                  d_out + i * out_size, in + i * in_size);
    nn_add_bias_gradient(pass, layer->bias, d_out, images * output_pixels(layer));
}

void nn_quantized_convolution_forward(nn_pass *pass, const nn_convolution *layer, float *out,
                                      const float *in) {
    forward(pass, layer, NULL, pass->examples, out, in);
}

void nn_quantized_convolution_and_norm(nn_pass *pass, const nn_convolution *layer,
                                       const nn_batch_norm *norm, float *out, const float *in) {
    forward(pass, layer, norm, pass->examples, out, in);
}

void nn_quantized_convolution_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                                       const float *d_out, const float *in) {
    backward(pass, layer, pass->examples, d_in, d_out, in);
}

/* Each row of a linear layer is an image of one pixel, and so has a scale of its own. */
static nn_convolution as_convolution(const nn_linear *layer) {
    nn_window point = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};
    return (nn_convolution){.height = point,
                            .width = point,
                            .in_channels = layer->in_features,
                            .out_channels = layer->out_features,
                            .groups = 1,
                            .weight = layer->weight,
                            .bias = layer->bias,
                            .relu = layer->relu};
}

void nn_quantized_linear_forward(nn_pass *pass, const nn_linear *layer, float *out,
                                 const float *in) {
    nn_convolution convolution = as_convolution(layer);
    forward(pass, &convolution, NULL, pass->examples * layer->rows, out, in);
}

void nn_quantized_linear_backward(nn_pass *pass, const nn_linear *layer, float *d_in,
                                  const float *d_out, const float *in) {
    nn_convolution convolution = as_convolution(layer);
    backward(pass, &convolution, pass->examples * layer->rows, d_in, d_out, in);
}
