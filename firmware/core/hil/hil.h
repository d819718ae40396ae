/* esp-train-hil's library: the serial protocol, training in the background, checkpoints and the
 * display, for any learner. docs/library.md is its manual.
 *
 *     static hil_t hil;
 *     const hil_config config = {.learner = &learner, .platform = hil_port(), .idle_wait_ms = 20};
 *     hil_init(&hil, &config);
 *     for (;;) hil_poll(&hil);
 *
 * One task makes every call. It needs nothing of libc but memcpy, memmove, memset and memcmp. */
#ifndef HIL_H
#define HIL_H

#include "hil/learner.h"
#include "hil/state.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const hil_learner *learner;
    const hil_platform *platform;
    uint32_t idle_wait_ms; /* how long hil_poll() may wait for a command when it has no work */
} hil_config;

/* Returns NULL on success. Otherwise it returns an error message, which it also sends to the host,
 * and hil_poll() does nothing. An unfinished stored job resumes at the first hil_poll(). A finished
 * one is loaded now, if the learner has `predict`. */
const char *hil_init(hil_t *hil, const hil_config *config);

/* Runs at most one training step and one command. Returns whether more work is waiting. */
bool hil_poll(hil_t *hil);

/* Returns the platform that this program is built for. Each port in firmware/ports defines it. */
const hil_platform *hil_port(void);

#ifdef __cplusplus
}
#endif

#endif
