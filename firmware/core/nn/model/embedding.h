/* out (rows, features) = weight[ids (rows)] */
#ifndef NN_MODEL_EMBEDDING_H
#define NN_MODEL_EMBEDDING_H

#include "parameter.h"

typedef struct {
    uint32_t rows;
    nn_parameter *weight; /* (entries, features) */
    int32_t padding_id;   /* This entry gets no gradient. It is -1 if there is none. */
} nn_embedding;

/* The ids are floats, like every activation. An id that is out of range gives a row of NaN. */
void nn_embedding_forward(nn_pass *pass, const nn_embedding *layer, float *out, const float *ids);
void nn_embedding_backward(nn_pass *pass, const nn_embedding *layer, const float *d_out,
                           const float *ids);

#endif
