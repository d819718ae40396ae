/* A quantized parameter's rows are padded with zeros to a multiple of NN_INT8_LANES. Its weights
 * are one buffer: a float scale for each row, padded to 16 bytes, and then the two planes of an
 * int16 matrix, as nn_int16_update describes them. Matmuls read only the high plane, which is the
 * weights divided by their scale and rounded. A frozen parameter has no low plane.
 *
 * The gradient and the moments are bfloat16. They and the weights are rounded with a dither that
 * changes from one time to the next, so that small changes add up correctly. */
#ifndef NN_MODEL_QUANTIZED_PARAMETER_H
#define NN_MODEL_QUANTIZED_PARAMETER_H

#include "nn/draws.h"
#include "parameter.h"
#include "quantization.h"

static inline uint32_t nn_row_stride(const nn_parameter *p) { return nn_in_lanes(p->columns); }
static inline float *nn_row_scales(const nn_parameter *p) { return p->compact.weights; }

static inline int8_t *nn_high_bytes(const nn_parameter *p) {
    return (int8_t *)(nn_row_scales(p) + nn_padded(p->rows));
}

/* Returns the dither for a value's rounding number `count`, from 0 to 65535. Successive ones are
 * spread evenly, and the first rounds to nearest. */
static inline uint32_t nn_dither(uint32_t count) { return (0x80000000u + count * NN_GOLDEN) >> 16; }

/* parameter.c calls these in place of its own. */
void nn_quantized_declare(hil_layout *layout, nn_parameter *p, uint32_t moments);
void nn_quantized_start(const hil_job *job, nn_parameter *p, uint32_t stream);
void nn_quantized_update(nn_pass *pass, nn_parameter *p, const nn_optimizer *optimizer);

#endif
