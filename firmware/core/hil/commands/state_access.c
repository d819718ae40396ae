/* Commands that read the model's state, and the one that writes it. */
#include "hil/commands/commands.h"
#include "hil/config.h"
#include "hil/run/trainer.h"
#include "hil/scalar.h"

#define PIECE_BYTES 512u
#define COUNTERS_PER_REPLY 16u

static hil_result eval(hil_t *h, hil_request *r) {
    uint32_t most = hil_arg_uint(r, "windows", 1, UINT32_MAX, 128);
    bool count = hil_arg_flag(r, "count");
    hil_evaluation heldout;
    hil_result result = hil_args_valid_with_model(h, r);
    if (result == HIL_OK) result = hil_model_evaluate(h, most, count, &heldout);
    if (result != HIL_OK) return result;
    hil_put_real(h, "loss", heldout.loss);
    hil_put_uint(h, "windows", heldout.examples);
    hil_put_uint(h, "us", heldout.us);
    return HIL_OK;
}

static hil_result hash(hil_t *h, hil_request *r) {
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    uint8_t digest[HIL_SHA256_BYTES];
    hil_model_hash(h, digest);
    hil_put_hex(h, "sha256", digest, sizeof digest);
    hil_put_uint(h, "step", h->model.progress.step);
    return HIL_OK;
}

const char *hil_dtype_name(hil_dtype dtype) {
    static const char *const dtypes[] = {[HIL_BYTES] = "uint8",       [HIL_FLOAT32] = "float32",
                                         [HIL_BFLOAT16] = "bfloat16", [HIL_INT16] = "int16",
                                         [HIL_INT8] = "int8",         [HIL_UINT16] = "uint16",
                                         [HIL_INT32] = "int32",       [HIL_UINT32] = "uint32",
                                         [HIL_INT64] = "int64",       [HIL_UINT64] = "uint64"};
    return dtypes[dtype];
}

static hil_result tensor(hil_t *h, hil_request *r) {
    uint32_t index = hil_arg_needed_uint(r, "index", 0, UINT32_MAX);
    hil_tensor t = {0};
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK || !h->learner.tensor || !h->learner.tensor(&h->model.job, index, &t))
        return result;
    hil_put_word(h, "name", hil_is_name(t.name) ? t.name : "?");
    hil_put_uint(h, "array", t.array);
    hil_put_uint(h, "offset", t.offset);
    hil_put_uint(h, "rows", t.rows);
    hil_put_uint(h, "columns", t.columns);
    hil_put_word(h, "dtype", hil_dtype_name(t.dtype));
    if (t.shape.rank) hil_put_shape(h, "shape", t.shape);
    return HIL_OK;
}

typedef struct {
    uint32_t array, offset, rest;
} place;

static place read_place(const hil_t *h, hil_request *r, uint32_t last_array) {
    uint32_t array = hil_arg_uint(r, "array", 0, last_array, HIL_WEIGHTS);
    uint32_t total = hil_current_job(h) ? hil_array_bytes(h, array) : UINT32_MAX;
    uint32_t offset = hil_arg_needed_uint(r, "offset", 0, total);
    hil_arg_check(r, "offset", offset % 4 == 0 || offset == total);
    return (place){array, offset, total - offset};
}

static hil_result weights(hil_t *h, hil_request *r) {
    place at = read_place(h, r, h->learner.layout ? HIL_GRADIENTS : HIL_MAX_ARRAYS - 1);
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    _Alignas(4) uint8_t bytes[PIECE_BYTES];
    uint32_t length = hil_min(sizeof bytes, at.rest);
    if (length > 0) h->learner.read(&h->model.job, at.array, at.offset, bytes, length);
    hil_trainer_hold(h);
    hil_put_base64(h, "data", bytes, length);
    hil_put_uint(h, "step", h->model.progress.step);
    if (at.offset == 0) hil_put_uint(h, "total", at.rest);
    return HIL_OK;
}

static hil_result write_state(hil_t *h, hil_request *r) {
    _Alignas(4) uint8_t bytes[PIECE_BYTES];
    place at = read_place(h, r, HIL_MAX_ARRAYS - 1);
    uint32_t length = hil_arg_base64(r, "data", bytes, sizeof bytes);
    bool may_end_here = length == at.rest || length % 4 == 0 || h->learner.layout;
    hil_arg_check(r, "data", length <= at.rest && may_end_here);
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;
    h->store.loaded = false; /* The model now differs from the stored job's. */
    h->model.written = true;
    h->model.has_taught_weights = false;
    h->learner.write(&h->model.job, at.array, at.offset, bytes, length);
    return HIL_OK;
}

hil_result hil_answer_counters(hil_t *h, hil_request *r, hil_counter_reader *read,
                               const void *source) {
    uint32_t first = hil_arg_needed_uint(r, "first", 0, UINT32_MAX), index = first;
    char name[HIL_MAX_NAME + 1];
    uint64_t value;
    bool more;
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!source) return HIL_NO_MODEL;
    if (!read(source, 0, name, &value)) return HIL_NO_PROBE;
    for (; (more = read(source, index, name, &value)) && index - first < COUNTERS_PER_REPLY;
         index++)
        hil_put_uint(h, name, value);
    hil_put_uint(h, "next", more ? index : 0);
    return HIL_OK;
}

const hil_command hil_state_commands[] = {
    {"hash", hash, HIL_BETWEEN_STEPS},
    {"tensor", tensor, HIL_BETWEEN_STEPS},
    {"weights", weights, HIL_BETWEEN_STEPS},
    {"write", write_state, HIL_WHEN_FREE},
    {0},
};

const hil_command hil_evaluation_commands[] = {{"eval", eval, HIL_BETWEEN_STEPS}, {0}};
