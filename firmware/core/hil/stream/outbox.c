#include "hil/stream/outbox.h"

#include "hil/protocol/link.h"
#include "hil/stream/journal.h"
#include "hil/stream/uplink.h"

#define FULL_WRITE_GAP_S 60u /* so that a flapping alarm cannot wear out the flash */
#define FIRST_REPEAT_MIN 20u
#define MOST_DOUBLINGS 6u

static void drop(hil_journal *j, uint32_t index) {
    j->waiting--;
    __builtin_memmove(j->outbox + index, j->outbox + index + 1,
                      (j->waiting - index) * sizeof j->outbox[0]);
}

uint32_t hil_outbox_first_unsent(const hil_journal *j) {
    uint32_t index = 0;
    while (index < j->waiting && j->outbox[index].unconfirmed_sends) index++;
    return index;
}

void hil_outbox_record_sent(hil_stream *s, uint8_t number, bool acknowledged) {
    hil_journal *j = &s->live.journal;
    uint32_t index = 0;
    while (index < j->waiting && j->outbox[index].number != number) index++;
    if (index == j->waiting) return; /* it made room for a newer one during the transmission */
    if (acknowledged) {
        drop(j, index);
        return;
    }
    hil_waiting_alarm *alarm = &j->outbox[index];
    uint32_t doublings = hil_min(alarm->unconfirmed_sends, MOST_DOUBLINGS);
    uint32_t age_min = (hil_now_s(s) - alarm->time_s) / 60;
    alarm->repeat_min = (uint16_t)hil_min(age_min + (FIRST_REPEAT_MIN << doublings), UINT16_MAX);
    alarm->unconfirmed_sends = (uint8_t)(doublings + 1);
}

void hil_outbox_restart_repeats(hil_journal *j) {
    for (uint32_t i = hil_outbox_first_unsent(j); i-- > 0;) {
        j->outbox[i].unconfirmed_sends = 1;
        j->outbox[i].repeat_min = 0;
    }
}

/* A full outbox gives up its oldest alarm if that has been sent, since it has most likely arrived.
 * Otherwise it keeps its first alarms, which show how the fault began, and the latest one. With no
 * radio nothing is ever sent, so the outbox is a log of the latest alarms. */
static void make_room(hil_journal *j) {
    bool has_radio = j->radio.region != HIL_NO_RADIO;
    drop(j, has_radio && !j->outbox[0].unconfirmed_sends ? j->waiting - 1u : 0);
    if (has_radio) j->fault_flags |= HIL_ALARMS_MERGED;
}

void hil_outbox_add(hil_stream *s, const uint8_t *message, uint32_t length) {
    hil_live *live = &s->live;
    hil_journal *j = &live->journal;
    bool full = j->waiting == HIL_OUTBOX_ALARMS;
    if (full) make_room(j);
    hil_waiting_alarm *alarm = &j->outbox[j->waiting++];
    *alarm = (hil_waiting_alarm){
        .time_s = hil_now_s(s), .number = (uint8_t)++j->alarms, .length = (uint8_t)length};
    __builtin_memcpy(alarm->message, message, length);
    live->journal_due_s = hil_min(live->journal_due_s, full ? j->time_s + FULL_WRITE_GAP_S : 0);
    live->alarmed = true;
}

hil_uplink hil_outbox_uplink(const hil_stream *s, uint32_t index) {
    const hil_waiting_alarm *alarm = &s->live.journal.outbox[index];
    uint32_t age_s = alarm->age_unknown ? HIL_AGE_UNKNOWN : hil_now_s(s) - alarm->time_s;
    return hil_uplink_alarm(alarm->message, alarm->length, alarm->number, age_s);
}

void hil_outbox_persist(hil_stream *s) {
    hil_live *live = &s->live;
    const hil_journal *j = &live->journal;
    if (hil_now_s(s) >= live->journal_due_s) hil_journal_write(s);
    if (live->journal_due_s != UINT32_MAX) return;
    for (uint32_t i = j->waiting - hil_min(j->alarms - live->announced, j->waiting); i < j->waiting;
         i++) {
        hil_uplink uplink = hil_outbox_uplink(s, i);
        hil_put_hex(&s->hil, "data", uplink.bytes, uplink.length);
        hil_link_event(&s->hil, "alarm");
    }
    live->announced = j->alarms;
}
