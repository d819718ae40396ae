/* Worker 0 runs this layer alone. It only moves rows, and any two ids may name the same one. */
#include "embedding.h"

typedef struct {
    const nn_embedding *layer;
    uint32_t rows;
    const float *ids;
    float *out;
    const float *d_out;
} lookup;

static uint32_t id_of(const lookup *l, uint32_t row) {
    float id = l->ids[row];
    return id >= 0 && id < (float)l->layer->weight->rows ? (uint32_t)id : UINT32_MAX;
}

static void gather_rows(nn_worker *w, const void *operands) {
    const lookup *l = operands;
    const nn_parameter *weight = l->layer->weight;
    uint32_t features = weight->columns;
    const nn_kernel_set *kernels = features % NN_LANES ? &nn_plain_kernels : w->kernels;
    for (uint32_t row = 0; row < l->rows; row++) {
        uint32_t id = id_of(l, row);
        float *out = l->out + row * features;
        if (id < weight->rows)
            kernels->copy(out, weight->values + id * features, features);
        else
            for (uint32_t i = 0; i < features; i++) out[i] = __builtin_nanf("");
    }
}

static void scatter_gradients(nn_worker *w, const void *operands) {
    const lookup *l = operands;
    const nn_parameter *weight = l->layer->weight;
    uint32_t features = weight->columns;
    const nn_kernel_set *kernels = features % NN_LANES ? &nn_plain_kernels : w->kernels;
    for (uint32_t row = 0; row < l->rows; row++) {
        uint32_t id = id_of(l, row);
        if (id < weight->rows && (int32_t)id != l->layer->padding_id)
            kernels->accumulate(weight->gradient + id * features, l->d_out + row * features,
                                features, 1);
    }
}

void nn_embedding_forward(nn_pass *pass, const nn_embedding *layer, float *out, const float *ids) {
    nn_pool_run_once(&pass->pool, gather_rows,
                     &(lookup){layer, pass->examples * layer->rows, ids, out, NULL});
}

void nn_embedding_backward(nn_pass *pass, const nn_embedding *layer, const float *d_out,
                           const float *ids) {
    if (layer->weight->frozen) return;
    nn_pool_run_once(&pass->pool, scatter_gradients,
                     &(lookup){layer, pass->examples * layer->rows, ids, NULL, d_out});
}
