/* A weight's gradient is a sum over positions, of the output's gradient times a patch. The sum is
 * taken a block of positions at a time. Each image's scale is first multiplied into the output's
 * gradient, which is then quantized with one scale for each channel. The size of a block depends
 * only on the layer and the size of the scratch space. */
#include "quantized_parameter.h"
#include "quantized_patches.h"

#define MOST_POSITIONS 128u
#define MOST_COLUMNS 256u /* Longer rows of weights are taken in parts. */
#define ZIPPED 8u         /* The transpose is quick on this many patches. */
#define STAGING_BYTES 3072u
#define COPY_BYTES 2048u

typedef struct {
    const nn_convolution *layer;
    nn_int8_patches patches;
    nn_span positions;
    uint32_t depth;  /* the positions, with padding */
    uint32_t dither; /* for the rounding of this block's sums to bfloat16 */
    float *scales;   /* (depth) of each position's image */

    nn_write_mode mode; /* A step's first block replaces the gradient. */
    bool logs;

    uint32_t group;
    nn_span columns;
    int8_t *transposed; /* (columns, depth) of the patches */

    const float *d_out; /* at the block's first position, and the loop's first channel */
    uint32_t d_out_stride;
    float *copy; /* for parts of an output's gradient that lies in PSRAM */

    struct {
        int8_t *patches;  /* (ZIPPED, columns). The next two use the same memory later. */
        int32_t *sums;    /* (columns) */
        float *gradient;  /* (columns) */
        float *channel;   /* (depth) of the output's gradient */
        int8_t *integers; /* (depth) */
    } workers[NN_WORKERS];
} block;

static void transpose_patches(nn_worker *w, const void *given, nn_span items,
                              const nn_view *views) {
    (void)views;
    const block *b = given;
    const nn_int8_patches *p = &b->patches;
    uint32_t stride = nn_in_lanes(b->columns.count);
    int8_t *patches = b->workers[w->id].patches;
    nn_position at = nn_position_of(p, b->positions.first + items.first * ZIPPED);
    for (uint32_t first = items.first * ZIPPED; first < nn_end_of(items) * ZIPPED;
         first += ZIPPED) {
        for (uint32_t i = 0; i < nn_min(ZIPPED, b->positions.count - first); i++) {
            int8_t *row = patches + i * stride;
            const int8_t *patch = nn_patch(p, row, &at, b->group, b->columns);
            if (patch != row) p->kernels->copy(row, patch, stride);
            nn_next_position(p, &at);
        }
        p->kernels->transpose(b->transposed + first, b->depth, patches, stride, ZIPPED, stride);
    }
}

/* Fills the worker's `integers` from a channel of the output's gradient, and returns its peak. */
static float quantize_channel(const block *b, unsigned worker, const float *d_out) {
    const nn_int8_kernel_set *k = b->patches.kernels;
    float *channel = b->workers[worker].channel;
    uint32_t count = b->positions.count, stride = b->d_out_stride;
    NN_UNROLL(4) for (uint32_t i = 0; i < count; i++) channel[i] = d_out[i * stride];
    float peak = nn_usable_peak(nn_bits_of(k->scale_columns(channel, 0, 1, b->scales, count)));
    k->round_rows(b->workers[worker].integers, channel, 0, 1, 127 / peak, count);
    return peak;
}

enum { GRADIENT, LOGGED_PEAKS, LOGGED_BITS };

static void add_to_rows(nn_worker *w, const void *given, nn_span rows, const nn_view *views) {
    const block *b = given;
    const nn_int8_kernel_set *k = b->patches.kernels;
    int32_t *sums = b->workers[w->id].sums;
    float *gradient = b->workers[w->id].gradient;
    const int8_t *integers = b->workers[w->id].integers;
    uint32_t n = b->columns.count, padded = nn_in_lanes(n);
    for (uint32_t row = rows.first; row < nn_end_of(rows); row++) {
        float peak = quantize_channel(b, w->id, b->d_out + row);
        k->matvec(sums, b->transposed, b->depth, nn_padded(n), integers, b->depth);
        for (uint32_t i = n; i < padded; i++) sums[i] = 0;
        if (b->mode == NN_ADD) k->widen_bfloat16(gradient, nn_item(&views[GRADIENT], row), padded);
        k->scale_sums(gradient, sums, nn_scale_of_peak(peak), padded, b->mode);
        k->narrow_bfloat16(nn_item(&views[GRADIENT], row), gradient, b->dither, padded);
        if (!b->logs) continue;
        *(float *)nn_item(&views[LOGGED_PEAKS], row) = peak;
        nn_copy_lowest_bits(nn_item(&views[LOGGED_BITS], row), integers, b->positions.count);
    }
}

/* Adds the block's terms to the current columns of the group's rows. */
static void add_to_group(nn_pass *pass, block *b, const float *d_out, nn_rounding_entry log) {
    const nn_parameter *weight = b->layer->weight;
    uint32_t channels = b->layer->out_channels, rows = channels / b->layer->groups;
    uint32_t count = b->positions.count, padded = nn_in_lanes(b->columns.count);
    uint32_t stride = nn_row_stride(weight), bit_bytes = nn_bytes_of_bits(count);
    bool copies = nn_in_psram(&pass->pool, d_out);
    uint32_t most = copies ? COPY_BYTES / (count * sizeof(float)) : rows;
    for (uint32_t done = 0; done < rows; done += most) {
        uint32_t first = b->group * rows + done, n = nn_min(most, rows - done);
        b->d_out = d_out + b->positions.first * channels + first;
        b->d_out_stride = channels;
        if (copies) {
            uint32_t bytes = n * sizeof(float);
            nn_pool_copy(&pass->pool, &(nn_transfer){b->copy, b->d_out, bytes,
                                                     channels * sizeof(float), count, bytes});
            b->d_out = b->copy;
            b->d_out_stride = n;
        }
        nn_loop loop = {
            .work = add_to_rows,
            .operands = b,
            .items = n,
            .item_cycles = 300 + 14 * count + padded * (12 + b->depth / 16),
            .in_halves = true,
            .staging = b->patches.staging,
            .arrays = {{weight->compact.gradient + first * stride + b->columns.first,
                        stride * sizeof(nn_bfloat16), padded * sizeof(nn_bfloat16),
                        b->mode == NN_ADD ? NN_READ_WRITE : NN_WRITE}},
        };
        b->logs = log.peaks != NULL;
        if (b->logs) {
            loop.arrays[LOGGED_PEAKS] = (nn_array)NN_ARRAY(log.peaks + first, 1, NN_WRITE);
            loop.arrays[LOGGED_BITS] =
                (nn_array)NN_ARRAY(log.bits + first * bit_bytes, bit_bytes, NN_WRITE);
        }
        nn_loop_run(&pass->pool, &loop);
    }
}

static void add_block(nn_pass *pass, block *b, const float *d_out) {
    const nn_convolution *layer = b->layer;
    nn_int8_patches *p = &b->patches;
    uint32_t count = b->positions.count, length = nn_patch_length(p);
    b->depth = nn_in_lanes(count);
    b->mode = layer->weight->compact.additions ? NN_ADD : NN_REPLACE;
    b->dither = nn_dither(layer->weight->compact.additions++);
    nn_position at = nn_position_of(p, b->positions.first);
    for (uint32_t i = 0; i < count; i++, nn_next_position(p, &at))
        b->scales[i] = nn_scale_of_peak(nn_image_peak(p, at.image));
    for (uint32_t i = count; i < b->depth; i++) {
        b->scales[i] = 0;
        for (unsigned id = 0; id < NN_WORKERS; id++)
            b->workers[id].channel[i] = b->workers[id].integers[i] = 0;
    }
    nn_fill_band(pass, p, b->positions);
    nn_rounding_entry log =
        nn_log_rounding(pass, (nn_rounding_header){layer->out_channels, 1, count});
    for (b->group = 0; b->group < layer->groups; b->group++)
        for (uint32_t first = 0; first < length; first += MOST_COLUMNS) {
            b->columns = (nn_span){first, nn_min(MOST_COLUMNS, length - first)};
            nn_loop_run(&pass->pool, &(nn_loop){.work = transpose_patches,
                                                .operands = b,
                                                .items = (count + ZIPPED - 1) / ZIPPED});
            add_to_group(pass, b, d_out, log);
        }
}

static uint32_t bytes_for_blocks(const nn_int8_patches *p, uint32_t positions, uint32_t columns) {
    uint32_t per_position = columns + sizeof(float) + NN_WORKERS * (sizeof(float) + 1);
    return nn_in_lanes(positions) * per_position + nn_band_bytes(p, positions);
}

void nn_add_quantized_gradient(nn_pass *pass, const nn_convolution *layer, uint32_t images,
                               const float *d_out, const float *in) {
    nn_buffer room = pass->scratch;
    block b = {.layer = layer, .patches = nn_input_patches(&room, layer, images, in)};
    nn_int8_patches *p = &b.patches;
    uint32_t columns = nn_min(nn_row_stride(layer->weight), MOST_COLUMNS);
    nn_buffer staging = {nn_take_bytes(&room, STAGING_BYTES), STAGING_BYTES};
    b.copy = nn_take_bytes(&room, COPY_BYTES);
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        void *shared = nn_take_bytes(&room, ZIPPED * columns);
        b.workers[id].patches = shared;
        b.workers[id].sums = shared;
        b.workers[id].gradient = (float *)shared + columns;
    }
    uint32_t most = nn_min(nn_in_lanes(p->positions), MOST_POSITIONS);
    while (most > 1 && bytes_for_blocks(p, most, columns) > room.bytes)
        most = most > NN_INT8_LANES ? most - NN_INT8_LANES : most / 2;
    uint32_t depth = nn_in_lanes(most);
    b.transposed = nn_take_bytes(&room, columns * depth);
    b.scales = nn_take_bytes(&room, depth * sizeof(float));
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        b.workers[id].channel = nn_take_bytes(&room, depth * sizeof(float));
        b.workers[id].integers = nn_take_bytes(&room, depth);
    }
    p->band = nn_take_bytes(&room, nn_band_bytes(p, most));
    p->staging = room.bytes > staging.bytes ? room : staging;

    nn_find_peaks(pass, p);
    for (uint32_t first = 0; first < p->positions; first += most) {
        b.positions = (nn_span){first, nn_min(most, p->positions - first)};
        add_block(pass, &b, d_out);
    }
}
