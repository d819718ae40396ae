/* Finds the command that a request names, and decides when it may run. */
#include "hil/app_kind.h"
#include "hil/commands/commands.h"
#include "hil/protocol/link.h"
#include "hil/scalar.h"
#include "hil/store/job.h"

static const hil_command *find_in(const hil_command *table, const hil_request *r) {
    for (const hil_command *command = table; command && command->verb; command++)
        if (hil_same_text(hil_request_verb(r), command->verb)) return command;
    return NULL;
}

static const hil_command *look_up(const hil_t *h, const hil_request *r) {
    const hil_command *found = find_in(h->learner.commands, r);
    for (const hil_command *const *table = h->kind->commands; !found && *table; table++)
        found = find_in(*table, r);
    return found || !h->attachment ? found : find_in(h->attachment->commands, r);
}

static hil_result check_allowed(const hil_t *h, const hil_command *command) {
    if (!command) return HIL_UNKNOWN_COMMAND;
    bool restoring = command->when == HIL_WHEN_UPLOADING && h->store.dataset_damaged;
    if (command->when >= HIL_WHEN_FREE && hil_store_is_guarded(h) && !restoring) return HIL_GUARDED;
    return command->when >= HIL_WHEN_STOPPED && h->trainer.running ? HIL_BUSY : HIL_OK;
}

static void put_shortage(hil_t *h, hil_shortage shortage) {
    hil_put_word(h, "heap", shortage.heap == HIL_PSRAM ? "psram" : "internal");
    hil_put_uint(h, "needed", shortage.needed_bytes);
    hil_put_uint(h, "free", shortage.free_bytes);
}

static void answer(hil_t *h, hil_request *r) {
    const hil_command *command = look_up(h, r);
    hil_result result = check_allowed(h, command);
    if (result == HIL_OK) result = command->run(h, r);
    if (result == HIL_NO_MEMORY) put_shortage(h, h->memory.shortage);
    hil_link_reply(h, r, result);
}

void hil_commands_receive(hil_t *h, hil_request *r) {
    hil_queue *queue = &h->queue;
    const hil_command *command = look_up(h, r);
    if (check_allowed(h, command) != HIL_OK || command->when == HIL_AT_ONCE)
        answer(h, r);
    else if (queue->count == HIL_QUEUE_LENGTH)
        hil_link_reply(h, r, HIL_BUSY);
    else
        queue->requests[(queue->first + queue->count++) % HIL_QUEUE_LENGTH] = *r;
}

void hil_commands_run_waiting(hil_t *h) {
    hil_queue *queue = &h->queue;
    answer(h, &queue->requests[queue->first]);
    queue->first = (queue->first + 1) % HIL_QUEUE_LENGTH;
    queue->count--;
}
