#include "hil/run/model.h"

#include "hil/config.h"
#include "hil/digest/sha256.h"
#include "hil/protocol/link.h"
#include "hil/run/dataset.h"
#include "hil/run/history.h"
#include "hil/run/layout.h"
#include "hil/run/memory.h"
#include "hil/run/settings.h"
#include "hil/scalar.h"

/* Each moving average is the plain mean of this many steps, and exponential from then on. */
#define LOSS_SPAN_STEPS 20u
#define TIME_SPAN_STEPS 8u
#define PIECE_BYTES 1024u

void hil_model_release(hil_t *h) {
    hil_model *model = &h->model;
    if (model->job.model) h->learner.destroy(&model->job);
    h->platform.free(model->lesson.outputs);
    h->platform.free(model->staging.bytes);
    __builtin_memset(model, 0, sizeof *model);
    model->progress.loss = model->progress.heldout_loss = HIL_NOT_A_NUMBER;
    hil_history_begin(&model->history, 0);
}

static hil_result allocate(hil_t *h) {
    hil_model *model = &h->model;
    if (!hil_memory_has_room(h, model->plan.heap_bytes)) return HIL_NO_MEMORY;
    model->job.model = h->learner.create(&model->job);
    if (model->job.model) return HIL_OK;
    hil_memory_record_failure(h, model->plan.heap_bytes);
    return HIL_NO_MEMORY;
}

hil_result hil_model_create(hil_t *h, const hil_settings *settings,
                            const hil_dataset_label *dataset) {
    hil_model *model = &h->model;
    hil_model_release(h);
    model->settings = *settings;
    model->job = hil_job_of(h, &model->settings, dataset);
    model->job.data = hil_dataset_is_loaded(h, dataset) ? h->dataset.bytes : NULL;
    model->job.internal_room_bytes = hil_memory_internal_room(h);
    model->plan = h->learner.plan(&model->job);
    hil_result result = allocate(h);
    if (result != HIL_OK) hil_model_release(h);
    return result;
}

void hil_model_seed(hil_t *h, uint32_t step) {
    h->model.progress.step = step;
    hil_history_begin(&h->model.history, step);
    hil_model_restart(h);
}

void hil_model_restart(hil_t *h) {
    /* `start` expects zeroed buffers, but a damaged checkpoint may have been read into them. */
    if (h->learner.layout) hil_layout_clear(&h->model.job);
    h->learner.start(&h->model.job);
}

static bool lacks_data(const hil_t *h) { return hil_needs_dataset(h) && !h->model.job.data; }

void hil_model_record_step(hil_model *model, hil_step_record record) {
    hil_progress *p = &model->progress;
    uint32_t trained = ++p->step - model->history.origin;
    p->loss = trained == 1
                  ? record.loss
                  : p->loss + (record.loss - p->loss) / (float)hil_min(trained, LOSS_SPAN_STEPS);
    uint32_t span = hil_min(trained, TIME_SPAN_STEPS);
    p->step_us = (uint32_t)(((uint64_t)p->step_us * (span - 1) + record.us + span / 2) / span);
    model->recent[p->step % HIL_RECENT_STEPS] = record;
    model->recent_count = hil_min(model->recent_count + 1, HIL_RECENT_STEPS);
    hil_history_add_step(&model->history, p->step, record.loss);
}

hil_result hil_model_step(hil_t *h) {
    hil_model *model = &h->model;
    if (lacks_data(h)) return HIL_CORRUPT;
    model->examples_drawn = 0;
    uint64_t started_us = hil_work_clock_us(h);
    float loss = h->learner.step(&model->job, model->progress.step);
    uint32_t us = hil_saturated(hil_work_clock_us(h) - started_us);
    model->batch = model->examples_drawn;
    if (!hil_real_is_finite(loss)) return HIL_NOT_FINITE;
    hil_model_record_step(model, (hil_step_record){loss, us});
    return HIL_OK;
}

hil_result hil_model_evaluate(hil_t *h, uint32_t most, bool count, hil_evaluation *result) {
    if (lacks_data(h)) return HIL_CORRUPT;
    uint64_t started_us = hil_work_clock_us(h);
    result->examples = 0;
    bool counts_steps = h->model.job.count;
    h->model.job.count = count;
    result->loss = h->learner.evaluate(&h->model.job, most, &result->examples);
    h->model.job.count = counts_steps;
    result->us = hil_work_clock_us(h) - started_us;
    if (!hil_real_is_finite(result->loss)) return HIL_NOT_FINITE;
    /* The job's record is of its own weights, and not of taught ones. */
    bool taught = h->teaching.saved.sequence || h->model.lesson.phase != HIL_LESSON_IDLE;
    if (taught && h->model.has_taught_weights) return HIL_OK;
    h->model.progress.heldout_loss = result->loss;
    hil_history_add_heldout(&h->model.history, result->loss);
    return HIL_OK;
}

/* A metric with a bad name, or one too many, is dropped. A limit on it fails as not measured. */
void hil_report(const hil_job *job, const char *name, float value) {
    if (!hil_is_name(name) || hil_same_text(name, "boot")) return;
    hil_metric *metrics = job->hil->model.metrics;
    for (hil_metric *m = metrics; m < metrics + HIL_MAX_METRICS; m++) {
        if (m->name && !hil_same_text(m->name, name)) continue;
        bool first = !m->name, is_nan = value != value;
        if (first || is_nan || value < m->lowest) m->lowest = value;
        if (first || is_nan || value > m->highest) m->highest = value;
        m->name = name;
        m->value = value;
        return;
    }
}

/* Checks the bytes of an array from `start` to `end`. Integers are always finite. */
static bool range_is_finite(hil_t *h, uint32_t array, uint32_t start, uint32_t end,
                            hil_dtype dtype) {
    if (dtype != HIL_FLOAT32 && dtype != HIL_BFLOAT16) return true;
    /* A bfloat16 is the top half of a float32, so one test of 16 bits serves both. */
    const uint16_t exponent = HIL_FLOAT_EXPONENT_BITS >> 16;
    uint32_t stride = dtype == HIL_BFLOAT16 ? 1 : 2;
    for (uint32_t at = start; at < end; at += PIECE_BYTES) {
        _Alignas(4) uint16_t halves[PIECE_BYTES / 2];
        uint32_t length = hil_min(PIECE_BYTES, end - at);
        h->learner.read(&h->model.job, array, at, halves, length);
        for (uint32_t i = stride - 1; i < length / 2; i += stride)
            if ((halves[i] & exponent) == exponent) return false;
        hil_yield(h);
    }
    return true;
}

/* An array of a `layout` may mix types, so it is checked one tensor at a time. */
static bool array_is_finite(hil_t *h, uint32_t array) {
    if (!h->learner.layout)
        return range_is_finite(h, array, 0, hil_array_bytes(h, array),
                               h->model.plan.arrays[array].dtype);
    hil_tensor t;
    for (uint32_t index = 0; h->learner.tensor(&h->model.job, index, &t); index++) {
        uint32_t end = t.offset + t.rows * t.columns * hil_dtype_bytes(t.dtype);
        if (t.array == array && !range_is_finite(h, array, t.offset, end, t.dtype)) return false;
    }
    return true;
}

bool hil_model_intact(const hil_t *h) {
    return !hil_current_job(h) || !h->learner.intact || h->learner.intact(&h->model.job);
}

hil_result hil_model_verify(hil_t *h) {
    if (!hil_model_intact(h)) return HIL_CORRUPT;
    for (uint32_t array = 0; array < HIL_MAX_ARRAYS; array++)
        if (!array_is_finite(h, array)) return HIL_NOT_FINITE;
    return HIL_OK;
}

void hil_model_hash(hil_t *h, uint8_t digest[HIL_SHA256_BYTES]) {
    uint32_t total = hil_array_bytes(h, HIL_WEIGHTS);
    hil_sha256 hash;
    hil_sha256_begin(&hash);
    for (uint32_t at = 0; at < total; at += PIECE_BYTES) {
        _Alignas(4) uint8_t piece[PIECE_BYTES];
        uint32_t length = hil_min(PIECE_BYTES, total - at);
        h->learner.read(&h->model.job, HIL_WEIGHTS, at, piece, length);
        hil_sha256_add(&hash, piece, length);
        hil_yield(h);
    }
    hil_sha256_end(&hash, digest);
}
