/* The library runs on one thread. Long work calls hil_yield(), which answers the quick commands.
 * All other commands wait for hil_poll(). */
#include "hil/hil.h"

#include "hil/commands/commands.h"
#include "hil/config.h"
#include "hil/protocol/link.h"
#include "hil/run/memory.h"
#include "hil/run/screen.h"
#include "hil/run/trainer.h"
#include "hil/store/job.h"
#include "hil/teach/area.h"
#include "hil/teach/lesson.h"

/* A model that can predict is ready as soon as hil_init() returns. Loading may find a damaged
 * checkpoint, which leaves steps to train again. */
static void load_finished_model(hil_t *h) {
    if (!h->learner.predict || hil_store_job_state(h) != HIL_JOB_FINISHED) return;
    if (hil_trainer_load(h, true) == HIL_OK) hil_trainer_boot(h);
    hil_teaching_ready(h);
}

const char *hil_init(hil_t *h, const hil_config *config) {
    return hil_init_extended(h, config, NULL);
}

const char *hil_init_extended(hil_t *h, const hil_config *config, const hil_extension *extension) {
    __builtin_memset(h, 0, sizeof *h);
    h->extension = extension;
    const char *problem = hil_config_apply(h, config);
    if (problem) return problem;
    h->platform.identify(&h->identity);
    const hil_platform *p = &h->platform;
    if (!p->flash_read || !p->flash_write || !p->flash_erase) h->identity.store_bytes = 0;
    hil_model_release(h);
    hil_store_boot(h);
    h->kernels = h->learner.boot ? h->learner.boot(h) : "none";
    hil_memory_boot(h);
    hil_area_open(h);
    hil_trainer_boot(h);
    hil_link_open(h, hil_commands_receive);
    hil_put_identity(h);
    hil_link_event(h, "boot");
    load_finished_model(h);
    return NULL;
}

bool hil_poll(hil_t *h) {
    if (!h->link.handler) return false;
    uint32_t wait_ms = h->extension ? h->extension->turn(h) : h->idle_wait_ms;
    /* Steps and commands alternate, so that neither can starve the other. */
    if (hil_trainer_has_work(h)) {
        hil_trainer_poll(h);
        hil_yield(h);
    } else if (hil_lesson_is_running(h) && !hil_trainer_is_held(h)) {
        hil_lesson_poll(h);
        hil_yield(h);
    } else if (h->queue.count == 0) {
        hil_link_listen(h, wait_ms);
    }
    hil_teaching_ready(h); /* The last command or step may have loaded a finished job. */
    if (h->queue.count > 0) hil_commands_run_waiting(h);
    hil_screen_refresh(h);
    return h->queue.count > 0 || hil_trainer_has_work(h) || hil_lesson_is_running(h);
}
