/* With these commands the host inspects a model. docs/reference/protocol.md describes them. */
#include "model_learner.h"

#define BYTES_PER_REPLY 512u

static bool read_counter(const void *source, uint32_t index, char name[NN_METER_NAME_BYTES],
                         uint64_t *value) {
    const nn_model_records *records = source;
    if (!nn_meter_counter(records->meter, index ? index - 1 : 0, name, value)) return false;
    if (index > 0) return true;
    __builtin_memcpy(name, "spills", sizeof "spills");
    *value = records->model->activation_bytes[HIL_PSRAM] > 0;
    return true;
}

static hil_result counters(hil_t *hil, hil_request *r) {
    nn_model_records records = nn_model_inspect();
    return hil_answer_counters(hil, r, read_counter, hil_current_job(hil) ? &records : NULL);
}

static hil_result probe(hil_t *hil, hil_request *r) {
    static const char *const groups[] = {"activation", NULL};
    hil_arg_word(r, "what", groups);
    uint32_t first = hil_arg_uint(r, "first", 0, UINT32_MAX, 0);
    hil_result result = hil_args_valid_with_model(hil, r);
    if (result != HIL_OK) return result;
    nn_model_records records = nn_model_inspect();
    if (!records.probes) return HIL_NO_PROBE;
    uint32_t total = records.model->probes;
    first = nn_min(first, total);
    uint32_t count = nn_min(total - first, BYTES_PER_REPLY / sizeof *records.probes);
    hil_put_base64(hil, "data", records.probes + first, count * sizeof *records.probes);
    hil_put_uint(hil, "next", first + count < total ? first + count : 0);
    return HIL_OK;
}

static hil_result outputs(hil_t *hil, hil_request *r) {
    const hil_job *job = hil_current_job(hil);
    uint32_t bytes = nn_model_inspect().model->output_size * (uint32_t)sizeof(float);
    uint32_t count = hil_arg_needed_uint(r, "count", 1, job ? job->dataset.shape[1] : UINT32_MAX);
    uint32_t index = hil_arg_needed_uint(r, "index", 0, count - 1);
    uint32_t offset = hil_arg_uint(r, "offset", 0, bytes, 0);
    hil_result result = hil_args_valid_with_model(hil, r);
    if (result != HIL_OK) return result;
    if (!job->data) return HIL_NO_DATASET;
    const uint8_t *all = (const uint8_t *)nn_model_infer(hil_heldout_example(job, index, count));
    hil_put_base64(hil, "data", all + offset, nn_min(bytes - offset, BYTES_PER_REPLY));
    return HIL_OK;
}

static hil_result description(hil_t *hil, hil_request *r) {
    uint32_t index = hil_arg_needed_uint(r, "index", 0, UINT32_MAX), length = 0;
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    const char *const *line = nn_model_inspect().model->description;
    for (; line && *line && index > 0; index--) line++;
    if (!line || !*line) return HIL_OK;
    while ((*line)[length]) length++;
    hil_put_base64(hil, "data", *line, length);
    return HIL_OK;
}

const hil_command nn_model_commands[] = {
    {"counters", counters, HIL_WHEN_STOPPED},
    {"probe", probe, HIL_WHEN_STOPPED},
    {"outputs", outputs, HIL_BETWEEN_STEPS},
    {"description", description, HIL_AT_ONCE},
    {0},
};
