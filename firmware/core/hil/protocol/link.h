/* The serial link: it receives requests, sends replies and events, and runs no request twice. */
#ifndef HIL_LINK_H
#define HIL_LINK_H

#include "hil/command.h"

/* Scans the link's input, and stops after the first request that it completes. Returns whether
 * there was one. It is link->scanner.found, which stays valid until the next call. */
bool hil_request_scan(hil_link *link);

/* The handler gets each new request, and replies now or queues a copy. hil_yield() calls it too, so
 * it must not yield. Before the link is open, hil_yield() only feeds the watchdog. */
void hil_link_open(hil_t *h, void (*handler)(hil_t *h, hil_request *r));

/* Handles the requests that have arrived, waiting at most wait_ms. Call it only when idle. */
void hil_link_listen(hil_t *h, uint32_t wait_ms);

/* Returns the platform's clock, minus the time that hil_yield() has spent on the host. */
uint64_t hil_work_clock_us(const hil_t *h);

/* These send the fields that have been added since the last frame. */
void hil_link_reply(hil_t *h, const hil_request *r, hil_result result);
void hil_link_event(hil_t *h, const char *name);

/* Handles `baud`. The rate returns to HIL_BAUD by itself when the host goes quiet. */
hil_handler hil_answer_baud;

#endif
