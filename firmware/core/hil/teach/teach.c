/* The functions of hil/teach.h. */
#include "hil/teach.h"

#include "hil/command.h"
#include "hil/scalar.h"
#include "hil/teach/area.h"
#include "hil/teach/example_store.h"
#include "hil/teach/lesson.h"
#include "hil/teach/scoring.h"
#include "hil/teach/signature.h"
#include "hil/teach/taught_weights.h"

#define ANY_CLASS UINT32_MAX

hil_result hil_predict(hil_t *h, const void *input, size_t input_bytes, float *outputs,
                       size_t output_count) {
    /* A model can predict before its job has finished, so only these two answers matter. */
    hil_result result = hil_teaching_ready(h);
    if (result == HIL_UNKNOWN_COMMAND || result == HIL_BUSY) return result;
    if (!outputs || output_count != h->learner.signature.outputs) return HIL_WRONG_SIZE;
    result = hil_check_input(&h->learner, input, input_bytes);
    if (result != HIL_OK) return result;
    return hil_current_job(h) ? hil_run_model(h, input, outputs) : HIL_NO_MODEL;
}

static hil_result add(hil_t *h, const void *example, size_t bytes, uint32_t heldout_group,
                      hil_receipt *receipt) {
    hil_receipt unused;
    if (!receipt) receipt = &unused;
    *receipt = (hil_receipt){0};
    hil_result result = hil_teaching_ready(h);
    if (result == HIL_OK) result = hil_check_example(&h->learner, example, bytes);
    if (result == HIL_OK) result = hil_area_create(h);
    if (result == HIL_OK) result = hil_area_set_guarded(h, true);
    if (result != HIL_OK) return result;
    return hil_examples_add(h, example, heldout_group | hil_class_of(&h->learner, example),
                            receipt);
}

hil_result hil_add_example(hil_t *h, const void *example, size_t bytes, hil_receipt *receipt) {
    return add(h, example, bytes, 0, receipt);
}

hil_result hil_add_heldout_example(hil_t *h, const void *example, size_t bytes,
                                   hil_receipt *receipt) {
    /* A running lesson compares its scores, so they must all be of the same examples. */
    return hil_lesson_is_running(h) ? HIL_BUSY : add(h, example, bytes, HIL_HELDOUT_GROUP, receipt);
}

uint32_t hil_count_examples(const hil_t *h, uint32_t class_number) {
    if (class_number >= hil_class_count(&h->learner)) return 0;
    return hil_examples_first(h, class_number + 1) - hil_examples_first(h, class_number);
}

/* Returns a stride that visits each of `count` places once, and spreads its first visits widely. */
static uint32_t spreading_stride(uint32_t count) {
    for (uint32_t stride = count * 89 / 144;; stride++) { /* from the golden ratio */
        uint32_t divisor = count;
        for (uint32_t b = stride, rest; b; divisor = b, b = rest) rest = divisor % b;
        if (divisor <= 1) return stride;
    }
}

const void *hil_get_example(hil_t *h, uint32_t class_number, uint32_t index) {
    const hil_job *job = &h->model.job;
    uint32_t taught = hil_count_examples(h, class_number);
    if (h->yielding || !h->learner.predict) return NULL;
    if (taught) {
        if (index >= taught || !hil_examples_map(h)) return NULL;
        uint32_t age = index * spreading_stride(taught) % taught;
        return hil_examples_at(h, hil_examples_first(h, class_number + 1) - 1 - age);
    }
    uint32_t count = job->data ? job->dataset.shape[0] - job->dataset.shape[1] : 0;
    uint32_t stride = spreading_stride(count);
    for (uint32_t i = 0, at = 0; i < count; i++, at = (at + stride) % count) {
        const void *example = job->data + at * h->learner.example_bytes;
        if (hil_class_of(&h->learner, example) == class_number && index-- == 0) return example;
    }
    return NULL;
}

hil_result hil_start_lesson(hil_t *h, hil_lesson lesson) {
    hil_result result = hil_lesson_is_running(h) ? HIL_BUSY : hil_teaching_ready(h);
    return result == HIL_OK ? hil_lesson_begin(h, lesson) : result;
}

hil_teaching_progress hil_get_progress(const hil_t *h) {
    const hil_teaching *t = &h->teaching;
    const hil_lesson_run *run = &h->model.lesson;
    uint64_t unused;
    bool has_area = t->found == HIL_RECORD_VALID || (h->learner.predict && h->store.loaded);
    return (hil_teaching_progress){
        .state = hil_lesson_is_running(h) ? HIL_LESSON_RUNNING : run->outcome,
        .failure = run->failure,
        .step = run->step,
        .steps = run->settings.steps,
        .train_loss = run->step ? run->loss : HIL_NOT_A_NUMBER,
        .examples = hil_examples_training_count(h),
        .heldout_examples = hil_heldout_set_size(h, HIL_TAUGHT_HELDOUT),
        .capacity = has_area ? hil_area_layout(h, &unused).capacity : 0,
        .new_examples = hil_examples_count_after(h, t->tried_number),
        .lessons = t->saved.lessons,
    };
}

/* Drops the examples of a class whose number is above `after`. The weights go back first, so that a
 * power cut cannot leave weights that know a class whose examples are gone. */
static hil_result go_back(hil_t *h, bool reverts, uint32_t class_number, uint32_t after) {
    const hil_example_store *store = &h->teaching.examples;
    hil_result result = hil_teaching_ready(h);
    if (result != HIL_OK) return result;
    hil_lesson_abandon(h);
    bool written = !reverts || hil_taught_revert(h);
    for (uint32_t i = store->count; written && i-- > 0;) {
        uint32_t its_class = store->index[i].group & ~HIL_HELDOUT_GROUP;
        if (store->index[i].number > after &&
            (class_number == ANY_CLASS || its_class == class_number))
            written = hil_examples_drop(h, i);
    }
    if (written && store->count == 0 && !h->teaching.saved.sequence)
        hil_area_set_guarded(h, false); /* There is nothing left to lose. */
    result = hil_taught_restore(h);
    return written ? result : HIL_FLASH;
}

hil_result hil_revert(hil_t *h) { return go_back(h, true, ANY_CLASS, UINT32_MAX); }

hil_result hil_forget_class(hil_t *h, uint32_t class_number) {
    if (class_number >= hil_class_count(&h->learner)) return HIL_BAD_LABEL;
    return go_back(h, true, class_number, 0);
}

hil_result hil_forget_new(hil_t *h) {
    return go_back(h, false, ANY_CLASS, h->teaching.kept_number);
}

hil_result hil_forget_all(hil_t *h) { return go_back(h, true, ANY_CLASS, 0); }
