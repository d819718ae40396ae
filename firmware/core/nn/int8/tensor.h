/* An int8 tensor is a trained matrix or vector of int16 master weights, with its optimizer. There
 * is no gradient buffer, because a row is updated as soon as its gradient is known. */
#ifndef NN_INT8_TENSOR_H
#define NN_INT8_TENSOR_H

#include "nn/tensor.h"
#include "scratch.h"

/* Between these limits, a weight's rounded top byte is from -127 to 127. */
#define NN_INT16_WEIGHT_MOST (127 * 256 + 127)
#define NN_INT16_WEIGHT_LEAST (-127 * 256 - 128)

typedef enum {
    NN_OPTIMIZER_ROWS, /* Scales each row's gradient to an RMS of 1, and has no state. */
    NN_OPTIMIZER_ADAM, /* Packs both moments of a weight into one word. */
} nn_int8_optimizer;

/* These are a tensor's optimizer settings for one step. */
typedef struct {
    float rate;  /* the learning rate, with Adam's bias correction */
    float decay; /* the fraction of each weight that weight decay removes */
    bool frozen; /* If set, a linear layer skips its weights' gradient and update. */
} nn_int8_step_settings;

/* `high` and `low` are the two planes that nn_int16_update describes. A matrix is padded with rows
 * of zeros to a multiple of NN_INT8_LANES. One with more columns than `stride` is stored as slices
 * of that many, one after another, so that a slice shares no cache line with the next. The layers
 * take a view of one slice. */
typedef struct {
    int8_t *high;
    uint8_t *low;
    uint32_t *moments; /* NULL without Adam */
    uint32_t rows, columns, stride;
    float scale;
    nn_int8_step_settings update;

    nn_tensor_probes *probes;         /* NULL while it is not probed */
    uint32_t probe_id;                /* It seeds the signs of the fingerprints. */
    uint32_t first_index, index_step; /* the first element's index, and the step between rows */
} nn_int8_tensor;

nn_int8_tensor nn_int8_tensor_place(hil_arena *a, uint32_t rows, uint32_t columns,
                                    uint32_t slice_columns, float scale,
                                    nn_int8_optimizer optimizer);

/* Returns a view of part of a slice. Each span must start at a multiple of NN_INT8_LANES. */
nn_int8_tensor nn_int8_tensor_view(const nn_int8_tensor *t, nn_span rows, nn_span columns);

/* Returns the offsets of a row's elements, from this column to the end of its slice. */
nn_span nn_weight_offsets(const nn_int8_tensor *t, uint32_t row, uint32_t column);

static inline int32_t nn_weight_of(int8_t high, uint8_t low) { return 256 * high + low - 128; }

static inline int32_t nn_weight_at(const nn_int8_tensor *t, uint32_t offset) {
    return nn_weight_of(t->high[offset], t->low[offset]);
}

static inline void nn_set_weight_at(const nn_int8_tensor *t, uint32_t offset, int32_t weight) {
    int32_t biased = nn_clamped(weight, NN_INT16_WEIGHT_LEAST, NN_INT16_WEIGHT_MOST) + 128;
    t->high[offset] = (int8_t)(biased >> 8);
    t->low[offset] = (uint8_t)biased;
}

/* A vector is loaded in full. A matrix's row is loaded by its top bytes, as matmuls see it. Only
 * worker 0's core may call these. */
void nn_load_vector(nn_worker *w, nn_row16 *out, const nn_int8_tensor *t);
void nn_load_matrix_row(nn_worker *w, nn_row16 *out, const nn_int8_tensor *t, uint32_t row);

/* These treat an array of tensors as bytes, in the order of the elements' indices: int16 weights,
 * or packed moments. Offsets and lengths must cover whole elements, and stay within the array. */
void nn_int8_tensors_read(const nn_int8_tensor *tensors, nn_tensor_array array, uint32_t offset,
                          void *bytes, uint32_t length);
void nn_int8_tensors_write(const nn_int8_tensor *tensors, nn_tensor_array array, uint32_t offset,
                           const void *bytes, uint32_t length);

/* ---- optimizers.c ---- */

/* Returns Adam's bias correction, which multiplies the learning rate at this step. Steps count from
 * 0. */
float nn_adam_correction(uint32_t step);

/* In a loop over its rows, a tensor is three arrays. */
#define NN_WEIGHTS_OF(t, access)                                                                   \
    {(t)->high, (t)->stride, nn_in_lanes((t)->columns), access},                                   \
        {(t)->low, (t)->stride, nn_in_lanes((t)->columns), access}, {                              \
        (t)->moments, 4 * (t)->stride, 4 * nn_in_lanes((t)->columns), access                       \
    }

/* Updates a row, through the views of NN_WEIGHTS_OF(t). `squares` is nn_row_dot() of the gradient
 * with itself; Adam does not need it. Overwrites the gradient, and the worker's `sums` and
 * `reals`. */
void nn_learn_row(nn_worker *w, const nn_int8_tensor *t, const nn_view *views, uint32_t row,
                  const nn_row16 *gradient, float squares);

/* Does the same for a vector that uses Adam, in place. Only worker 0's core may call this. */
void nn_learn_vector(nn_worker *w, const nn_int8_tensor *t, const nn_row16 *gradient);

/* Returns the rough cost of updating a row, for a loop's `item_cycles`. */
static inline uint32_t nn_learn_cycles(const nn_int8_tensor *t) {
    return 300 + t->columns * (t->moments ? 35 : 2);
}

/* Adds a row's first n values to a worker's part of a probe. Overwrites the worker's `reals`. */
void nn_probe_row(nn_worker *w, nn_probe *p, uint32_t probe_id, const nn_row16 *row, uint32_t n,
                  uint32_t index);

#endif
