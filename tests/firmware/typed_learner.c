/* A user's learner with buffers of several types, signed settings, and a layer of its own. It trains
 * that layer's gains towards `target`. */
#include "scale_layer.h"

typedef struct {
    int32_t offset;
    float target;
    uint32_t bug;
} settings;

enum { BUG_NONE, BUG_OVERRUN, BUG_NAN };
static const char *const bugs[] = {"none", "overrun", "nan", NULL};
static const hil_setting table[] = {
    HIL_INT_SETTING(settings, offset, INT32_MIN, 100, -1),
    HIL_REAL_SETTING(settings, target, -4, 4, -0.5f),
    HIL_WORD_SETTING(settings, bug, bugs),
    HIL_SETTINGS_END,
};

static int8_t *filters, *flags;
static int32_t *sum;
static uint64_t *count;
static float *mean, *d_filters;

static void layout(const hil_job *job, hil_layout *l) {
    hil_buffer(l, HIL_WEIGHTS, "filters", &filters, HIL_INT8, HIL_SHAPE(1, 3, 3, 5));
    hil_gradient(l, &d_filters);
    hil_buffer(l, HIL_STATE, "sum", &sum, HIL_INT32, HIL_SHAPE(1));
    hil_buffer(l, HIL_STATE, "count", &count, HIL_UINT64, HIL_SHAPE(1, 1));
    hil_buffer(l, HIL_STATE, "mean", &mean, HIL_FLOAT32, HIL_SHAPE(1, 2, 1, 2, 1));
    hil_buffer(l, HIL_STATE, "flags", &flags, HIL_INT8, HIL_SHAPE(3));
    declare_scale(job, l);
}

static void start(const hil_job *job) {
    (void)job;
    for (int i = 0; i < 45; i++) filters[i] = (int8_t)(i - 20);
    *count = 1ull << 40;
}

static float loss_on(const hil_job *job, uint32_t stream) {
    float target = ((const settings *)job->settings)->target, loss = 0;
    for (uint32_t i = 0; i < BATCH * WIDTH; i++)
        nn_row_of(scale.in, i / WIDTH)[i % WIDTH] = hil_uniform(job, stream, i);
    scale_forward(&pool, &scale);
    for (uint32_t r = 0; r < BATCH; r++)
        for (uint32_t c = 0; c < WIDTH; c++) {
            float error = nn_row_of(scale.out, r)[c] - target * nn_row_of(scale.in, r)[c];
            nn_row_of(scale.d_out, r)[c] = 2 * error / BATCH;
            loss += error * error / BATCH;
        }
    return loss;
}

static float step(const hil_job *job, uint32_t number) {
    const settings *s = job->settings;
    float loss = loss_on(job, number + 1);
    scale_backward(&pool, &scale);
    for (uint32_t c = 0; c < WIDTH; c++) scale.gain[c] -= 0.01f * scale.d_gain[c];
    *sum = s->offset; /* The bits of -1 are also those of a NaN. */
    ++*count;
    flags[2]--;
    d_filters[44] = 7;
    if (s->bug == BUG_OVERRUN) flags[3] = 0;
    if (s->bug == BUG_NAN) mean[3] = __builtin_nanf("");
    return loss;
}

static float evaluate(const hil_job *job, uint32_t most, uint32_t *used) {
    *used = most < BATCH ? most : BATCH;
    return loss_on(job, 0);
}

void app_main(void) {
    static const hil_learner learner = {.name = "typed",
                                        .settings = table,
                                        .layout = layout,
                                        .start = start,
                                        .step = step,
                                        .evaluate = evaluate,
                                        .boot = nn_boot};
    static hil_t hil;
    hil_init(&hil, &(hil_config){&learner, hil_port(), 20});
    for (;;) hil_poll(&hil);
}
