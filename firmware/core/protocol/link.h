/* The conversation with the host: requests in, replies and events out, and nothing run twice. */
#ifndef LINK_H
#define LINK_H

#include "outcome.h"
#include "protocol/request.h"

/* Gets each new request, and replies to it now, or copies it and replies later. It is also called
 * from link_pause(), in the middle of other work, so it must not pause. */
typedef void (*link_handler)(request *r);

void link_boot(void);

/* Until this is called, link_pause() only breathes. */
void link_open(uint32_t boot_id, link_handler handler);

/* Serves what has arrived, waiting at most wait_ms for it. For when no work is under way. */
void link_listen(uint32_t wait_ms);

/* Every long piece of work calls this often: it breathes, beats and serves the host. */
void link_pause(void);

/* port_clock_us(), less all the time that link_pause() has given to the host. */
uint64_t link_work_clock_us(void);

/* Each sends the fields that have been put (protocol/frame.h). */
void link_reply(const request *r, outcome result);
void link_event(const char *name);

#endif
