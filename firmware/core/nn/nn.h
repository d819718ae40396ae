/* Includes all of nn/: kernels, layers, optimizers and the FFT, in float and in int8.
 * C++ code must use this header, because the others do not declare C linkage. */
#ifndef NN_H
#define NN_H

#include "hil/hil.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In C++, -Wextra objects to initializers that leave members at zero. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#include "nn/fft.h"
#include "nn/fused/layers.h"
#include "nn/hil_platform.h"
#include "nn/int8/layers.h"
#include "nn/loop.h"
#include "nn/matmul.h"
#include "nn/selftest.h"
#include "nn/sgd.h"
#pragma GCC diagnostic pop

#ifdef __cplusplus
}
#endif

#endif
