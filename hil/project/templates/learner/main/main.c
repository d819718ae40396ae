/* A network with one hidden layer that learns whether a point lies inside a circle. */
#include <math.h>

#include "hil/teach.h"

#define INPUTS 2
#define BATCH 16

typedef struct {
    float x[INPUTS], label;
} example; /* one row of data.csv */

typedef struct {
    uint32_t hidden;
    float lr;
} settings;

static const hil_setting table[] = {
    HIL_UINT_SETTING(settings, hidden, 1, 1024, 64),
    HIL_REAL_SETTING(settings, lr, 0, 10, 0.3f),
    HIL_SETTINGS_END,
};

static struct {
    float *w1, *b1, *w2, *b2;
} weights, gradient;
static float *hidden;

/* The library allocates what is declared here, and checkpoints and exports the weights. */
static void layout(const hil_job *job, hil_layout *l) {
    const settings *s = job->settings;
    hil_weights(l, "w1", &weights.w1, s->hidden, INPUTS);
    hil_gradient(l, &gradient.w1);
    hil_weights(l, "b1", &weights.b1, 1, s->hidden);
    hil_gradient(l, &gradient.b1);
    hil_weights(l, "w2", &weights.w2, 1, s->hidden);
    hil_gradient(l, &gradient.w2);
    hil_weights(l, "b2", &weights.b2, 1, 1);
    hil_gradient(l, &gradient.b2);
    hil_scratch(l, &hidden, s->hidden);
}

static void start(const hil_job *job) {
    const settings *s = job->settings;
    for (uint32_t i = 0; i < s->hidden * INPUTS; i++) weights.w1[i] = hil_normal(job, 0, i);
    for (uint32_t j = 0; j < s->hidden; j++) {
        weights.b1[j] = hil_normal(job, 1, j);
        weights.w2[j] = hil_normal(job, 2, j) / (float)s->hidden;
    }
}

/* Returns the logit, and leaves the activations in `hidden`. */
static float forward(const settings *s, const float *x) {
    float logit = weights.b2[0];
    for (uint32_t j = 0; j < s->hidden; j++) {
        float sum = weights.b1[j];
        for (uint32_t i = 0; i < INPUTS; i++) sum += weights.w1[j * INPUTS + i] * x[i];
        hidden[j] = tanhf(sum);
        logit += weights.w2[j] * hidden[j];
    }
    return logit;
}

static void backward(const settings *s, const example *e, float d_logit) {
    gradient.b2[0] += d_logit;
    for (uint32_t j = 0; j < s->hidden; j++) {
        float d_sum = d_logit * weights.w2[j] * (1 - hidden[j] * hidden[j]);
        gradient.w2[j] += d_logit * hidden[j];
        gradient.b1[j] += d_sum;
        for (uint32_t i = 0; i < INPUTS; i++) gradient.w1[j * INPUTS + i] += d_sum * e->x[i];
    }
}

static float cross_entropy(float logit, float label) {
    return fmaxf(logit, 0) - logit * label + log1pf(expf(-fabsf(logit)));
}

static void clear(float *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) values[i] = 0;
}

static void descend(float *values, const float *slopes, uint32_t count, float lr) {
    for (uint32_t i = 0; i < count; i++) values[i] -= lr * slopes[i];
}

static float step(const hil_job *job, uint32_t number) {
    const settings *s = job->settings;
    (void)number;
    clear(gradient.w1, s->hidden * INPUTS);
    clear(gradient.b1, s->hidden);
    clear(gradient.w2, s->hidden);
    clear(gradient.b2, 1);
    float loss = 0;
    for (uint32_t n = 0; n < BATCH; n++) {
        const example *e = hil_next_example(job);
        float logit = forward(s, e->x);
        loss += cross_entropy(logit, e->label) / BATCH;
        backward(s, e, (1 / (1 + expf(-logit)) - e->label) / BATCH);
    }
    descend(weights.w1, gradient.w1, s->hidden * INPUTS, s->lr);
    descend(weights.b1, gradient.b1, s->hidden, s->lr);
    descend(weights.w2, gradient.w2, s->hidden, s->lr);
    descend(weights.b2, gradient.b2, 1, s->lr);
    return loss;
}

static float evaluate(const hil_job *job, uint32_t most, uint32_t *used) {
    float loss = 0, right = 0;
    *used = hil_heldout_count(job, most);
    for (uint32_t n = 0; n < *used; n++) {
        const example *e = hil_heldout_example(job, n, *used);
        float logit = forward(job->settings, e->x);
        loss += cross_entropy(logit, e->label);
        if ((logit > 0) == (e->label > 0)) right++;
    }
    hil_report(job, "accuracy", 100 * right / (float)*used);
    return loss / (float)*used;
}

static void predict(const hil_job *job, const void *input, float *outputs) {
    outputs[0] = forward(job->settings, input);
}

static const hil_learner learner = {
    .name = "@NAME@",
    .settings = table,
    .example_bytes = sizeof(example),
    .layout = layout,
    .start = start,
    .step = step,
    .evaluate = evaluate,
    .predict = predict,
    .signature = {.inputs = INPUTS,
                  .input_dtype = HIL_FLOAT32,
                  .outputs = 1,
                  .label = HIL_BINARY_LABELS},
};

void app_main(void) {
    static hil_t hil;
    const hil_config config = {.learner = &learner, .platform = hil_port(), .idle_wait_ms = 20};
    hil_init(&hil, &config);
    /* The rest of your loop goes here. Once `hil train` has finished, it can call hil_predict(),
     * hil_add_example() and hil_start_lesson(). */
    for (;;) hil_poll(&hil);
}
