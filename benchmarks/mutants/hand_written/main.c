/* Learns one person's digits from their strokes: 16 points in, one hidden layer, ten scores out. */
#include <math.h>
#include <string.h>

#include "hil/hil.h"

#define INPUTS 32
#define DIGITS 10
#define MOMENTUM 0.9f

typedef struct {
    float points[INPUTS];
    uint32_t digit;
} example;

typedef struct {
    uint32_t hidden, batch;
    float lr, smoothing;
} settings;

static const hil_setting table[] = {
    HIL_UINT_SETTING(settings, hidden, 1, 1024, 64),
    HIL_UINT_SETTING(settings, batch, 1, 256, 16),
    HIL_REAL_SETTING(settings, lr, 0, 10, 0.05f),
    HIL_REAL_SETTING(settings, smoothing, 0, 1, 0.1f),
    HIL_SETTINGS_END,
};

typedef struct {
    float *value, *gradient, *velocity;
} tensor;

static tensor w1, b1, w2, b2;
static float *hidden, *d_hidden;

static void declare(hil_layout *l, const char *name, tensor *t, uint32_t rows, uint32_t columns) {
    hil_weights(l, name, &t->value, rows, columns);
    hil_gradient(l, &t->gradient);
    hil_state(l, name, &t->velocity, rows, columns);
}

static void layout(const hil_job *job, hil_layout *l) {
    const settings *s = job->settings;
    declare(l, "w1", &w1, s->hidden, INPUTS);
    declare(l, "b1", &b1, 1, s->hidden);
    declare(l, "w2", &w2, DIGITS, s->hidden);
    declare(l, "b2", &b2, 1, DIGITS);
    hil_scratch(l, &hidden, s->hidden);
    hil_scratch(l, &d_hidden, s->hidden);
}

static void start(const hil_job *job) {
    const settings *s = job->settings;
    for (uint32_t i = 0; i < s->hidden * INPUTS; i++)
        w1.value[i] = hil_normal(job, 0, i) / sqrtf(INPUTS);
    for (uint32_t i = 0; i < DIGITS * s->hidden; i++)
        w2.value[i] = hil_normal(job, 1, i) / (float)s->hidden;
}

/* out[outputs] = w[outputs][inputs] in[inputs] + b[outputs] */
static void linear_forward(float *out, const tensor *w, const tensor *b, const float *in,
                           uint32_t outputs, uint32_t inputs) {
    for (uint32_t o = 0; o < outputs; o++) {
        out[o] = b->value[o];
        for (uint32_t i = 0; i < inputs; i++) out[o] += w->value[o * inputs + i] * in[i];
    }
}

/* Adds to the gradients of w and b, and to d_in unless it is NULL. */
static void linear_backward(float *d_in, tensor *w, tensor *b, const float *d_out, const float *in,
                            uint32_t outputs, uint32_t inputs) {
    for (uint32_t o = 0; o < outputs; o++) {
        b->gradient[o] += d_out[o];
        for (uint32_t i = 0; i < inputs; i++) {
            w->gradient[o * inputs + i] += d_out[o] * in[i];
            if (d_in) d_in[i] += d_out[o] * w->value[o * inputs + i];
        }
    }
}

/* Returns the likeliest digit, and the logarithm of each one's probability. */
static uint32_t forward(const settings *s, const example *e, float log_p[DIGITS]) {
    linear_forward(hidden, &w1, &b1, e->points, s->hidden, INPUTS);
    for (uint32_t j = 0; j < s->hidden; j++) hidden[j] = fmaxf(hidden[j], 0);
    linear_forward(log_p, &w2, &b2, hidden, DIGITS, s->hidden);
    uint32_t best = 0;
    for (uint32_t d = 1; d < DIGITS; d++)
        if (log_p[d] > log_p[best]) best = d;
    float top = log_p[best], sum = 0;
    for (uint32_t d = 0; d < DIGITS; d++) sum += expf(log_p[d] - top);
    for (uint32_t d = 0; d < DIGITS; d++) log_p[d] -= top + logf(sum);
    return best;
}

/* Returns the example's share of the batch's loss. */
static float backward(const settings *s, const example *e, const float log_p[DIGITS]) {
    float d_logits[DIGITS], loss = 0;
    for (uint32_t d = 0; d < DIGITS; d++) {
        float target = s->smoothing / DIGITS + (d == e->digit ? 1 - s->smoothing : 0);
        loss -= target * log_p[d];
        d_logits[d] = (expf(log_p[d]) - target) / (float)s->batch;
    }
    memset(d_hidden, 0, s->hidden * sizeof(float));
    linear_backward(d_hidden, &w2, &b2, d_logits, hidden, DIGITS, s->hidden);
    for (uint32_t j = 0; j < s->hidden; j++)
        if (hidden[j] == 0) d_hidden[j] = 0;
    linear_backward(NULL, &w1, &b1, d_hidden, e->points, s->hidden, INPUTS);
    return loss / (float)s->batch;
}

static float step(const hil_job *job, uint32_t number) {
    const settings *s = job->settings;
    tensor *const tensors[] = {&w1, &b1, &w2, &b2};
    const uint32_t sizes[] = {s->hidden * INPUTS, s->hidden, DIGITS * s->hidden, DIGITS};
    for (int t = 0; t < 4; t++) memset(tensors[t]->gradient, 0, sizes[t] * sizeof(float));

    float loss = 0, log_p[DIGITS];
    for (uint32_t n = 0; n < s->batch; n++) {
        const example *e = hil_next_example(job);
        forward(s, e, log_p);
        loss += backward(s, e, log_p);
    }

    float rate = s->lr * (1 - (float)number / (float)job->steps);
    for (int t = 0; t < 4; t++)
        for (uint32_t i = 0; i < sizes[t]; i++) {
            tensors[t]->velocity[i] = MOMENTUM * tensors[t]->velocity[i] + tensors[t]->gradient[i];
            tensors[t]->value[i] -= rate * tensors[t]->velocity[i];
        }
    return loss;
}

static float evaluate(const hil_job *job, uint32_t most, uint32_t *used) {
    float loss = 0, right = 0, log_p[DIGITS];
    *used = hil_heldout_count(job, most);
    for (uint32_t n = 0; n < *used; n++) {
        const example *e = hil_heldout_example(job, n, *used);
        if (forward(job->settings, e, log_p) == e->digit) right++;
        loss -= log_p[e->digit];
        hil_yield(job->hil);
    }
    hil_report(job, "accuracy", 100 * right / (float)*used);
    return loss / (float)*used;
}

static const hil_learner learner = {
    .name = "handwriting",
    .settings = table,
    .example_bytes = sizeof(example),
    .layout = layout,
    .start = start,
    .step = step,
    .evaluate = evaluate,
};

void app_main(void) {
    static hil_t hil;
    const hil_config config = {.learner = &learner, .platform = hil_port(), .idle_wait_ms = 20};
    hil_init(&hil, &config);
    for (;;) hil_poll(&hil);
}
