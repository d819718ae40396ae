/* These are the layers of int8 training. Each takes a whole batch of N rows, which are sequences of
 * T tokens one after another. A backward pass also updates the layer's tensors.
 *
 * The residual stream and its gradient are each an nn_matrix16. A matmul's input is an nn_matrix8,
 * whose memory holds nn_int8_rows(N, T) rows. Tensors and activations may lie in either
 * memory. All the structs that describe them, and the batch's tokens, must be in internal RAM. */
#ifndef NN_INT8_LAYERS_H
#define NN_INT8_LAYERS_H

#include "nn/fused/dropout.h"
#include "tensor.h"

/* Returns the rows to allocate. A transpose reads whole strips, and may start at any sequence. */
static inline uint32_t nn_int8_rows(uint32_t tokens, uint32_t context) {
    return nn_in_lanes(tokens - context + nn_in_lanes(context));
}

typedef struct {
    const uint8_t *const *windows; /* Each sequence has T inputs, and one more token for a loss. */
    uint32_t sequences, context;
    uint32_t tokens; /* N = sequences * context */
    bool trains;     /* If not, nothing is kept for a backward pass. */
} nn_int8_batch;

/* Sequence b has the dropout key nn_draw(key, first + b * step). A struct of zeros drops
 * nothing. */
typedef struct {
    float rate;
    uint32_t key, first, step;
} nn_batch_dropout;

static inline nn_fused_dropout nn_fused_dropout_for(const nn_batch_dropout *d, uint32_t sequence) {
    return nn_fused_dropout_of(d->rate, nn_draw(d->key, d->first + sequence * d->step));
}

/* This is the transpose of an nn_matrix8, of shape (columns, nn_in_lanes(N)). A weight's gradient
 * needs the layer's input in this form. */
typedef nn_matrix8 nn_transposed8;

/* ---- int8_embedding.c ---- */

/* Lists which of the n elements from index `first` are dropped, in the worker's last spare row.
 * Returns how many there are. */
uint32_t nn_find_dropped(nn_worker *w, const uint16_t **indices, const nn_fused_dropout *d,
                         uint32_t first, uint32_t n);

/* Applies dropout to token t's row of `columns` values. Overwrites the worker's last spare row. */
void nn_drop_row(nn_worker *w, nn_row16 *row, const nn_int8_batch *batch,
                 const nn_batch_dropout *drop, uint32_t t, uint32_t columns);

typedef struct {
    const nn_int8_tensor *table, *position; /* (V, D) and (T, D) */
    nn_matrix16 tied_gradient; /* (V, D) the table's gradient from its use as the output layer */
    nn_batch_dropout drop;
} nn_int8_embedding;

void nn_int8_embedding_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix16 out,
                               const nn_int8_embedding *layer);
void nn_int8_embedding_backward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix16 d_out,
                                const nn_int8_embedding *layer);

/* ---- int8_layernorm.c ---- */

typedef struct {
    const nn_int8_tensor *gain, *bias;
    const nn_row16 *ones; /* (D) */
    nn_matrix8 normed;    /* (N, D) kept for the backward pass */
    float *rstd;          /* (N) */
} nn_int8_layernorm;

void nn_int8_layernorm_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix8 out,
                               nn_matrix16 in, const nn_int8_layernorm *layer,
                               nn_transfer meanwhile);
void nn_int8_layernorm_recompute(nn_thread_pool *pool, const nn_int8_batch *batch,
                                 nn_transposed8 out, const nn_int8_layernorm *layer);
void nn_int8_layernorm_backward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix16 d_in,
                                nn_write_mode mode, nn_matrix16 d_out,
                                const nn_int8_layernorm *layer);

/* ---- int8_linear.c ---- */

/* A destination says what is done with each row of a matmul's result. */
typedef struct {
    enum {
        NN_INTO_PACKED,
        NN_INTO_RELU,  /* into `packed`, after a ReLU */
        NN_INTO_GATED, /* into `packed`, but zero where that was zero: a ReLU's gradient */
        NN_INTO_ROWS,
        NN_ONTO_ROWS, /* added to `rows`, after dropout */
    } kind;
    nn_matrix8 packed;
    nn_matrix16 rows;
    nn_batch_dropout drop;
} nn_destination;

typedef struct {
    const nn_int8_tensor *weights; /* (outputs, inputs) */
    const nn_int8_tensor *bias;    /* This may be NULL. */
    /* If set, it receives the gradient, and the weights are not updated. */
    nn_matrix16 tied_gradient;

    /* With a second buffer for a tile in internal RAM, the forward pass loads each tile while it
     * multiplies by the one before. Set `next` only if that layer's forward pass follows at once.
     */
    int8_t *second_tile;
    const nn_int8_tensor *next;
    nn_transfer meanwhile; /* Without a `next`, this is the last matmul's `prefetch`. */
} nn_int8_linear;

/* Returns the transfer of these weights' first tile, which must be made before their forward pass,
 * the next of any linear layer. If either pointer is NULL, the transfer is empty. */
nn_transfer nn_int8_prefetch(nn_thread_pool *pool, int8_t *second_tile,
                             const nn_int8_tensor *weights);

void nn_int8_linear_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_destination out,
                            nn_matrix8 in, const nn_int8_linear *layer);
/* `in` is not read when the weights are frozen. */
void nn_int8_linear_backward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_destination d_in,
                             nn_matrix8 d_out, nn_transposed8 in, const nn_int8_linear *layer);

/* Quantizes `rows` into `out`, after dropout. This gives a residual branch's gradient. */
void nn_int8_pack_rows(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix8 out,
                       nn_matrix16 rows, uint32_t columns, nn_batch_dropout drop);

/* Transposes `in` into `memory`. The result uses the same scales as `in`. */
nn_transposed8 nn_int8_transpose(nn_thread_pool *pool, const nn_int8_batch *batch, int8_t *memory,
                                 nn_matrix8 in);

/* ---- int8_attention.c, which is causal and has H heads ---- */

typedef struct {
    nn_matrix8 q, k, v; /* (N, D) */
} nn_int8_qkv;

typedef struct {
    nn_int8_qkv in;
    uint32_t width, heads;
    float *weights;   /* the softmaxes, negated where dropped: nn_int8_attention_weights() for each
                         sequence */
    uint8_t *scratch; /* NN_WORKERS * nn_int8_attention_scratch_bytes() */
    nn_batch_dropout drop;
} nn_int8_attention;

uint32_t nn_int8_attention_weights(uint32_t context, uint32_t heads);
uint32_t nn_int8_attention_scratch_bytes(uint32_t context, uint32_t width, uint32_t heads);

void nn_int8_attention_forward(nn_thread_pool *pool, const nn_int8_batch *batch, nn_matrix8 out,
                               const nn_int8_attention *layer);
void nn_int8_attention_backward(nn_thread_pool *pool, const nn_int8_batch *batch,
                                const nn_int8_qkv *d_in, nn_matrix8 d_out,
                                const nn_int8_attention *layer);

/* ---- int8_cross_entropy.c ---- */

/* Sets each token's loss, and the gradient of their mean. */
void nn_int8_cross_entropy(nn_thread_pool *pool, const nn_int8_batch *batch, float *losses,
                           nn_matrix8 d_logits, nn_matrix16 logits, uint32_t vocab);

#endif
