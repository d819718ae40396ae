/* Declares what an engine holds. Shapes use V (vocabulary), T (context), D (width), F (FFN) and H
 * (heads). */
#ifndef TEXT_MODEL_H
#define TEXT_MODEL_H

#include "nn/fused/layers.h"
#include "tensors.h"

/* A step's cost is counted separately for each of these layers. */
typedef enum {
    LAYER_EMBEDDING,
    LAYER_LAYERNORM,
    LAYER_QKV,
    LAYER_ATTENTION,
    LAYER_PROJECTION,
    LAYER_FFN,
    LAYER_HEAD,
    LAYER_UPDATE,
    LAYER_COUNT,
} layer_id;

/* A block has its weights, and the activations of one sequence that the backward pass needs. */
typedef struct {
    nn_fused_layernorm ln1;
    const nn_tensor *wqkv;
    nn_fused_attention attention;
    const nn_tensor *wo;
    nn_fused_layernorm ln2;
    nn_fused_ffn ffn;
} block;

/* All blocks use these buffers in turn. placement.c says which of them share memory. */
typedef struct {
    nn_matrix x, d_x; /* (T, D) the residual stream */
    nn_matrix h_t;    /* (D, T) the next matmul's input, in the forward pass */
    nn_matrix h, d_h; /* (T, D) that input and its gradient, in the backward pass */
    nn_matrix branch; /* (T, D) a branch's output, then its gradient; only with dropout */
    nn_fused_qkv d_qkv;
    nn_matrix d_scores; /* (H T, T) */
    nn_matrix logits;   /* (T, V), then their gradient */
    nn_real *losses;    /* (T) */
} workspace;

struct engine {
    engine_config config;
    hil_arena memory;
    nn_thread_pool pool;

    nn_tensor *tensors; /* tensor_count() tensors, in order */
    block *blocks;
    nn_fused_layernorm ln3;
    workspace work;
    struct int8_model *int8; /* An int8 model has this in place of the four members above. */

    bool probing;
    nn_tensor_probes *tensor_probes; /* one for each tensor */
    nn_probe *activation_probes;     /* one for each probed activation */

    bool counting, counted;
    nn_meter_account *costs; /* one for each layer_id */
};

static inline nn_tensor *tensor_of(const engine *e, tensor_role role, uint32_t block_number) {
    return &e->tensors[text_tensor_number(&e->config, role, block_number)];
}

/* Returns the thread pool. If the step is being counted, the next parallel sections are charged to
 * this layer. */
static inline nn_thread_pool *pool_for(engine *e, layer_id layer) {
    nn_meter_charge(&e->pool.meter, layer);
    return &e->pool;
}

/* Returns how many bytes a tensor takes in one of the stored arrays. */
uint32_t text_stored_bytes(const engine_config *c, tensor_spec spec, engine_array array);

/* Call these before and after a step. They run its probes and counters, if those are on. */
void text_inspection_begin(engine *e);
void text_inspection_end(engine *e);

#endif
