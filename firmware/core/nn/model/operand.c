#include "operand.h"

/* Returns the output positions at which a tap of the kernel falls inside the input. */
static nn_span positions_inside(const nn_window *w, uint32_t tap) {
    uint32_t reach = tap * w->dilation, limit = w->in + w->padding;
    uint32_t first = reach < w->padding ? nn_divide_up(w->padding - reach, w->stride) : 0;
    uint32_t end = reach < limit ? nn_min(nn_divide_up(limit - reach, w->stride), w->out) : 0;
    return (nn_span){first, end > first ? end - first : 0};
}

static uint32_t input_position(const nn_window *w, uint32_t position, uint32_t tap) {
    return position * w->stride + tap * w->dilation - w->padding;
}

typedef struct {
    const nn_kernel_set *kernels;
    const nn_operand *operand;
    nn_span rows;
    uint32_t tile_stride;
    bool stores;
} patch_move;

static nn_span overlap(nn_span a, nn_span b) {
    uint32_t first = nn_max(a.first, b.first), end = nn_min(nn_end_of(a), nn_end_of(b));
    return (nn_span){first, end > first ? end - first : 0};
}

/* Moves some channels of one tap. The tile's rows make up rectangles of the output, each of which
 * is a part of a line, or whole lines of one image. */
static void move_tap(const patch_move *m, nn_real *tile, uint32_t tap, nn_span channels) {
    const nn_window *height = &m->operand->patches->height, *width = &m->operand->patches->width;
    uint32_t down = tap / width->kernel, across = tap % width->kernel, pixel = m->operand->stride;
    nn_span inside_ys = positions_inside(height, down), inside_xs = positions_inside(width, across);
    uint32_t stored_stride = width->stride * pixel,
             stored_step = height->stride * width->in * pixel;
    uint32_t tiled_step = width->out * m->tile_stride;
    for (uint32_t row = m->rows.first, end = nn_end_of(m->rows); row < end;) {
        uint32_t line = row / width->out, image = line / height->out;
        nn_span xs = {row - line * width->out, 0}, ys = {line - image * height->out, 1};
        xs.count = nn_min(width->out - xs.first, end - row);
        if (xs.count == width->out)
            ys.count = nn_min(height->out - ys.first, (end - row) / xs.count);
        row += xs.count * ys.count;
        xs = overlap(xs, inside_xs), ys = overlap(ys, inside_ys);
        if (xs.count == 0 || ys.count == 0) continue;

        uint32_t corner = (image * height->out + ys.first) * width->out + xs.first;
        uint32_t in_line = image * height->in + input_position(height, ys.first, down);
        uint32_t position = in_line * width->in + input_position(width, xs.first, across);
        nn_real *stored = (nn_real *)m->operand->at + position * pixel + channels.first;
        nn_real *tiled = tile + (corner - m->rows.first) * m->tile_stride;
        if (m->stores)
            m->kernels->move_blocks(&(nn_blocks){
                {stored, tiled, stored_stride, m->tile_stride, xs.count, channels.count},
                ys.count,
                stored_step,
                tiled_step,
                true});
        else
            m->kernels->move_blocks(&(nn_blocks){
                {tiled, stored, m->tile_stride, stored_stride, xs.count, channels.count},
                ys.count,
                tiled_step,
                stored_step,
                false});
    }
}

static void move_patches(const patch_move *m, nn_real *tile, nn_span columns) {
    uint32_t channels = m->operand->patches->channels;
    for (uint32_t end = nn_end_of(columns); end > columns.first;) {
        uint32_t tap = (end - 1) / channels, first = nn_max(tap * channels, columns.first);
        move_tap(m, tile + (first - columns.first), tap,
                 (nn_span){first - tap * channels, end - first});
        end = first;
    }
}

static bool reads_padding(const nn_window *w) {
    return w->padding > 0 || input_position(w, w->out - 1, w->kernel - 1) >= w->in;
}

void nn_operand_load(const nn_kernel_set *kernels, nn_matrix tile, const nn_operand *o,
                     uint32_t row, uint32_t column) {
    uint32_t n = tile.columns;
    /* The kernels compute on a row's padding too, where a subnormal number would slow a host. */
    if (o->patches && (reads_padding(&o->patches->height) || reads_padding(&o->patches->width)))
        kernels->copy_block(&(nn_block){tile.at, NULL, 0, 0, 1, tile.rows * tile.stride});
    else if (n % NN_LANES)
        kernels->copy_block(
            &(nn_block){tile.at + n - n % NN_LANES, NULL, tile.stride, 0, tile.rows, NN_LANES});

    if (o->patches)
        move_patches(&(patch_move){kernels, o, {row, tile.rows}, tile.stride, false}, tile.at,
                     (nn_span){column, n});
    else if (o->transposed)
        kernels->transpose_block(&(nn_block){tile.at, o->at + column * o->stride + row, tile.stride,
                                             o->stride, n, tile.rows});
    else
        kernels->copy_block(&(nn_block){tile.at, o->at + row * o->stride + column, tile.stride,
                                        o->stride, tile.rows, n});
}

void nn_operand_store(const nn_kernel_set *kernels, const nn_operand *o, nn_matrix tile,
                      uint32_t row, uint32_t column) {
    if (o->patches)
        move_patches(&(patch_move){kernels, o, {row, tile.rows}, tile.stride, true}, tile.at,
                     (nn_span){column, tile.columns});
    else
        kernels->copy_block(&(nn_block){(nn_real *)o->at + row * o->stride + column, tile.at,
                                        o->stride, tile.stride, tile.rows, tile.columns});
}

static void copy_block(nn_worker *w, const void *block) { w->kernels->copy_block(block); }

void nn_clear(nn_pass *pass, float *at, uint32_t count) {
    nn_pool_run_once(&pass->pool, copy_block, &(nn_block){at, NULL, 0, 0, 1, count});
}

#define CALL_CYCLES 110u
#define ROW_CYCLES 14u
#define LINE_FLOATS 16u

uint32_t nn_operand_cycles(const nn_pass *pass, const nn_operand *o, uint32_t rows,
                           uint32_t columns, nn_access access) {
    uint32_t runs = o->transposed ? columns : rows, run = o->transposed ? rows : columns;
    uint32_t floats = rows * columns, calls = 1, quarter_cycles = o->stride % NN_LANES ? 8 : 3;
    uint32_t fetched = run == o->stride ? floats : runs * (run + LINE_FLOATS * 3 / 4);
    if (o->patches) {
        const nn_patches *p = o->patches;
        uint32_t taps = (columns + p->channels - 1) / p->channels;
        calls = taps * 2 * (rows / (p->height.out * p->width.out) + 2);
        runs = taps * (p->channels > LINE_FLOATS ? rows : 3 * rows / p->width.out);
        quarter_cycles += access == NN_WRITE ? 2 * quarter_cycles : 3;
        /* The cache still holds a pixel when the next tap needs it. */
        fetched = nn_min(floats, rows * p->width.stride * p->height.stride * o->stride);
    }
    uint32_t cycles = calls * CALL_CYCLES + runs * ROW_CYCLES + floats * quarter_cycles / 4;
    if (nn_in_psram(&pass->pool, o->at))
        cycles += fetched / LINE_FLOATS * NN_LINE_CYCLES * (access == NN_WRITE ? 2 : 1);
    return cycles;
}
