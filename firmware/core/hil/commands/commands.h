/* The library's commands. docs/reference/protocol.md describes them. */
#ifndef HIL_COMMANDS_H
#define HIL_COMMANDS_H

#include "hil/command.h"

/* Handles a request from the link. A quick command is answered at once, and any other is queued. */
void hil_commands_receive(hil_t *h, hil_request *r);
void hil_commands_run_waiting(hil_t *h);

/* hil/app_kinds.c chooses among these. */
extern const hil_command hil_device_commands[], hil_psram_commands[], hil_foreign_job_commands[];
extern const hil_command hil_model_commands[], hil_state_commands[], hil_job_commands[];
extern const hil_command hil_upload_commands[], hil_training_commands[], hil_evaluation_commands[],
    hil_training_job_commands[], hil_teaching_commands[];

void hil_put_identity(hil_t *h);
const char *hil_dtype_name(hil_dtype dtype);

/* A learner that overrides one of these commands reads its own arguments, and then calls the
 * function here to do the rest. */
hil_result hil_answer_upload(hil_t *h, hil_request *r, hil_dataset_label label);
hil_result hil_answer_plan(hil_t *h, hil_request *r, const hil_dataset_label *dataset);
hil_result hil_answer_store(hil_t *h, hil_request *r, const hil_store_options *options);
hil_result hil_answer_job(hil_t *h, hil_request *r);

#endif
