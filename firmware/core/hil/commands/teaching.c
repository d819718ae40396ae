/* The host's side of hil/teach.h. */
#include "hil/commands/commands.h"
#include "hil/run/memory.h"
#include "hil/run/settings.h"
#include "hil/run/trainer.h"
#include "hil/scalar.h"
#include "hil/teach/area.h"
#include "hil/teach/example_store.h"
#include "hil/teach/lesson.h"
#include "hil/teach/signature.h"

#define PIECE_BYTES 512u
#define EXAMPLES_PER_REPLY 64u

static void put_signature(hil_t *h) {
    static const char *const labels[] = {
        [HIL_CLASS_LABEL] = "class", [HIL_BINARY_LABELS] = "binary", [HIL_REAL_LABELS] = "real"};
    const hil_learner *l = &h->learner;
    hil_put_uint(h, "example_bytes", l->example_bytes);
    hil_put_uint(h, "inputs", l->signature.inputs);
    hil_put_word(h, "input_dtype", hil_dtype_name(l->signature.input_dtype));
    hil_put_uint(h, "input_ids", l->signature.input_ids);
    hil_put_uint(h, "outputs", l->signature.outputs);
    hil_put_word(h, "label", labels[l->signature.label]);
    hil_put_uint(h, "labels", hil_label_count(l));
    hil_put_uint(h, "classes", hil_class_count(l));
}

static hil_result teaching(hil_t *h, hil_request *r) {
    static const char *const states[] = {[HIL_LESSON_NONE] = "none",
                                         [HIL_LESSON_RUNNING] = "running",
                                         [HIL_LESSON_KEPT] = "kept",
                                         [HIL_LESSON_REJECTED] = "rejected",
                                         [HIL_LESSON_FAILED] = "failed"};
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    const hil_lesson_run *run = &h->model.lesson;
    hil_teaching_progress p = hil_get_progress(h);
    put_signature(h);
    hil_put_uint(h, "readable", h->teaching.found <= HIL_RECORD_VALID);
    hil_put_uint(h, "examples", p.examples);
    hil_put_uint(h, "heldout_examples", p.heldout_examples);
    hil_put_uint(h, "new_examples", p.new_examples);
    hil_put_uint(h, "capacity", p.capacity);
    hil_put_uint(h, "lessons", p.lessons);
    hil_put_uint(h, "revision", hil_area_revision(h));
    hil_put_word(h, "state", states[p.state]);
    hil_put_word(h, "error", hil_result_name(p.failure));
    hil_put_uint(h, "step", p.step);
    hil_put_uint(h, "steps", p.steps);
    hil_put_real(h, "train_loss", p.train_loss);
    if (p.steps == 0) return HIL_OK;
    hil_put_uint(h, "best_step", run->best_step);
    hil_put_uint(h, "saved_bytes", run->erased_bytes + run->written_bytes);
    hil_put_uint(h, "us", run->work_us);
    hil_put_real(h, "deployed_score", run->record.deployed_score);
    hil_put_real(h, "job_score", run->job_score);
    hil_put_real(h, "taught_score", run->best_score);
    return HIL_OK;
}

static float *staged_outputs(const hil_t *h) {
    return (float *)(void *)(h->model.staging.bytes + h->learner.example_bytes);
}

/* Receives one piece of an example or an input. `*whole_bytes` stays 0 until the last piece. */
static hil_result receive(hil_t *h, hil_request *r, uint32_t *whole_bytes) {
    hil_staging *s = &h->model.staging;
    const hil_learner *l = &h->learner;
    uint8_t piece[PIECE_BYTES];
    uint32_t total = hil_arg_needed_uint(r, "bytes", 1, UINT32_MAX);
    uint32_t offset = hil_arg_uint(r, "offset", 0, total, 0);
    uint32_t length = hil_arg_base64(r, "data", piece, sizeof piece);
    hil_arg_check(r, "offset", offset == 0 || offset == s->received_bytes);
    hil_arg_check(r, "data", length <= total - offset);
    hil_result result = hil_args_valid_with_model(h, r);
    *whole_bytes = 0;
    if (result != HIL_OK) return result;
    if (total > l->example_bytes) return HIL_WRONG_SIZE;
    if (!s->bytes)
        s->bytes =
            hil_memory_take_large(h, l->example_bytes + l->signature.outputs * sizeof(float));
    if (!s->bytes) return HIL_NO_MEMORY;
    __builtin_memcpy(s->bytes + offset, piece, length);
    s->received_bytes = (offset + length) % total;
    if (s->received_bytes == 0) *whole_bytes = total;
    return HIL_OK;
}

static void put_outputs(hil_t *h, uint32_t first) {
    uint32_t count = hil_min(h->learner.signature.outputs - first, PIECE_BYTES / sizeof(float));
    hil_put_base64(h, "data", staged_outputs(h) + first, count * sizeof(float));
}

static hil_result predict(hil_t *h, hil_request *r) {
    uint32_t bytes;
    hil_result result = receive(h, r, &bytes);
    if (result != HIL_OK || !bytes) return result;
    result = hil_predict(h, h->model.staging.bytes, bytes, staged_outputs(h),
                         h->learner.signature.outputs);
    if (result == HIL_OK) put_outputs(h, 0);
    return result;
}

static hil_result prediction(hil_t *h, hil_request *r) {
    uint32_t first = hil_arg_needed_uint(r, "first", 0, h->learner.signature.outputs);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!h->model.staging.bytes) return HIL_NO_PROBE;
    put_outputs(h, first);
    return HIL_OK;
}

static hil_result teach(hil_t *h, hil_request *r) {
    bool heldout = hil_arg_flag(r, "heldout");
    uint32_t bytes;
    hil_receipt receipt;
    hil_result result = receive(h, r, &bytes);
    if (result != HIL_OK || !bytes) return result;
    const uint8_t *example = h->model.staging.bytes;
    result = (heldout ? hil_add_heldout_example : hil_add_example)(h, example, bytes, &receipt);
    if (result == HIL_NO_FLASH) {
        uint64_t needed_bytes = 0;
        hil_area_layout(h, &needed_bytes);
        hil_put_uint(h, "needed", needed_bytes);
        hil_put_uint(h, "free", h->identity.store_bytes);
    }
    if (result != HIL_OK) return result;
    hil_put_uint(h, "number", receipt.number);
    hil_put_uint(h, "dropped_number", receipt.dropped_number);
    hil_put_uint(h, "dropped_class", receipt.dropped_class);
    return HIL_OK;
}

static hil_result lesson(hil_t *h, hil_request *r) {
    hil_lesson chosen = {.steps = hil_arg_uint(r, "steps", 0, HIL_MAX_STEPS, 0)};
    chosen.lr = hil_arg_real(r, "lr", 0);
    chosen.patience = hil_arg_uint(r, "patience", 0, UINT32_MAX, 0);
    chosen.max_drop = hil_arg_real(r, "max_drop", 0);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_result result = hil_start_lesson(h, chosen);
    hil_arg_check(r, "lr", result != HIL_BAD_ARGUMENT);
    if (result != HIL_OK) return result;
    if (hil_arg_present(r, "steps") && chosen.steps == 0) hil_lesson_skip_training(h);
    h->trainer.held = false; /* The host has finished reading. */
    return HIL_OK;
}

static hil_result forget(hil_t *h, hil_request *r) {
    static const char *const words[] = {"lessons", "new", "all", NULL};
    static hil_result (*const actions[])(hil_t *) = {hil_revert, hil_forget_new, hil_forget_all};
    if (hil_arg_present(r, "class")) {
        uint32_t class_number = hil_arg_needed_uint(r, "class", 0, UINT32_MAX);
        return hil_args_valid(r) ? hil_forget_class(h, class_number) : HIL_BAD_ARGUMENT;
    }
    hil_arg_require(r, "what");
    uint32_t what = hil_arg_word(r, "what", words);
    return hil_args_valid(r) ? actions[what](h) : HIL_BAD_ARGUMENT;
}

/* Lists the number and the group of each stored example. */
static hil_result examples(hil_t *h, hil_request *r) {
    const hil_example_store *store = &h->teaching.examples;
    uint32_t first = hil_arg_needed_uint(r, "first", 0, UINT32_MAX), count = 0;
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    uint32_t rows[EXAMPLES_PER_REPLY][2];
    for (; count < EXAMPLES_PER_REPLY && first < store->count; count++, first++) {
        rows[count][0] = store->index[first].number;
        rows[count][1] = store->index[first].group;
    }
    hil_put_base64(h, "data", rows, count * sizeof rows[0]);
    return HIL_OK;
}

static hil_result example(hil_t *h, hil_request *r) {
    const hil_example_store *store = &h->teaching.examples;
    uint32_t number = hil_arg_needed_uint(r, "number", 1, UINT32_MAX), position = 0;
    uint32_t offset = hil_arg_needed_uint(r, "offset", 0, h->learner.example_bytes - 1);
    while (position < store->count && store->index[position].number != number) position++;
    hil_arg_check(r, "number", position < store->count);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    _Alignas(4) uint8_t piece[PIECE_BYTES];
    uint32_t length = hil_min(sizeof piece, h->learner.example_bytes - offset);
    if (!hil_examples_read(h, position, offset, piece, length)) return HIL_FLASH;
    hil_trainer_hold(h);
    hil_put_base64(h, "data", piece, length);
    return HIL_OK;
}

/* Leaves the flash as a power cut would: one write is torn, and none follows until the next boot.
 * Only a trial may ask for this. */
static hil_result cut(hil_t *h, hil_request *r) {
    uint32_t in = hil_arg_uint(r, "in", 1, INT32_MAX, 0);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!h->store.loaded || h->store.manifest.options.mode != HIL_TRIAL) return HIL_NO_JOB;
    h->cut_at = in ? h->flash_writes + in : 0;
    hil_put_uint(h, "writes", h->flash_writes);
    return HIL_OK;
}

const hil_command hil_teaching_commands[] = {
    {"teaching", teaching, HIL_AT_ONCE},
    {"predict", predict, HIL_BETWEEN_STEPS},
    {"prediction", prediction, HIL_BETWEEN_STEPS},
    {"teach", teach, HIL_BETWEEN_STEPS},
    {"lesson", lesson, HIL_BETWEEN_STEPS},
    {"forget", forget, HIL_BETWEEN_STEPS},
    {"examples", examples, HIL_AT_ONCE},
    {"example", example, HIL_BETWEEN_STEPS},
    {"cut", cut, HIL_BETWEEN_STEPS},
    {0},
};
