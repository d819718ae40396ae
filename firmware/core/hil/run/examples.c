/* Random numbers and the sampling of batches. hil/oracle/draws.py computes the same values. */
#include "hil/scalar.h"
#include "hil/teach/example_store.h"
#include "hil/teach/lesson.h"

#define GOLDEN 0x9E3779B9u
enum { STREAM_LEARNER = 1, STREAM_BATCHES = 3 };

/* Chris Wellons's lowbias32. */
static uint32_t mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x7FEB352Du;
    x = (x ^ x >> 15) * 0x846CA68Bu;
    return x ^ x >> 16;
}

static uint32_t key_of(const hil_job *job, uint32_t stream, uint32_t a) {
    return mix(mix(mix(job->seed + GOLDEN) ^ stream) ^ a);
}

static uint32_t draw(uint32_t key, uint32_t index) { return mix(key + index * GOLDEN); }

float hil_uniform(const hil_job *job, uint32_t stream, uint32_t index) {
    return (float)(draw(key_of(job, STREAM_LEARNER, stream), index) >> 8) * (1.0f / (1 << 24));
}

/* Approximates a normal distribution by the sum of twelve uniform numbers. */
float hil_normal(const hil_job *job, uint32_t stream, uint32_t index) {
    uint32_t key = key_of(job, STREAM_LEARNER, stream);
    int32_t sum = -6 * 0xFFFF;
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t bits = draw(key, 6 * index + i);
        sum += (int32_t)((bits >> 16) + (bits & 0xFFFF));
    }
    return (float)sum * (1.0f / (1 << 16));
}

static uint32_t training_count(const hil_job *job) {
    return job->dataset.shape[0] - job->dataset.shape[1];
}

static const void *example_at(const hil_job *job, uint32_t index) {
    return job->data + index * job->hil->learner.example_bytes;
}

const void *hil_next_example(const hil_job *job) {
    hil_model *model = &job->hil->model;
    bool in_lesson = hil_lesson_is_running(job->hil);
    uint32_t step = in_lesson ? model->lesson.step : model->progress.step,
             position = model->examples_drawn++,
             bits = draw(key_of(job, STREAM_BATCHES, step), position);
    /* A lesson mixes in the job's dataset, so that it is not forgotten. New classes take examples
     * from the old ones more readily, so they get a smaller share. */
    uint32_t period = model->lesson.adds_classes ? 3 : 2;
    if (in_lesson && (!job->data || (step + position) % period == 0))
        return hil_examples_draw(job->hil, bits);
    return example_at(job, bits % training_count(job));
}

uint32_t hil_heldout_count(const hil_job *job, uint32_t most) {
    return hil_min(most, job->dataset.shape[1]);
}

const void *hil_heldout_example(const hil_job *job, uint32_t index, uint32_t count) {
    uint32_t spread = (uint32_t)((uint64_t)index * job->dataset.shape[1] / count);
    return example_at(job, training_count(job) + spread);
}
