#include "dropout.h"

#include "elementwise.h"
#include "nn/draws.h"
#include "nn/int8_kernels.h"

#define ELEMENT_CYCLES 16u
#define PIECE 128u /* The stack has room for the indices of this many dropped elements. */
#define FAST_THRESHOLD_LIMIT 0xFFFF0000u /* The fast find_dropped takes only what is less. */

typedef struct {
    uint32_t key, first; /* `first` is the batch's index of the pass's first element. */
    uint32_t least_kept; /* the least draw whose nn_draw_uniform() reaches the rate */
    float scale;
} mask;

static void apply_mask(nn_worker *w, const void *operands, nn_span elements, float *out,
                       const float *in, const float *unused) {
    (void)w, (void)unused;
    const mask *m = operands;
    const nn_int8_kernel_set *kernels =
        m->least_kept < FAST_THRESHOLD_LIMIT ? nn_trusted_int8_kernels() : &nn_plain_int8_kernels;
    kernels->scale_floats(out, in, m->scale, elements.count);
    for (uint32_t done = 0; done < elements.count; done += PIECE, out += PIECE) {
        uint16_t dropped[PIECE];
        uint32_t counter = m->key + (m->first + elements.first + done) * NN_GOLDEN;
        uint32_t count = kernels->find_dropped(dropped, counter,
                                               nn_min(PIECE, elements.count - done), m->least_kept);
        for (uint32_t i = 0; i < count; i++) out[dropped[i]] = 0;
    }
}

void nn_dropout_forward(nn_pass *pass, const nn_dropout *layer, float *out, const float *in) {
    float exact = layer->rate * 0x1p24f;
    uint32_t least = (uint32_t)exact + ((float)(uint32_t)exact < exact);
    mask m = {.key = nn_draw(nn_draw_key(pass->seed, NN_STREAM_DROPOUT, pass->step), layer->stream),
              .first = pass->first_example * layer->size,
              .least_kept = least << 8,
              .scale = 1 / (1 - layer->rate)};
    nn_elementwise_run(
        pass, &(nn_elementwise){apply_mask, &m, layer->size, ELEMENT_CYCLES, out, in, NULL});
}

void nn_dropout_backward(nn_pass *pass, const nn_dropout *layer, float *d_in, const float *d_out) {
    nn_dropout_forward(pass, layer, d_in, d_out);
}
