/* Declares the gradient check, which is in selftest_gradients.c. */
#ifndef TEXT_SELFTESTS_H
#define TEXT_SELFTESTS_H

#include "engine.h"

nn_selftest_result text_selftest_gradients(const nn_platform *platform, uint32_t seed,
                                           nn_selftest_checksums *checksums);

#endif
