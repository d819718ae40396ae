/* The library runs on one thread. Long work calls hil_yield(), which answers the quick commands.
 * All other commands wait for hil_poll(). */
#include "hil/hil.h"

#include "hil/app_kind.h"
#include "hil/commands/commands.h"
#include "hil/config.h"
#include "hil/display/display.h"
#include "hil/protocol/link.h"
#include "hil/run/memory.h"
#include "hil/run/trainer.h"

const char *hil_init_as(hil_t *h, const hil_config *config, const hil_app_kind *kind) {
    __builtin_memset(h, 0, sizeof *h);
    h->kind = kind;
    const char *problem = hil_config_apply(h, config);
    if (!problem && kind->prepare) problem = kind->prepare(h);
    if (problem) return hil_config_error(config->platform, problem);
    h->platform.identify(&h->identity);
    const hil_platform *p = &h->platform;
    if (!p->flash_read || !p->flash_write || !p->flash_erase) h->identity.store_bytes = 0;
    hil_model_release(h);
    kind->find_job(h);
    h->kernels = h->learner.boot ? h->learner.boot(h) : "none";
    hil_memory_boot(h);
    if (kind->job_changed) kind->job_changed(h);
    hil_trainer_boot(h);
    hil_link_open(h, hil_commands_receive);
    hil_put_identity(h);
    hil_link_event(h, "boot");
    return NULL;
}

bool hil_poll(hil_t *h) {
    if (!h->link.handler) return false;
    const hil_app_kind *kind = h->kind;
    uint32_t wait_ms = h->idle_wait_ms;
    /* Work and commands alternate, so that neither can starve the other. */
    if (kind->work && kind->work(h, &wait_ms))
        hil_yield(h);
    else if (h->queue.count == 0)
        hil_link_listen(h, wait_ms);
    if (h->queue.count > 0) hil_commands_run_waiting(h);
    if (hil_display_due(h)) kind->show(h);
    return h->queue.count > 0 || (kind->has_work && kind->has_work(h));
}
