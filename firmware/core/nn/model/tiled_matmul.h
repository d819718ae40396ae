/* This matmul takes operands of any size, alignment and memory, and runs on both workers. Linear
 * layers and convolutions are made of it, forward and backward.
 *
 * It cuts the operands into tiles that fit in the pass's scratch space, which needs at least 1 KB.
 * In each round both workers compute rows of one tile of the result. Worker 0 first stores the last
 * round's tile and loads the next round's, and so takes fewer rows. An operand that the kernels can
 * use as it lies is not copied.
 *
 * Each sum runs in the order of the depth, so its value does not depend on the tiles. If many
 * elements of `a` are zero, as after a ReLU, their multiplications are skipped. */
#ifndef NN_MODEL_TILED_MATMUL_H
#define NN_MODEL_TILED_MATMUL_H

#include "operand.h"
#include "parameter.h"

/* out (rows, columns) = a (rows, depth) b (depth, columns) + bias */
typedef struct {
    nn_operand out, a, b; /* `out` is not transposed, and neither are patches. */
    uint32_t rows, columns, depth;
    nn_write_mode mode; /* Patches are always added, and take NN_REPLACE. */
    const float *bias;  /* (columns), or NULL; only with NN_REPLACE */
    bool relu;
    /* If this is set, `out` is its whole gradient, and each finished tile gets the pass's update.
     */
    const nn_parameter *updated;
} nn_tiled_matmul;

void nn_tiled_matmul_run(nn_pass *pass, const nn_tiled_matmul *matmul);

/* Adds d_out^T (rows, depth) times `in` (depth, columns) to these rows of the weight's gradient. It
 * also updates a weight that is `updated_by_layer`, whose rows must then be all of them. */
void nn_add_weight_gradient(nn_pass *pass, const nn_parameter *weight, nn_span rows,
                            uint32_t columns, nn_operand d_out, nn_operand in, uint32_t depth);

/* Does the same for a bias, with the sum of d_out's rows, unless the bias is NULL or frozen. */
void nn_add_bias_gradient(nn_pass *pass, const nn_parameter *bias, const float *d_out,
                          uint32_t rows);

#endif
