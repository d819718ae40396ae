#include "dropout.h"

#include "nn/pipeline.h"

typedef struct {
    nn_matrix out, in;
    nn_write_mode mode;
    nn_fused_dropout drop;
} dropout_operands;

static void mask_rows(nn_worker *w, const void *operands) {
    const dropout_operands o = *(const dropout_operands *)operands;
    uint32_t width = o.in.columns;
    nn_span mine = nn_partition(w, o.in.rows, 1);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++) {
        const nn_real *in = nn_row_of(o.in, t);
        nn_real *out = nn_row_of(o.out, t);
        for (uint32_t i = 0; i < width; i++) {
            nn_real masked = in[i] * nn_fused_dropout_mask(&o.drop, t * width + i);
            out[i] = o.mode == NN_ADD ? out[i] + masked : masked;
        }
    }
}

void nn_fused_dropout_forward(nn_thread_pool *pool, nn_matrix out, nn_write_mode mode, nn_matrix in,
                              nn_fused_dropout d) {
    nn_run_section(pool, mask_rows, &(dropout_operands){out, in, mode, d},
                   &(nn_activations){{out.at, in.at}});
}

void nn_fused_dropout_backward(nn_thread_pool *pool, nn_matrix d_in, nn_matrix d_out,
                               nn_fused_dropout d) {
    nn_fused_dropout_forward(pool, d_in, NN_REPLACE, d_out, d);
}
