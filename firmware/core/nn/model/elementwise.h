/* Runs work that treats each element of some dense arrays by itself, on both workers. */
#ifndef NN_MODEL_ELEMENTWISE_H
#define NN_MODEL_ELEMENTWISE_H

#include "pass.h"

/* A function marked like this is compiled again for each constant that its callers pass. */
#define NN_SPECIALIZED static inline __attribute__((always_inline))

/* With a constant `lanes`, this loop is unrolled, and arrays indexed by `lane` stay in registers.
 */
#define NN_EACH_LANE(lane, lanes) NN_UNROLL(4) for (uint32_t lane = 0; lane < (lanes); lane++)

/* The pointers are aligned, and point at element `elements.first`. The count is a positive multiple
 * of NN_LANES, because the last few elements are padded with zeros. */
typedef void nn_elementwise_work(nn_worker *w, const void *operands, nn_span elements, float *out,
                                 const float *x, const float *y);

typedef struct {
    nn_elementwise_work *work;
    const void *operands;
    uint32_t size;           /* of one example */
    uint32_t element_cycles; /* roughly */
    float *out;
    const float *x, *y; /* Either may be NULL, or `out`. */
} nn_elementwise;

void nn_elementwise_run(nn_pass *pass, const nn_elementwise *map);

#endif
