/* Commands that load a dataset. */
#include "hil/commands/commands.h"
#include "hil/run/dataset.h"
#include "hil/run/trainer.h"
#include "hil/store/stored_dataset.h"

#define CHUNK_BYTES 512u

hil_result hil_answer_upload(hil_t *h, hil_request *r, hil_dataset_label label) {
    hil_arg_hex(r, "sha256", label.sha256, sizeof label.sha256);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (!hil_needs_dataset(h)) return HIL_BAD_DATASET;
    hil_trainer_release(h);
    hil_result result = HIL_OK;
    if (!hil_dataset_is_loaded(h, &label))
        result = hil_dataset_belongs_in_flash(h, &label) ? hil_stored_dataset_receive(h, &label)
                                                         : hil_dataset_begin(h, &label);
    if (result == HIL_OK) hil_put_uint(h, "have", h->dataset.ready);
    return result;
}

static hil_result dataset(hil_t *h, hil_request *r) {
    hil_dataset_label label = {.length = hil_arg_needed_uint(r, "bytes", 1, INT32_MAX)};
    label.shape[0] = hil_arg_needed_uint(r, "examples", 0, UINT32_MAX);
    label.shape[1] = hil_arg_needed_uint(r, "heldout", 0, UINT32_MAX);
    return hil_answer_upload(h, r, label);
}

static hil_result chunk(hil_t *h, hil_request *r) {
    const hil_dataset *d = &h->dataset;
    uint8_t bytes[CHUNK_BYTES];
    uint32_t offset = hil_arg_needed_uint(r, "offset", 0, UINT32_MAX);
    uint32_t length = hil_arg_base64(r, "data", bytes, sizeof bytes);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (d->label.length == 0) return HIL_NO_DATASET;
    /* A host that missed the reply to a pipelined chunk sends it again. */
    bool repeated = hil_dataset_holds(h, offset, bytes, length);
    if (!hil_arg_check(r, "offset", repeated || offset == d->received_bytes) ||
        !hil_arg_check(r, "data", length <= d->label.length - offset))
        return HIL_BAD_ARGUMENT;
    hil_result result = repeated ? HIL_OK : hil_dataset_append(h, bytes, length);
    if (result == HIL_OK) hil_put_uint(h, "received", d->received_bytes);
    return result;
}

static hil_result commit(hil_t *h, hil_request *r) {
    return hil_args_valid(r) ? hil_dataset_commit(h) : HIL_BAD_ARGUMENT;
}

const hil_command hil_upload_commands[] = {
    {"dataset", dataset, HIL_WHEN_UPLOADING},
    {"chunk", chunk, HIL_WHEN_STOPPED},
    {"commit", commit, HIL_WHEN_STOPPED},
    {0},
};
