/* The alarms that the network has yet to acknowledge. They are part of the journal. */
#ifndef HIL_OUTBOX_H
#define HIL_OUTBOX_H

#include "hil/stream/feed.h"

/* Adds an alarm in memory only, because the learner is in the middle of a block. */
void hil_outbox_add(hil_stream *s, const uint8_t *message, uint32_t length);

/* Writes the journal if it is due, and then tells the host of the alarms that are now safe. */
void hil_outbox_persist(hil_stream *s);

hil_uplink hil_outbox_uplink(const hil_stream *s, uint32_t index);

/* Returns the index of the oldest alarm that has yet to be sent, or j->waiting if there is none. */
uint32_t hil_outbox_first_unsent(const hil_journal *j);

/* Records that the alarm with this number has been sent. It leaves the outbox only if the network
 * acknowledged it. Otherwise it is to be repeated, each time after twice as long. */
void hil_outbox_record_sent(hil_stream *s, uint8_t number, bool acknowledged);

/* Call this when the network does not answer, since it may have missed the unconfirmed alarms too.
 * Their repeats start again from the shortest gap. */
void hil_outbox_restart_repeats(hil_journal *j);

#endif
