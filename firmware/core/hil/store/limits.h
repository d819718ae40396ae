/* The limits that the host declared for a stored job's own measurements. The board judges them
 * itself, so that its display and a host with no project give the same verdict as `hil train`. */
#ifndef HIL_LIMITS_H
#define HIL_LIMITS_H

#include "hil/command.h"
#include "hil/state.h"

typedef enum {
    HIL_LIMITS_UNDECIDED,
    HIL_LIMITS_LEARNED, /* it ended within every limit, and one shows that it learned */
    HIL_LIMITS_MISSED,
} hil_limits_verdict;

/* Answers the `limits` command, which stores them before the job's first step. */
hil_result hil_limits_answer(hil_t *h, hil_request *r);

/* Call this before each checkpoint. It marks a missed limit in flash, where a power cut cannot lose
 * it. Returns false if the flash fails. */
bool hil_limits_judge(hil_t *h);

hil_limits_verdict hil_limits_read_verdict(const hil_t *h);

/* Adds the limits' checksum and any verdict to the reply to `job`. */
void hil_limits_put(hil_t *h);

#endif
