/* Layers compute on tiles in internal RAM. These functions move a tile of an operand between its
 * own place, which may be in PSRAM, and a tile whose rows are aligned and padded. Only worker 0's
 * core may call them. */
#ifndef NN_MODEL_OPERAND_H
#define NN_MODEL_OPERAND_H

#include "pass.h"

/* A convolution sees its input as a matrix of patches, which is also called im2col. The matrix has
 * a row for each position of the output, and a column for each channel of each tap of the kernel.
 */
typedef struct {
    nn_window height, width;
    uint32_t images, channels;
} nn_patches;

/* An operand is a matrix, and may be unaligned. */
typedef struct {
    const float *at;
    uint32_t stride; /* the floats from one stored row to the next, or from one pixel to the next */
    bool transposed; /* whether the stored rows are the matrix's columns */
    const nn_patches
        *patches; /* If this is set, the matrix is the patches of the images at `at`. */
} nn_operand;

/* The tile's first element is the matrix's at this row and column. */
void nn_operand_load(const nn_kernel_set *kernels, nn_matrix tile, const nn_operand *operand,
                     uint32_t row, uint32_t column);

/* The operand must not be transposed. Patches overlap, so they are added to the images, with the
 * later columns first. */
void nn_operand_store(const nn_kernel_set *kernels, const nn_operand *operand, nn_matrix tile,
                      uint32_t row, uint32_t column);

/* Sets `count` floats to zero, in a parallel section of its own. */
void nn_clear(nn_pass *pass, float *at, uint32_t count);

/* ---- These estimates choose tiles and balance the workers. They change no result. ---- */

/* Returns the cycles that it takes to load a tile of this size, or to store it. */
uint32_t nn_operand_cycles(const nn_pass *pass, const nn_operand *operand, uint32_t rows,
                           uint32_t columns, nn_access access);

/* Returns how many of `items` worker 0 should take, if it also spends `move_cycles` on moving
 * tiles. */
static inline uint32_t nn_items_beside_moves(uint32_t items, uint32_t item_cycles,
                                             uint32_t move_cycles) {
    return (items - nn_min(move_cycles / item_cycles, items)) / 2;
}

static inline nn_span nn_partition_at(const nn_worker *w, uint32_t items, uint32_t cut) {
    return w->id == 0 ? (nn_span){0, cut} : (nn_span){cut, items - cut};
}

static inline uint32_t nn_divide_up(uint32_t n, uint32_t by) { return (n + by - 1) / by; }

#endif
