#include "operand.h"

/* Returns the output positions at which a tap of the kernel falls inside the input. */
static nn_span positions_inside(const nn_window *w, uint32_t tap) {
    uint32_t reach = tap * w->dilation, limit = w->in + w->padding;
    uint32_t first = reach < w->padding ? (w->padding - reach + w->stride - 1) / w->stride : 0;
    uint32_t end = reach < limit ? nn_min((limit - reach + w->stride - 1) / w->stride, w->out) : 0;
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

/* Moves some channels of one tap. Each line of the output is one block, without its padding. */
static void move_tap(const patch_move *m, nn_real *tile, uint32_t tap, nn_span channels) {
    const nn_window *height = &m->operand->patches->height, *width = &m->operand->patches->width;
    uint32_t down = tap / width->kernel, across = tap % width->kernel, pixel = m->operand->stride;
    nn_span ys = positions_inside(height, down), xs = positions_inside(width, across);
    uint32_t line = m->rows.first / width->out, y = line % height->out, image = line / height->out;
    nn_block block = {.to_stride = m->stores ? width->stride * pixel : m->tile_stride,
                      .from_stride = m->stores ? m->tile_stride : width->stride * pixel,
                      .columns = channels.count};
    for (uint32_t row = line * width->out; row < nn_end_of(m->rows); row += width->out) {
        uint32_t first = nn_max(row + xs.first, m->rows.first);
        uint32_t end = nn_min(row + nn_end_of(xs), nn_end_of(m->rows));
        if (first < end && y - ys.first < ys.count) {
            uint32_t in_line = image * height->in + input_position(height, y, down);
            uint32_t position = in_line * width->in + input_position(width, first - row, across);
            nn_real *stored = (nn_real *)m->operand->at + position * pixel + channels.first;
            nn_real *tiled = tile + (first - m->rows.first) * m->tile_stride;
            block.rows = end - first;
            block.to = m->stores ? stored : tiled;
            block.from = m->stores ? tiled : stored;
            (m->stores ? m->kernels->add_block : m->kernels->copy_block)(&block);
        }
        if (++y == height->out) y = 0, image++;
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
        calls = taps * (rows / p->width.out + 2);
        runs = p->channels > LINE_FLOATS ? rows * taps : 0;
        quarter_cycles += access == NN_WRITE ? 2 * quarter_cycles : 3;
        /* The cache still holds a pixel when the next tap needs it. */
        fetched = nn_min(floats, rows * p->width.stride * p->height.stride * o->stride);
    }
    uint32_t cycles = calls * CALL_CYCLES + runs * ROW_CYCLES + floats * quarter_cycles / 4;
    if (nn_in_psram(&pass->pool, o->at))
        cycles += fetched / LINE_FLOATS * NN_LINE_CYCLES * (access == NN_WRITE ? 2 : 1);
    return cycles;
}
