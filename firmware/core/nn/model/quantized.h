/* These linear and convolution layers take the same floats as those of linear.h and convolution.h,
 * but compute every matmul in int8. Their weight must be `quantized`. docs/int8.md describes the
 * scheme, and hil/model/int8 is its reference. */
#ifndef NN_MODEL_QUANTIZED_H
#define NN_MODEL_QUANTIZED_H

#include "convolution.h"
#include "linear.h"

void nn_quantized_linear_forward(nn_pass *pass, const nn_linear *layer, float *out,
                                 const float *in);
void nn_quantized_linear_backward(nn_pass *pass, const nn_linear *layer, float *d_in,
                                  const float *d_out, const float *in);

void nn_quantized_convolution_forward(nn_pass *pass, const nn_convolution *layer, float *out,
                                      const float *in);
void nn_quantized_convolution_backward(nn_pass *pass, const nn_convolution *layer, float *d_in,
                                       const float *d_out, const float *in);

/* This folds a BatchNorm that does not learn into the scales and the bias. */
void nn_quantized_convolution_and_norm(nn_pass *pass, const nn_convolution *layer,
                                       const nn_batch_norm *norm, float *out, const float *in);

#endif
