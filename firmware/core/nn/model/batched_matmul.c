#include "batched_matmul.h"

#include "nn/matmul.h"

enum { OUT, LEFT, RIGHT };

/* Element (i, j) of a matrix is number i * row + j * column. */
typedef struct {
    uint32_t row, column;
} steps;

/* This computes out (m, n) = left (m, k) right (k, n) for each matrix of a batch. The kernel needs
 * aligned rows, so each worker copies `panel_columns` columns of `right` at a time if it must. */
typedef struct {
    uint32_t m, n, k;
    steps left, right;
    bool aligned_out, aligned_right;
    uint32_t panel_columns;
    struct {
        float *pairs, *panel, *two_rows;
    } scratch[NN_WORKERS];
} matmul;

static void pack_panel(nn_worker *w, const matmul *p, float *panel, const float *right,
                       uint32_t columns) {
    uint32_t stride = nn_padded(columns);
    if (p->right.column == 1)
        w->kernels->copy_block(&(nn_block){panel, right, stride, p->right.row, p->k, columns});
    else
        w->kernels->transpose_block(
            &(nn_block){panel, right, stride, p->right.column, columns, p->k});
    if (columns < stride)
        w->kernels->copy_block(
            &(nn_block){panel + columns, NULL, stride, 0, p->k, stride - columns});
}

static void multiply_panel(nn_worker *w, const matmul *p, float *out, const float *left,
                           const float *panel, uint32_t panel_stride, uint32_t columns) {
    float *pairs = p->scratch[w->id].pairs, *two_rows = p->scratch[w->id].two_rows;
    uint32_t padded = nn_padded(columns);
    nn_pair_matmul pair = {
        .pairs = pairs, .b = panel, .b_stride = panel_stride, .k = p->k, .n = padded};
    for (uint32_t i = 0; i < p->m; i += 2, out += 2 * p->n, left += 2 * p->left.row) {
        uint32_t rows = nn_min(2, p->m - i);
        bool direct = p->aligned_out && rows == 2;
        w->kernels->interleave(pairs, left, left + (rows - 1) * p->left.row, p->left.column, p->k);
        pair.out = direct ? out : two_rows;
        pair.out_stride = direct ? p->n : padded;
        w->kernels->multiply(&pair);
        if (!direct)
            w->kernels->copy_block(&(nn_block){out, two_rows, p->n, padded, rows, columns});
    }
}

static void multiply_matrices(nn_worker *w, const void *operands, nn_span matrices,
                              const nn_view *views) {
    const matmul *p = operands;
    float *panel = p->scratch[w->id].panel;
    for (uint32_t index = matrices.first; index < nn_end_of(matrices); index++) {
        const float *left = nn_item(&views[LEFT], index), *right = nn_item(&views[RIGHT], index);
        float *out = nn_item(&views[OUT], index);
        for (uint32_t j = 0; j < p->n; j += p->panel_columns) {
            uint32_t columns = nn_min(p->panel_columns, p->n - j);
            if (p->aligned_right) {
                multiply_panel(w, p, out + j, left, right + j, p->n, columns);
            } else {
                pack_panel(w, p, panel, right + j * p->right.column, columns);
                multiply_panel(w, p, out + j, left, panel, nn_padded(columns), columns);
            }
        }
    }
}

static void run(nn_pass *pass, uint32_t count, matmul p, float *out, const float *left,
                const float *right) {
    p.aligned_out = p.n % NN_LANES == 0;
    p.aligned_right = p.aligned_out && p.right.column == 1 && p.right.row == p.n;
    nn_buffer room = pass->scratch;
    uint32_t pairs = nn_padded(2 * p.k), panel_rows = p.aligned_right ? 0 : p.k;
    uint32_t spare = room.bytes / (NN_WORKERS * (uint32_t)sizeof(float)) - pairs;
    p.panel_columns = nn_min(nn_padded(p.n), spare / (panel_rows + 2) / NN_LANES * NN_LANES);
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        p.scratch[id].pairs = nn_take_floats(&room, pairs);
        p.scratch[id].panel = nn_take_floats(&room, panel_rows * p.panel_columns);
        p.scratch[id].two_rows = nn_take_floats(&room, 2 * p.panel_columns);
    }
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = multiply_matrices,
                                 .operands = &p,
                                 .items = pass->examples * count,
                                 .item_cycles = nn_matmul_cycles(p.m * p.n * p.k),
                                 .staging = room,
                                 .arrays = {[OUT] = NN_ARRAY(out, p.m * p.n, NN_WRITE),
                                            [LEFT] = NN_ARRAY(left, p.m * p.k, NN_READ),
                                            [RIGHT] = NN_ARRAY(right, p.k * p.n, NN_READ)},
                             });
}

void nn_batched_matmul_forward(nn_pass *pass, const nn_batched_matmul *layer, float *out,
                               const float *a, const float *b) {
    uint32_t m = layer->m, n = layer->n, k = layer->k;
    run(pass, layer->count, (matmul){m, n, k, .left = {k, 1}, .right = {1, k}}, out, a, b);
}

void nn_batched_matmul_backward(nn_pass *pass, const nn_batched_matmul *layer, float *d_a,
                                float *d_b, const float *d_out, const float *a, const float *b) {
    uint32_t count = layer->count, m = layer->m, n = layer->n, k = layer->k;
    if (d_a) run(pass, count, (matmul){m, k, n, .left = {n, 1}, .right = {k, 1}}, d_a, d_out, b);
    if (d_b) run(pass, count, (matmul){n, k, m, .left = {1, n}, .right = {k, 1}}, d_b, d_out, a);
}
