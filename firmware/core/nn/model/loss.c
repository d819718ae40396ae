/* Worker 0 computes the loss alone, because it reads the targets where the dataset lies. */
#include "loss.h"

#include "activation.h"
#include "softmax.h"

typedef struct {
    const nn_loss *loss;
    uint32_t examples;
    float *gradient;
    const float *outputs;
    const void *const *targets;
    float scale; /* the gradient's factor, or 0 if none is needed */
    nn_score *score;
} scoring;

static uint32_t first_largest(const float *x, uint32_t n) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < n; i++)
        if (x[i] > x[best]) best = i;
    return best;
}

static nn_score cross_entropy(nn_worker *w, const scoring *s, float *row, const float *logits,
                              const uint32_t *labels) {
    uint32_t classes = s->loss->classes;
    float smoothing = s->loss->label_smoothing, spread = smoothing / (float)classes;
    nn_score score = {0};
    for (const float *end = row + s->loss->size; row < end; row += classes, logits += classes) {
        uint32_t label = *labels++;
        if (label >= classes) return (nn_score){__builtin_nanf(""), 0};
        score.correct += first_largest(logits, classes) == label;
        nn_log_softmax_row(w, row, logits, classes);
        float sum = 0;
        for (uint32_t i = 0; smoothing > 0 && i < classes; i++) sum += row[i];
        score.loss -= nn_madd(1 - smoothing, row[label], spread * sum);
        if (s->scale == 0) continue;
        w->kernels->curve(NN_CURVE_EXP, row, row, NULL, classes);
        row[label] -= 1 - smoothing;
        for (uint32_t i = 0; i < classes; i++) row[i] = (row[i] - spread) * s->scale;
    }
    return score;
}

static nn_score binary_cross_entropy(const scoring *s, float *gradient, const float *logits,
                                     const float *targets) {
    nn_score score = {0};
    for (uint32_t i = 0; i < s->loss->size; i++) {
        float x = logits[i], y = targets[i];
        score.loss += x > 0 ? nn_madd(x, 1 - y, nn_softplus(-x)) : nn_madd(-x, y, nn_softplus(x));
        score.correct += (x > 0) == (y > 0.5f);
        gradient[i] = (nn_sigmoid(x) - y) * s->scale;
    }
    return score;
}

static nn_score squared_error(const scoring *s, float *gradient, const float *outputs,
                              const float *targets) {
    float sum = 0, scale = 2 * s->scale;
    for (const float *end = outputs + s->loss->size; outputs < end; outputs++) {
        float error = *outputs - *targets++;
        sum = nn_madd(error, error, sum);
        *gradient++ = error * scale;
    }
    return (nn_score){sum, 0};
}

static void score_examples(nn_worker *w, const void *operands) {
    const scoring *s = operands;
    for (uint32_t e = 0; e < s->examples; e++) {
        float *gradient = s->gradient + e * s->loss->size;
        const float *outputs = s->outputs + e * s->loss->size;
        const void *target = s->targets[e];
        nn_loss_kind kind = s->loss->kind;
        nn_score one = kind == NN_CROSS_ENTROPY ? cross_entropy(w, s, gradient, outputs, target)
                       : kind == NN_MSE ? squared_error(s, gradient, outputs, target)
                                        : binary_cross_entropy(s, gradient, outputs, target);
        s->score->loss += one.loss;
        s->score->correct += one.correct;
    }
}

nn_score nn_loss_run(nn_pass *pass, const nn_loss *loss, float *gradient, const float *outputs,
                     const void *const *targets, uint32_t batch) {
    nn_score score = {0};
    float scale = batch ? 1 / ((float)batch * (float)nn_target_size(loss)) : 0;
    nn_pool_run_once(&pass->pool, score_examples,
                     &(scoring){loss, pass->examples, gradient, outputs, targets, scale, &score});
    return score;
}
