/* Predicts with the model on the board, and teaches it new examples with no host. The learner needs
 * `predict` and `signature`. docs/teaching.md is the manual.
 *
 *     hil_predict(&hil, input, sizeof input, outputs, CLASSES);
 *     hil_add_example(&hil, &example, sizeof example, NULL);
 *     hil_start_lesson(&hil, (hil_lesson){.steps = 100});
 *     for (;;) hil_poll(&hil);
 *
 * Call these from the task that calls hil_poll(), or from a command that runs between steps. A
 * call that fails with a bad argument changes nothing, and hil_result_name() names any failure. */
#ifndef HIL_TEACH_H
#define HIL_TEACH_H

#include "hil/hil.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the model on one input. During a lesson it uses the weights of the last whole step. */
hil_result hil_predict(hil_t *hil, const void *input, size_t input_bytes, float *outputs,
                       size_t output_count);

/* ---- Examples. The functions from here on need a finished job, which `hil train` or `hil deploy`
 * stores. Its weights are the deployed model. ---- */

/* Examples are numbered from 1, in the order in which they were added. */
typedef struct {
    uint32_t number;
    uint32_t dropped_number; /* the example that a full store dropped for it, or 0 */
    uint32_t dropped_class;
} hil_receipt;

/* Stores an example, which is an input followed by its label. Once this returns HIL_OK, the example
 * survives any power cut. A full store drops the oldest example of its largest class. `receipt` may
 * be NULL. */
hil_result hil_add_example(hil_t *hil, const void *example, size_t bytes, hil_receipt *receipt);

/* Stores an example that is never trained on. Lessons keep the weights that score best on these. */
hil_result hil_add_heldout_example(hil_t *hil, const void *example, size_t bytes,
                                   hil_receipt *receipt);

/* Returns the number of training examples of this class in the store. */
uint32_t hil_count_examples(const hil_t *hil, uint32_t class_number);

/* Returns an example of this class, or NULL past the last. Index 0 is the newest, and the next few
 * are spread over all ages. If none was taught, it looks in the job's dataset. The pointer is valid
 * until the next call of the library. */
const void *hil_get_example(hil_t *hil, uint32_t class_number, uint32_t index);

/* ---- Lessons. A lesson is a short training run, with a fresh optimizer and schedule. Its batches
 * mix the stored examples with the job's own dataset, if it has one. ---- */

/* A field that is 0 takes its default. */
typedef struct {
    /* The default is six for each example that the weights have not learned, from 100 to 1,000, and
     * at least 300 if the store has a class that the job's dataset lacks. */
    uint32_t steps;
    float lr;          /* replaces the job's setting `lr` for this lesson */
    uint32_t patience; /* stops early after this many evaluations in a row with no gain */
    /* The lesson is rejected if its score on the job's held-out examples is this many points below
     * the deployed model's. The default is one example and 3 points, or 6 if it adds classes. */
    float max_drop;
} hil_lesson;

/* Starts a lesson, which hil_poll() runs one step at a time and then saves. */
hil_result hil_start_lesson(hil_t *hil, hil_lesson lesson);

typedef enum {
    HIL_LESSON_NONE, /* there has been none since boot */
    HIL_LESSON_RUNNING,
    HIL_LESSON_KEPT,     /* its weights are in use, and in flash */
    HIL_LESSON_REJECTED, /* it scored worse, so the weights from before it are in use */
    HIL_LESSON_FAILED,   /* `failure` says why; the weights from before it are in use */
} hil_lesson_state;

typedef struct {
    hil_lesson_state state; /* of the latest lesson, as are the next four fields */
    hil_result failure;
    uint32_t step, steps;
    float train_loss;
    uint32_t examples, heldout_examples, capacity;
    uint32_t new_examples; /* the training examples that are waiting for a lesson */
    uint32_t lessons;      /* how many lessons the weights hold; 0 for the deployed model */
} hil_teaching_progress;

hil_teaching_progress hil_get_progress(const hil_t *hil);

/* ---- Going back. Each of these ends a lesson that is running. ---- */

/* Goes back to the deployed model, and keeps the examples. */
hil_result hil_revert(hil_t *hil);

/* Drops the examples of a class. Weights cannot unlearn, so this also goes back to the deployed
 * model, and the next lesson learns the other classes again. */
hil_result hil_forget_class(hil_t *hil, uint32_t class_number);

/* Drops the examples that were added since the last lesson that was kept, and keeps the weights. */
hil_result hil_forget_new(hil_t *hil);

/* Drops every example, and goes back to the deployed model. */
hil_result hil_forget_all(hil_t *hil);

#ifdef __cplusplus
}
#endif

#endif
