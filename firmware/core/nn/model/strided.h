/* These layers reach their operands through strides, which covers transposes, slices, concatenation
 * and broadcasting. */
#ifndef NN_MODEL_STRIDED_H
#define NN_MODEL_STRIDED_H

#include "parameter.h"

#define NN_MAX_AXES 6u

/* A layer visits the positions of `sizes` in row-major order. Unused axes come last, and are 0. At
 * position (i, j, ...) of example e, an operand's element is number offset + e * example +
 * i * axes[0] + j * axes[1] + ... If `table` is not NULL, its entry for the position takes the
 * place of the axes' terms. `example` is 0 for a parameter. */
typedef struct {
    uint32_t offset, example;
    int32_t axes[NN_MAX_AXES];
    const uint32_t *table;
} nn_strides;

typedef struct {
    uint32_t sizes[NN_MAX_AXES];
    nn_strides out, in;
} nn_copy;

/* In the backward passes here, NN_REPLACE is for
 * strides that reach each element once. */
void nn_copy_forward(nn_pass *pass, const nn_copy *layer, float *out, const float *in);
void nn_copy_backward(nn_pass *pass, const nn_copy *layer, float *d_in, nn_write_mode mode,
                      const float *d_out);

/* NN_MASKED gives 0 where b is 0, and a elsewhere. Its b has no gradient. */
typedef enum { NN_SUM, NN_DIFFERENCE, NN_PRODUCT, NN_QUOTIENT, NN_MASKED } nn_binary_kind;

/* The output is dense, and has the shape `sizes`. */
typedef struct {
    nn_binary_kind kind;
    uint32_t sizes[NN_MAX_AXES];
    nn_strides a, b;
} nn_binary;

/* `out` may be `a` if that is dense. An operand that the gradient does not depend on is NULL. */
void nn_binary_forward(nn_pass *pass, const nn_binary *layer, float *out, const float *a,
                       const float *b);
void nn_binary_backward_a(nn_pass *pass, const nn_binary *layer, float *d_a, nn_write_mode mode,
                          const float *d_out, const float *b);
void nn_binary_backward_b(nn_pass *pass, const nn_binary *layer, float *d_b, nn_write_mode mode,
                          const float *d_out, const float *a, const float *b);

/* These work on `size` floats of each example. */
void nn_zero(nn_pass *pass, float *out, uint32_t size);
void nn_accumulate(nn_pass *pass, float *sums, const float *in, uint32_t size);

#endif
