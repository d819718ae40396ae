/* What an app does besides answering `hello`. The library reaches the trainer, teaching and streams
 * only through this table, so the linker leaves out those that an app does not use. */
#ifndef HIL_APP_KIND_H
#define HIL_APP_KIND_H

#include "hil/hil.h"
#include "hil/run/schedule.h"

/* Every member but `commands`, `find_job` and `show` may be NULL. */
struct hil_app_kind {
    /* Tables that are searched after the learner's own. The list ends with NULL. */
    const hil_command *const *commands;
    /* Returns what is wrong with the learner, or else completes it and returns NULL. */
    const char *(*prepare)(hil_t *h);
    void (*find_job)(hil_t *h);    /* at boot */
    void (*job_changed)(hil_t *h); /* after boot, and when the stored job may have gone */

    /* Does one piece of work and returns true. With none to do, it may shorten *wait_ms. */
    bool (*work)(hil_t *h, uint32_t *wait_ms);
    bool (*has_work)(hil_t *h);
    void (*yield)(hil_t *h); /* is called from every hil_yield() */
    void (*show)(hil_t *h);  /* sends the display a picture */
    /* Fills in the time that a run has left, and an automatic checkpoint interval. */
    void (*forecast)(hil_t *h, hil_run_summary *run, bool stored);
    bool (*guards_teaching)(const hil_t *h); /* whether something taught is yet to be exported */

    /* These keep a job's dataset in flash: see hil/store/stored_dataset.h. An app without them has
     * endless jobs. */
    bool (*erase_around_dataset)(hil_t *h, uint32_t end);
    bool (*write_dataset)(hil_t *h);
    hil_result (*load_dataset)(hil_t *h);
};

/* hil_init() makes an app that can do all that hil/learner.h describes. These two are smaller. */
extern const hil_app_kind hil_trainer_app; /* for a learner with no `layout` and no `predict` */
extern const hil_app_kind hil_command_app; /* for one that has only commands, and no model */

const char *hil_init_as(hil_t *h, const hil_config *config, const hil_app_kind *kind);

#endif
