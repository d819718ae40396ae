/* A learner that can be taught: softmax regression with momentum, on the first few inputs. */
#include "classifier.h"

#include "devices/devices.h"
#include "hil/command.h"
#include "hil/digest/crc32.h"
#include "hil/sensor_reader.h"
#include "hil/teach.h"
#include "nn/maths.h"

#define FEATURES 10
#define CLASSES 10
#define BATCH 8
#define CAPACITY 40

typedef struct {
    float lr;
    uint32_t spare; /* weights that nothing trains, to make the model any size */
} settings;

static const hil_setting table[] = {
    HIL_REAL_SETTING(settings, lr, 0, 3e38f, 0.3f),
    HIL_UINT_SETTING(settings, spare, 1, 1000000, 1),
    HIL_SETTINGS_END,
};

static float *weights, *velocity, *spare;

static void layout(const hil_job *job, hil_layout *l) {
    hil_weights(l, "weights", &weights, CLASSES, FEATURES);
    hil_weights(l, "spare", &spare, 1, ((const settings *)job->settings)->spare);
    hil_state(l, "velocity", &velocity, CLASSES, FEATURES);
}

static void start(const hil_job *job) {
    for (uint32_t i = 0; i < CLASSES * FEATURES; i++) weights[i] = 0.01f * hil_normal(job, 0, i);
}

static void predict(const hil_job *job, const void *input, float *logits) {
    for (uint32_t c = 0; c < CLASSES; c++) {
        logits[c] = 0;
        for (uint32_t i = 0; i < FEATURES; i++)
            logits[c] += weights[c * FEATURES + i] * ((const float *)input)[i];
    }
    hil_yield(job->hil);
}

/* Returns the loss, and leaves its gradient in `slopes`. */
static float loss_on(const hil_job *job, const float *example, float slopes[CLASSES]) {
    int32_t label = ((const int32_t *)(const void *)example)[job->hil->learner.signature.inputs];
    float largest = -3e38f, sum = 0;
    predict(job, example, slopes);
    for (uint32_t c = 0; c < CLASSES; c++) largest = slopes[c] > largest ? slopes[c] : largest;
    float margin = largest - slopes[label];
    for (uint32_t c = 0; c < CLASSES; c++) sum += slopes[c] = nn_real_exp(slopes[c] - largest);
    for (uint32_t c = 0; c < CLASSES; c++) slopes[c] /= sum;
    slopes[label] -= 1;
    return margin + nn_real_log(sum);
}

static float step(const hil_job *job, uint32_t number) {
    float lr = ((const settings *)job->settings)->lr * (1 - (float)number / (float)job->steps);
    float loss = 0, slopes[CLASSES];
    for (uint32_t i = 0; i < CLASSES * FEATURES; i++) velocity[i] *= 0.5f;
    for (uint32_t n = 0; n < BATCH; n++) {
        const float *example = hil_next_example(job);
        loss += loss_on(job, example, slopes) / BATCH;
        for (uint32_t i = 0; i < CLASSES * FEATURES; i++)
            velocity[i] += slopes[i / FEATURES] * example[i % FEATURES] / BATCH;
    }
    for (uint32_t i = 0; i < CLASSES * FEATURES; i++) weights[i] -= lr * velocity[i];
    return loss;
}

static float evaluate(const hil_job *job, uint32_t most, uint32_t *used) {
    float loss = 0, slopes[CLASSES];
    *used = hil_heldout_count(job, most);
    for (uint32_t n = 0; n < *used; n++)
        loss += loss_on(job, hil_heldout_example(job, n, *used), slopes) / (float)*used;
    return loss;
}

/* This command is answered even in the middle of a step. */
static hil_result predict_at_once(hil_t *hil, hil_request *r) {
    float input[FEATURES] = {0}, logits[CLASSES];
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    return hil_predict(hil, input, sizeof input, logits, CLASSES);
}

static struct {
    uint32_t frames, gaps, crc; /* the checksum is of the frames since the last gap */
} heard;

static hil_result answer_heard(hil_t *hil, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_put_uint(hil, "frames", heard.frames);
    hil_put_uint(hil, "gaps", heard.gaps);
    hil_put_uint(hil, "crc", heard.crc);
    return HIL_OK;
}

static void hear(hil_t *hil) {
    int16_t counts[100];
    bool gap;
    while (hil_read_sensor(hil, counts, 100, &gap)) {
        heard.crc = hil_crc32_extend(gap ? 0 : heard.crc, counts, sizeof counts);
        heard.frames += 100;
        heard.gaps += gap;
    }
}

static void run(const hil_platform *platform, uint32_t inputs, bool listens) {
    static const hil_command commands[] = {{"predict_at_once", predict_at_once, HIL_AT_ONCE},
                                           {"heard", answer_heard, HIL_BETWEEN_STEPS},
                                           {0}};
    const hil_learner learner = {
        .name = "classifier",
        .settings = table,
        .example_bytes = (inputs + 1) * sizeof(float),
        .layout = layout,
        .start = start,
        .step = step,
        .evaluate = evaluate,
        .commands = commands,
        .predict = predict,
        .signature = {.inputs = inputs, .input_dtype = HIL_FLOAT32, .outputs = CLASSES},
        .max_examples = CAPACITY,
    };
    static hil_t hil;
    hil_init(&hil, &(hil_config){&learner, platform, 100});
    static hil_sensor_reader reader;
    static int16_t buffer[8000];
    const hil_stream_plan plan = {.channels = 1, .rate_hz = 8000, .sensor = &hil_inmp441};
    if (listens) hil_open_sensor(&hil, &reader, hil_port_buses(), plan, buffer, 8000);
    for (heard.frames = heard.gaps = 0;; hear(&hil)) hil_poll(&hil);
}

void classifier_main(const hil_platform *platform) { run(platform, FEATURES, false); }
void wide_classifier_main(const hil_platform *platform) { run(platform, 600, false); }
void listening_classifier_main(const hil_platform *platform) { run(platform, FEATURES, true); }
