#include "layers.h"
#include "nn/pipeline.h"

typedef struct {
    nn_matrix logits;
    nn_real *losses; /* Each holds its row's target, until the loss replaces it. */
    nn_real scale;
} loss_operands;

static void row_losses(nn_worker *w, const void *operands) {
    const loss_operands o = *(const loss_operands *)operands;
    uint32_t classes = o.logits.columns;
    nn_span mine = nn_partition(w, o.logits.rows, 1);
    for (uint32_t t = mine.first; t < nn_end_of(mine); t++) {
        nn_real *row = nn_row_of(o.logits, t);
        uint8_t target = (uint8_t)o.losses[t];
        nn_real target_logit = row[target];
        o.losses[t] = nn_softmax_in_place(row, classes) - target_logit;
        row[target] -= 1;
        for (uint32_t i = 0; i < classes; i++) row[i] *= o.scale;
    }
}

/* logits (T, V), targets (T) -> the mean loss, and d_logits (T, V) in place */
nn_real nn_fused_cross_entropy(nn_thread_pool *pool, nn_matrix logits, nn_real *losses,
                               const uint8_t *targets, nn_real scale) {
    /* The targets are usually in PSRAM, where worker 1 may not read them. */
    for (uint32_t t = 0; t < logits.rows; t++) losses[t] = targets[t];
    nn_run_section(pool, row_losses, &(loss_operands){logits, losses, scale},
                   &(nn_activations){{logits.at, losses}});
    nn_real sum = 0;
    for (uint32_t t = 0; t < logits.rows; t++) sum += losses[t];
    return sum / (nn_real)logits.rows;
}
