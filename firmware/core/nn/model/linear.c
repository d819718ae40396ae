#include "linear.h"

#include "tiled_matmul.h"

void nn_linear_forward(nn_pass *pass, const nn_linear *layer, float *out, const float *in) {
    uint32_t n = layer->out_features, k = layer->in_features;
    nn_tiled_matmul_run(pass,
                        &(nn_tiled_matmul){
                            .out = {.at = out, .stride = n},
                            .a = {.at = in, .stride = k},
                            .b = {.at = layer->weight->values, .stride = k, .transposed = true},
                            .rows = pass->examples * layer->rows,
                            .columns = n,
                            .depth = k,
                            .bias = layer->bias ? layer->bias->values : NULL,
                            .relu = layer->relu,
                        });
}

void nn_linear_backward(nn_pass *pass, const nn_linear *layer, float *d_in, const float *d_out,
                        const float *in) {
    uint32_t rows = pass->examples * layer->rows, n = layer->out_features, k = layer->in_features;
    if (d_in)
        nn_tiled_matmul_run(pass, &(nn_tiled_matmul){
                                      .out = {.at = d_in, .stride = k},
                                      .a = {.at = d_out, .stride = n},
                                      .b = {.at = layer->weight->values, .stride = k},
                                      .rows = rows,
                                      .columns = k,
                                      .depth = n,
                                  });
    if (!layer->weight->frozen)
        nn_add_weight_gradient(pass, layer->weight, (nn_span){0, n}, k,
                               (nn_operand){.at = d_out, .stride = n},
                               (nn_operand){.at = in, .stride = k}, rows);
    nn_add_bias_gradient(pass, layer->bias, d_out, rows);
}
