/* These float layers suit a transformer that is wired by hand; nn/model has the general ones. Each
 * is called on worker 0 with all of its operands, results first, and divides its work through the
 * thread pool. T counts rows: the positions of a sequence, or the examples of a batch.
 *
 * A matmul reads its input down the columns in the forward pass, and along the rows in the backward
 * pass. So forward passes hand over a transposed matrix, whose name ends in `_t`. That matrix is
 * not kept. A `_recompute` function makes it again, untransposed, from what the layer below had to
 * keep anyway.
 *
 * A backward pass adds its weights' gradients to their momentum (see tensor.h). Operands may share
 * memory only where a comment says so. */
#ifndef NN_FUSED_LAYERS_H
#define NN_FUSED_LAYERS_H

#include "dropout.h"
#include "nn/tensor.h"

/* out (T, D) = table[ids] + positions, with ids (T), table (V, D) and positions (T, D) */
void nn_fused_embedding_forward(nn_thread_pool *pool, nn_matrix out, const uint8_t *ids,
                                const nn_tensor *table, const nn_tensor *positions);
void nn_fused_embedding_backward(nn_thread_pool *pool, nn_matrix d_out, const uint8_t *ids,
                                 const nn_tensor *table, const nn_tensor *positions);

/* out (T, N) = in (T, D) weights^T, with weights (N, D). d_in may be in's memory. */
void nn_fused_linear_forward(nn_thread_pool *pool, nn_matrix out, nn_write_mode mode,
                             nn_matrix in_t, const nn_tensor *weights);
void nn_fused_linear_backward(nn_thread_pool *pool, nn_matrix d_in, nn_matrix d_out, nn_matrix in,
                              const nn_tensor *weights);

typedef struct {
    const nn_tensor *gain, *bias; /* (D) */
    nn_matrix normed;             /* (T, D) kept: (in - mean) * rstd, along each row */
    nn_real *rstd;                /* (T) kept: 1 / standard deviation */
} nn_fused_layernorm;

/* out (T, D) = normed * gain + bias. `in` and d_in may be normed's memory. To recompute, `in` is
 * NULL if `normed` was kept, and otherwise the input once more. */
void nn_fused_layernorm_forward(nn_thread_pool *pool, nn_matrix out_t, nn_matrix in,
                                const nn_fused_layernorm *ln);
void nn_fused_layernorm_recompute(nn_thread_pool *pool, nn_matrix out, const nn_matrix *in,
                                  const nn_fused_layernorm *ln);
void nn_fused_layernorm_backward(nn_thread_pool *pool, nn_matrix d_in, nn_write_mode mode,
                                 nn_matrix d_out, const nn_fused_layernorm *ln);

typedef struct {
    nn_matrix q, k, v; /* (T, D) each; a head has D / H neighbouring columns */
} nn_fused_qkv;

/* These run three linear layers on one input (T, D). `weights` are Wq, Wk and Wv, each (D, D). */
void nn_fused_qkv_forward(nn_thread_pool *pool, const nn_fused_qkv *out, nn_matrix in_t,
                          const nn_tensor weights[3]);
void nn_fused_qkv_backward(nn_thread_pool *pool, nn_matrix d_in, const nn_fused_qkv *d_out,
                           nn_matrix in, const nn_tensor weights[3]);

typedef struct {
    uint32_t heads;        /* H, which divides D */
    nn_fused_qkv in;       /* kept for the backward pass */
    nn_matrix weights;     /* (H T, T) kept: each head's softmax, in its lower triangle */
    nn_fused_dropout drop; /* the dropout on the attention weights */
} nn_fused_attention;

/* out (T, D) = softmax(causal(q k^T / sqrt(D / H))) v, head by head. d_scores (H T, T) is scratch.
 */
void nn_fused_attention_forward(nn_thread_pool *pool, nn_matrix out_t, const nn_fused_attention *a);
/* Does the same for only the rows from `first` on, which go in the first columns of out_t. */
void nn_fused_attention_forward_from(nn_thread_pool *pool, nn_matrix out_t,
                                     const nn_fused_attention *a, uint32_t first);
void nn_fused_attention_recompute(nn_thread_pool *pool, nn_matrix out, const nn_fused_attention *a);
void nn_fused_attention_backward(nn_thread_pool *pool, const nn_fused_qkv *d_in, nn_matrix d_scores,
                                 nn_matrix d_out, const nn_fused_attention *a);

typedef struct {
    const nn_tensor *w1, *b1; /* (F, D) and (F) */
    const nn_tensor *w2, *b2; /* (N, F), stored transposed, and (N) */
    nn_matrix hidden_t; /* (F, T) kept: the ReLU's output, which the backward pass overwrites */
} nn_fused_ffn;

/* out (T, N) = relu(in (T, D) w1^T + b1) w2^T + b2. d_in may be in's memory. */
void nn_fused_ffn_forward(nn_thread_pool *pool, nn_matrix out, nn_write_mode mode, nn_matrix in_t,
                          const nn_fused_ffn *f);
void nn_fused_ffn_backward(nn_thread_pool *pool, nn_matrix d_in, nn_matrix d_out, nn_matrix in,
                           const nn_fused_ffn *f);

/* Runs the forward and backward pass at once. Returns the mean over the rows of -log
 * softmax(logits)[target], and turns logits (T, V) into `scale` times the gradient of those losses'
 * sum. losses (T) is scratch. */
nn_real nn_fused_cross_entropy(nn_thread_pool *pool, nn_matrix logits, nn_real *losses,
                               const uint8_t *targets, nn_real scale);

#endif
