/* This is the transformer in int8, which the recipes `fast` and `best` train. In shapes, N is the
 * number of tokens in a step. */
#ifndef TEXT_INT8_MODEL_H
#define TEXT_INT8_MODEL_H

#include "learners/text/model.h"
#include "nn/int8/layers.h"
#include "recipes.h"

/* The FFN runs both of its matmuls on a slice of this many hidden units at a time. */
#define SLICE_UNITS 160u

/* A block keeps these activations for the backward pass. */
typedef struct {
    nn_int8_layernorm ln1, ln2;
    nn_int8_attention attention;
    nn_matrix8 mix;  /* (N, D) attention's output */
    uint8_t *hidden; /* an nn_matrix8 for each slice, later replaced by its gradient */
} int8_block;

struct int8_model {
    nn_int8_tensor *tensors; /* tensor_count() tensors, in order */
    int8_block *blocks;
    nn_int8_layernorm ln3;
    nn_row16 ones;             /* (D) */
    nn_matrix16 tied_gradient; /* (V, D) */
    const uint8_t **windows;
    uint8_t *tokens; /* (batch, T + 1) a copy of the windows in internal RAM */

    nn_matrix16 x;          /* (N, D) the residual stream, then its gradient */
    nn_matrix16 d_h;        /* (N, D) the gradient of each LayerNorm's output */
    nn_matrix16 all_logits; /* (N, V) in d_h's memory */
    /* Transposes, attention and the second tile use this in turn. It is d_h's memory, unless that
     * lies in PSRAM. */
    int8_t *spare;
    int8_t *second_tile; /* `spare`, if that is internal RAM and holds a tile; otherwise NULL */
    nn_matrix8 h; /* (N, D) a matmul's input, or in the backward pass its output's gradient */
    nn_matrix8 d_logits; /* (N, V) */
    nn_matrix8 d_mix;    /* (N, D) This and d_qkv reuse the last block's `hidden`. */
    nn_int8_qkv d_qkv;
    float *losses;   /* (N) */
    nn_real *logits; /* (V) one token's logits, for sampling */
};

static inline nn_int8_tensor *int8_tensor_of(const engine *e, tensor_role role, uint32_t block) {
    return &e->int8->tensors[text_tensor_number(&e->config, role, block)];
}

/* ---- placement.c ---- */

/* Takes all of the model's buffers from the arena, except the engine and its probes. While the
 * arena only measures, e->int8 is NULL. */
void text_int8_place_model(engine *e, hil_arena *a);
nn_matrix8 text_hidden_slice(const engine_config *c, const int8_block *b, nn_span units);
uint32_t text_qkv_bytes(const engine_config *c); /* The three matrices are one buffer. */

/* ---- start.c ---- */

void text_int8_seed(engine *e, uint32_t seed, engine_start start);
void text_int8_start_at_counts(engine *e, const uint8_t *text, uint32_t length);

/* ---- passes.c. `key` is the step's dropout key, or NULL for inference. ---- */

/* Runs the forward pass, and leaves the logits in all_logits. */
void text_int8_forward(engine *e, const nn_int8_batch *batch, const uint32_t *key);

/* Call this after text_int8_forward(). It returns the sum of the sequences' mean losses, and leaves
 * the gradient in d_logits. */
float text_int8_loss(engine *e, const nn_int8_batch *batch);

/* Call this after text_int8_loss(). It also updates each tensor, by that tensor's step settings. */
void text_int8_backward(engine *e, const nn_int8_batch *batch, const uint32_t *key);

/* ---- step.c ---- */

float text_int8_step(engine *e, const engine_recipe *recipe, const uint8_t *text, uint32_t length,
                     uint32_t step);

/* Returns text_int8_loss() of the first `count` of the model's windows, which is at most a
 * batch. */
float text_int8_windows_loss(engine *e, uint32_t count);

/* Returns the logits of the token after tokens[0..count), where count <= T. They are valid until
 * the next pass. */
nn_real *text_int8_next_logits(engine *e, const uint8_t *tokens, uint32_t count);

#endif
