#include "dropout.h"

#include "elementwise.h"
#include "nn/draws.h"

#define ELEMENT_CYCLES 22u

typedef struct {
    uint32_t key, first; /* `first` is the batch's index of the pass's first element. */
    uint32_t least_kept; /* the least draw whose nn_draw_uniform() reaches the rate */
    float scale;
} mask;

static void apply_mask(nn_worker *w, const void *operands, nn_span elements, float *out,
                       const float *in, const float *unused) {
    (void)w, (void)unused;
    mask m = *(const mask *)operands;
    uint32_t first = m.first + elements.first;
    for (uint32_t i = 0; i < elements.count; i++)
        out[i] = nn_draw(m.key, first + i) < m.least_kept ? 0 : in[i] * m.scale;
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
