/* The layers in this folder share one layout, so any layer's output can be any layer's input. The C
 * that is generated from a PyTorch model is a series of calls to them.
 *
 * - An activation is a dense array of floats, which holds one example after another. It starts on a
 *   16-byte boundary, has no padding inside, and may lie in internal RAM or in PSRAM.
 * - Channels come last: an image is (height, width, channels). A layer's sizes count one example.
 * - Results come before operands. They may share memory only where a comment says so.
 * - A backward pass replaces `d_in`, which is NULL if nobody needs it, and adds to the gradient of
 *   each parameter that is not frozen.
 * - One worker and two give the same bits, wherever the buffers lie. */
#ifndef NN_MODEL_PASS_H
#define NN_MODEL_PASS_H

#include "nn/loop.h"

/* These sums of a layer's output, over all the passes of a step, let the host find the first layer
 * that differs from PyTorch's. */
typedef struct {
    float sum, magnitudes, squares, count;
} nn_output_sums;

/* A batch goes through the model in one or more passes, each of a few examples. */
typedef struct {
    nn_thread_pool pool; /* Its workers have kernels, but no scratch space of their own. */
    nn_buffer scratch;   /* This is internal RAM, which a layer may use during one call. */
    uint32_t examples;
    uint32_t first_example; /* the place of this pass in its batch */
    uint32_t seed, step;
    nn_output_sums *probes; /* NULL unless the host asked for them */
    nn_buffer rounding_log; /* the room that is left in it, if any (quantization.h) */
    /* This is set in the last pass of a step, for the parameters that are `updated_by_layer`. Their
     * gradients are then stored only if the pass keeps gradients, for the host to read. */
    const struct nn_update *update;
    bool keeps_gradients;
} nn_pass;

/* Charges the work that follows to this layer, for `hil profile`. */
static inline void nn_pass_enter(nn_pass *pass, uint32_t layer) {
    nn_meter_charge(&pass->pool.meter, layer);
}

/* Adds `size` floats of each example to the probe with this index, if the pass has probes. */
void nn_pass_probe(nn_pass *pass, uint32_t index, const float *values, uint32_t size);

/* Cuts aligned room for `count` floats from the front of `room`, which must be large enough. */
static inline float *nn_take_floats(nn_buffer *room, uint32_t count) {
    float *taken = (float *)room->at;
    uint32_t bytes = nn_padded(count) * (uint32_t)sizeof(float);
    if (bytes > room->bytes) __builtin_trap();
    room->at = taken + nn_padded(count);
    room->bytes -= bytes;
    return taken;
}

/* A window slides along one axis. `in` and `out` are the axis's sizes before and after. */
typedef struct {
    uint32_t in, out, kernel, stride, padding, dilation;
} nn_window;

#endif
