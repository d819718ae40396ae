#include "hil/stream/orders.h"

#include "hil/run/model.h"
#include "hil/store/amendment.h"
#include "hil/store/job.h"
#include "hil/store/manifest.h"
#include "hil/stream/changes.h"
#include "hil/stream/clock.h"
#include "hil/stream/live.h"

#define LAST_ORDER (HIL_ORDER_OWN + HIL_MAX_OWN_ORDERS - 1)
#define CHANGE_SETTING 16u /* the first byte of a downlink that carries a setting */
#define WORTH_KEEPING_US (7ull * HIL_DAY_S * 1000000)

/* Returns the name of the order with this number, or NULL if the learner takes no such order. */
static const char *name_of(const hil_stream_learner *learner, uint32_t number) {
    if (number == HIL_ORDER_RESTART) return "restart";
    if (!learner->order || number > LAST_ORDER) return NULL;
    if (!learner->orders)
        return number == HIL_ORDER_NORMAL ? "normal" : number == HIL_ORDER_WATCH ? "watch" : NULL;
    for (uint32_t i = 0; learner->orders[i]; i++)
        if (HIL_ORDER_OWN + i == number) return learner->orders[i];
    return NULL;
}

static hil_result restart(hil_stream *s) {
    hil_t *h = &s->hil;
    hil_settings settings = h->model.settings;
    hil_result result = hil_model_create(h, &settings, &(hil_dataset_label){0});
    if (result != HIL_OK) return result;
    hil_model_seed(h, 0);
    hil_feed_begin(s);
    return HIL_OK;
}

void hil_refuse_order(const hil_job *job, const char *reason) {
    hil_stream_of(job->hil)->order_refusal = reason;
}

static hil_result give_to_learner(hil_stream *s, hil_order order) {
    s->order_refusal = NULL;
    if (order == HIL_ORDER_RESTART) return restart(s);
    s->config.learner->order(&s->hil.model.job, order);
    return HIL_OK;
}

/* The job needs two slots of its own besides the one that it keeps. */
static bool can_keep_a_checkpoint(const hil_stream *s) {
    return s->hil.store.manifest.more_slots > 0;
}

/* Saves a checkpoint, and takes its slot out of the rotation, so that a restart can be undone. A
 * restart that comes within a week of the last one, as a repeated downlink would, leaves the
 * earlier checkpoint in place if that has learned for longer. */
static hil_result keep_checkpoint(hil_stream *s) {
    hil_t *h = &s->hil;
    hil_result result = hil_live_save(s);
    if (result != HIL_OK || !can_keep_a_checkpoint(s)) return result;
    hil_checkpoint kept;
    const hil_progress *now = &h->store.saved.progress;
    if (hil_store_read_kept(h, &kept) && now->step < kept.progress.step &&
        now->elapsed_us < kept.progress.elapsed_us + WORTH_KEEPING_US)
        return HIL_OK;
    hil_store_keep_newest(h);
    hil_amendment_update(h);
    return HIL_OK;
}

/* A checkpoint and a heartbeat follow. The heartbeat shows the effect to whoever gave the order. */
static hil_result give_to_running_job(hil_stream *s, hil_order order) {
    hil_result result = order == HIL_ORDER_RESTART ? keep_checkpoint(s) : HIL_OK;
    if (result == HIL_OK) result = give_to_learner(s, order);
    if (result == HIL_NO_MEMORY) hil_live_fail(s, result);
    if (result != HIL_OK) return result;
    if (s->order_refusal) return HIL_BAD_ARGUMENT;
    s->live.unsaved = true;
    s->live.checkpoint_due_s = s->live.journal.heartbeat_due_s = 0;
    return HIL_OK;
}

/* No host has saved a copy, so a restart is obeyed only where the board can keep one. */
void hil_order_from_downlink(hil_stream *s, uint8_t number) {
    if (!number || !s->live.running) return;
    uint8_t bytes[HIL_DOWNLINK_BYTES];
    uint32_t length = s->config.modem->downlink ? s->config.modem->downlink(bytes) : 1;
    if (number == CHANGE_SETTING && length == HIL_DOWNLINK_BYTES)
        hil_change_by_downlink(s, bytes + 1);
    if (length != 1 || !name_of(s->config.learner, number)) return;
    if (number != HIL_ORDER_RESTART || can_keep_a_checkpoint(s)) give_to_running_job(s, number);
    s->live.journal.heartbeat_due_s = 0;
}

hil_result hil_answer_order(hil_t *h, hil_request *r) {
    hil_stream *s = hil_stream_of(h);
    const char *names[LAST_ORDER + 1] = {0};
    hil_order orders[LAST_ORDER] = {0};
    for (uint32_t number = 1, count = 0; number <= LAST_ORDER; number++)
        if ((names[count] = name_of(s->config.learner, number))) orders[count++] = number;
    hil_arg_require(r, "what");
    hil_order order = orders[hil_arg_word(r, "what", names)];
    hil_result result = hil_args_valid_with_model(h, r);
    if (result != HIL_OK) return result;

    if (hil_store_job_state(h) != HIL_JOB_ENDLESS) return give_to_learner(s, order);
    result = s->live.running ? give_to_running_job(s, order) : HIL_NO_MODEL;
    if (result == HIL_BAD_ARGUMENT) {
        hil_arg_check(r, "what", false);
        hil_put_word(h, "reason", hil_word_or_unknown(s->order_refusal));
    }
    return result == HIL_OK ? hil_live_save(s) : result;
}

hil_result hil_answer_orders(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    for (uint32_t number = 1; number <= LAST_ORDER; number++) {
        const char *name = name_of(hil_stream_of(h)->config.learner, number);
        if (name) hil_put_uint(h, name, number);
    }
    return HIL_OK;
}
