/* Each group of a convolution is a linear layer on the patches of its input channels. */
#include "convolution.h"

#include "depthwise.h"
#include "tiled_matmul.h"

typedef struct {
    uint32_t rows, outputs, depth; /* one group's matmul is (rows, depth) to (rows, outputs) */
    nn_patches patches;
    bool pointwise; /* If set, the patches are just the pixels. */
} group_shape;

static bool is_pointwise(const nn_window *w) {
    return w->kernel == 1 && w->stride == 1 && w->padding == 0 && w->out == w->in;
}

static group_shape shape_of(const nn_pass *pass, const nn_convolution *layer) {
    uint32_t channels = layer->in_channels / layer->groups;
    nn_patches patches = {layer->height, layer->width, pass->examples, channels};
    if (is_pointwise(
            &layer->height)) { /* The examples then move faster as the lines of one image. */
        patches.height.in = patches.height.out = pass->examples * layer->height.in;
        patches.images = 1;
    }
    return (group_shape){
        .rows = pass->examples * layer->height.out * layer->width.out,
        .outputs = layer->out_channels / layer->groups,
        .depth = layer->height.kernel * layer->width.kernel * channels,
        .patches = patches,
        .pointwise = is_pointwise(&layer->height) && is_pointwise(&layer->width),
    };
}

static nn_operand patches_of(const nn_convolution *layer, const group_shape *s, const float *images,
                             uint32_t group) {
    return (nn_operand){images + group * s->patches.channels, layer->in_channels,
                        .patches = s->pointwise ? NULL : &s->patches};
}

void nn_convolution_forward(nn_pass *pass, const nn_convolution *layer, float *out,
                            const float *in) {
    if (nn_depthwise_suits(pass, layer)) {
        nn_depthwise_forward(pass, layer, NULL, out, in);
        return;
    }
    group_shape s = shape_of(pass, layer);
    for (uint32_t group = 0; group < layer->groups; group++) {
        uint32_t first = group * s.outputs;
        nn_tiled_matmul_run(pass, &(nn_tiled_matmul){
                                      .out = {.at = out + first, .stride = layer->out_channels},
                                      .a = patches_of(layer, &s, in, group),
                                      .b = {.at = layer->weight->values + first * s.depth,
                                            .stride = s.depth,
                                            .transposed = true},
                                      .rows = s.rows,
                                      .columns = s.outputs,
                                      .depth = s.depth,
                                      .bias = layer->bias ? layer->bias->values + first : NULL,
                                      .relu = layer->relu,
                                  });
    }
}

static void groups_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                            const float *d_out, const float *in) {
    group_shape s = shape_of(pass, layer);
    if (d_in && !s.pointwise)
        nn_clear(pass, d_in,
                 pass->examples * layer->height.in * layer->width.in * layer->in_channels);
    for (uint32_t group = 0; group < layer->groups; group++) {
        uint32_t first = group * s.outputs;
        if (d_in)
            nn_tiled_matmul_run(
                pass, &(nn_tiled_matmul){
                          .out = patches_of(layer, &s, d_in, group),
                          .a = {.at = d_out + first, .stride = layer->out_channels},
                          .b = {.at = layer->weight->values + first * s.depth, .stride = s.depth},
                          .rows = s.rows,
                          .columns = s.depth,
                          .depth = s.outputs,
                      });
        if (!layer->weight->frozen)
            nn_add_weight_gradient(pass, layer->weight, (nn_span){first, s.outputs}, s.depth,
                                   (nn_operand){.at = d_out + first, .stride = layer->out_channels},
                                   patches_of(layer, &s, in, group), s.rows);
    }
}

void nn_convolution_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                             const float *d_out, const float *in) {
    if (nn_depthwise_suits(pass, layer))
        nn_depthwise_backward(pass, layer, d_in, d_out, in);
    else
        groups_backward(pass, layer, d_in, d_out, in);
    nn_add_bias_gradient(pass, layer->bias, d_out,
                         pass->examples * layer->height.out * layer->width.out);
}

void nn_convolution_and_norm(nn_pass *pass, const nn_convolution *layer, const nn_batch_norm *norm,
                             float *out, const float *in) {
    if (nn_depthwise_suits(pass, layer)) {
        nn_depthwise_forward(pass, layer, norm, out, in);
        return;
    }
    nn_convolution_forward(pass, layer, out, in);
    nn_batch_norm_forward(pass, norm, out, NULL, out);
}
