/* Decides what an endless job transmits, and when.
 *
 * Airtime is an allowance that holds 9 s, and refills by 20 s a day. So no 24 hours have more than
 * 29 s, and a flapping alarm never has to wait a day for its turn. downlinks.c has a like allowance
 * for the network's answers. Each transmission is charged to both in the journal before it begins,
 * so that no reboot can win anything back. */
#include "hil/stream/radio.h"

#include "hil/protocol/link.h"
#include "hil/stream/downlinks.h"
#include "hil/stream/journal.h"
#include "hil/stream/outbox.h"
#include "hil/stream/regions.h"
#include "hil/stream/uplink.h"

#define ALLOWANCE_MS 9000u
#define REFILL_MS_PER_DAY 20000u
#define RESERVE_MS 3000u /* only an alarm's first try may use this */
#define SPARE_MS 6000u   /* what a request for the time, or an alarm's repeat, must leave */

/* How many downlinks each use must leave in the allowance, for the more urgent ones. */
enum {
    KEPT_BY_ALARM_JOIN = 0,
    KEPT_BY_ALARM_ACK = 1,
    KEPT_BY_HEARTBEAT_JOIN = 1,
    KEPT_BY_HEARTBEAT_ACK = 2,
    KEPT_BY_TIME_REQUEST = 2,
};

#define FIRST_BACK_OFF_S 15u
#define LONGEST_BACK_OFF_S 3600u
/* Seconds between joins, for each ms that one takes. LoRaWAN allows 8.7 s of joins a day. */
#define JOIN_BACK_OFF_S_PER_MS 12u
#define UNANSWERED_TO_REJOIN 6u /* the network may have forgotten the session */

#define NEVER UINT32_MAX

const char *hil_modem_outcome_name(hil_modem_outcome outcome) {
    static const char *const names[] = {
        [HIL_MODEM_WORKING] = "none",
        [HIL_MODEM_DONE] = "done",
        [HIL_MODEM_ACKNOWLEDGED] = "acknowledged",
        [HIL_MODEM_UNANSWERED] = "unanswered",
        [HIL_MODEM_SILENT] = "silent",
        [HIL_MODEM_ERROR] = "error",
        [HIL_MODEM_BUSY] = "busy",
        [HIL_MODEM_NOT_JOINED] = "not-joined",
        [HIL_MODEM_NO_ROOM] = "no-room",
    };
    return names[outcome];
}

/* ---- When the next transmission is due ---- */

static uint32_t refill_s(uint32_t airtime_ms) {
    return (uint32_t)hil_divide_up((uint64_t)airtime_ms * HIL_DAY_S, REFILL_MS_PER_DAY);
}

/* Returns the most airtime that the next transmission can take. */
static uint32_t cost_ms(const hil_journal *j) {
    return j->must_join ? hil_join_airtime_ms(j->radio)
                        : hil_uplink_airtime_ms(j->radio, HIL_UPLINK_BYTES);
}

/* Returns the earliest time at which the next transmission would leave `kept_ms` of airtime. */
static uint32_t airtime_available_s(const hil_journal *j, uint32_t kept_ms) {
    uint32_t slack_s = refill_s(ALLOWANCE_MS - cost_ms(j) - kept_ms);
    return j->refilled_at_s - hil_min(j->refilled_at_s, slack_s);
}

typedef struct {
    uint32_t index, due_s;
} due_alarm;

/* A new alarm never waits for the downlink of its acknowledgement: with none left, it is sent
 * unconfirmed. It then stays in the outbox, and is repeated with spare airtime until its turn comes
 * to be acknowledged. */
static due_alarm next_alarm(const hil_journal *j) {
    if (!j->waiting) return (due_alarm){0, NEVER};
    uint32_t unsent = hil_outbox_first_unsent(j);
    if (unsent < j->waiting)
        return (due_alarm){
            unsent, hil_max(airtime_available_s(j, j->failures == 0 ? 0 : RESERVE_MS),
                            j->must_join ? hil_downlink_available_s(j, KEPT_BY_ALARM_JOIN) : 0)};
    due_alarm next = {0, hil_max(airtime_available_s(j, RESERVE_MS),
                                 hil_downlink_available_s(j, KEPT_BY_ALARM_ACK))};
    if (j->must_join || j->unanswered) return next; /* nobody would hear a repeat */
    for (uint32_t i = 0; i < j->waiting; i++) {
        const hil_waiting_alarm *alarm = &j->outbox[i];
        uint32_t repeat_s =
            hil_max(alarm->time_s + 60u * alarm->repeat_min, airtime_available_s(j, SPARE_MS));
        /* Of those that wait for airtime, the one that has been sent least goes first. */
        bool is_sent_less = alarm->unconfirmed_sends < j->outbox[next.index].unconfirmed_sends;
        if (repeat_s < next.due_s || (repeat_s == next.due_s && is_sent_less))
            next = (due_alarm){i, repeat_s};
    }
    return next;
}

static uint32_t heartbeat_due_s(const hil_stream *s) {
    const hil_journal *j = &s->live.journal;
    if (!s->live.running) return NEVER;
    uint32_t allowed_s =
        hil_max(airtime_available_s(j, RESERVE_MS),
                j->must_join ? hil_downlink_available_s(j, KEPT_BY_HEARTBEAT_JOIN) : 0);
    return hil_max(hil_to_own_s(s, j->heartbeat_due_s), allowed_s);
}

static uint32_t time_request_due_s(const hil_stream *s) {
    const hil_journal *j = &s->live.journal;
    if (!s->live.running || !j->sync_due_s) return NEVER;
    return hil_max(j->sync_due_s, hil_max(airtime_available_s(j, SPARE_MS),
                                          hil_downlink_available_s(j, KEPT_BY_TIME_REQUEST)));
}

uint32_t hil_radio_due_s(const hil_stream *s) {
    const hil_journal *j = &s->live.journal;
    if (j->radio.region == HIL_NO_RADIO || !s->config.modem) return NEVER;
    uint32_t due_s =
        hil_min(next_alarm(j).due_s, hil_min(heartbeat_due_s(s), time_request_due_s(s)));
    return hil_max(due_s, j->quiet_until_s);
}

static uint32_t back_off_s(const hil_stream *s) {
    const hil_journal *j = &s->live.journal;
    uint32_t longest_s =
        j->must_join ? hil_join_airtime_ms(j->radio) * JOIN_BACK_OFF_S_PER_MS : LONGEST_BACK_OFF_S;
    uint32_t wait_s = hil_min(FIRST_BACK_OFF_S << hil_min(j->failures, 16), longest_s);
    /* Boards that lost their gateway together must not all try again together. */
    return wait_s + wait_s * (s->hil.identity.mac[5] % 16u) / 128;
}

/* ---- Starting a transmission ---- */

static hil_radio_task choose_task(const hil_stream *s, uint32_t now_s) {
    bool alarm_is_due = now_s >= next_alarm(&s->live.journal).due_s;
    if (s->live.journal.must_join) return HIL_RADIO_JOINING;
    if (!alarm_is_due && now_s < heartbeat_due_s(s)) return HIL_RADIO_TIME;
    if (s->live.radio.flush) return HIL_RADIO_FLUSH;
    return alarm_is_due ? HIL_RADIO_ALARM : HIL_RADIO_HEARTBEAT;
}

static bool asks_for_downlink(const hil_journal *j, hil_radio_task task, uint32_t now_s) {
    if (task == HIL_RADIO_ALARM) return now_s >= hil_downlink_available_s(j, KEPT_BY_ALARM_ACK);
    /* One confirmed heartbeat a day shows whether the network still knows the session. */
    if (task == HIL_RADIO_HEARTBEAT)
        return now_s - j->acknowledged_s >= HIL_DAY_S &&
               now_s >= hil_downlink_available_s(j, KEPT_BY_HEARTBEAT_ACK);
    return task != HIL_RADIO_FLUSH;
}

/* The transmission counts as failed until its outcome is known, in case the power goes first. */
static void charge(hil_stream *s) {
    hil_journal *j = &s->live.journal;
    hil_radio *radio = &s->live.radio;
    radio->cost_ms = cost_ms(j);
    j->refilled_at_s = hil_max(j->refilled_at_s, radio->started_s + 1) + refill_s(radio->cost_ms);
    j->airtime_ms += radio->cost_ms;
    j->transmissions++;
    if (radio->awaits_downlink) hil_downlink_charge(j, radio->started_s);
    j->quiet_until_s =
        radio->started_s + hil_max(hil_duty_cycle_s(j->radio, radio->cost_ms), back_off_s(s));
    j->failures = (uint8_t)hil_min(j->failures + 1u, UINT8_MAX);
    hil_journal_write(s);
}

static void start(hil_stream *s) {
    const hil_journal *j = &s->live.journal;
    const hil_modem *modem = s->config.modem;
    hil_radio *radio = &s->live.radio;
    radio->started_s = hil_now_s(s);
    radio->task = choose_task(s, radio->started_s);
    radio->awaits_downlink = asks_for_downlink(j, radio->task, radio->started_s);
    uint32_t alarm_index = next_alarm(j).index;
    radio->alarm_number = j->outbox[alarm_index].number;
    charge(s);
    radio->fault_flags = j->fault_flags;
    radio->uplink = (hil_uplink){0};
    if (radio->task == HIL_RADIO_ALARM) radio->uplink = hil_outbox_uplink(s, alarm_index);
    if (radio->task == HIL_RADIO_HEARTBEAT)
        radio->uplink = hil_uplink_heartbeat(s, j->alarms, j->fault_flags);

    if (radio->task == HIL_RADIO_JOINING)
        modem->join(s->config.buses, j->radio);
    else if (radio->task == HIL_RADIO_TIME)
        modem->ask_time(s->config.buses);
    else
        modem->send(s->config.buses, radio->uplink.bytes, radio->uplink.length,
                    radio->awaits_downlink);
}

/* ---- Its outcome ---- */

static void refund_airtime(hil_stream *s) {
    hil_journal *j = &s->live.journal;
    j->refilled_at_s -= refill_s(s->live.radio.cost_ms);
    j->airtime_ms -= s->live.radio.cost_ms;
    j->transmissions--;
}

static void record_success(hil_stream *s) {
    hil_journal *j = &s->live.journal;
    hil_radio *radio = &s->live.radio;
    j->quiet_until_s = radio->started_s + hil_duty_cycle_s(j->radio, radio->cost_ms);
    j->failures = 0;
    if (radio->task == HIL_RADIO_JOINING) j->must_join = j->unanswered = 0;
    if (radio->task == HIL_RADIO_FLUSH) radio->flush = false;
    if (radio->task == HIL_RADIO_ALARM)
        hil_outbox_record_sent(s, radio->alarm_number, radio->awaits_downlink);
    if (radio->task == HIL_RADIO_HEARTBEAT) j->fault_flags &= (uint8_t)~radio->fault_flags;
    if (radio->task == HIL_RADIO_TIME) hil_clock_correct(s, s->config.modem->utc_s());
}

/* The modem needs a join or an empty uplink first. That is no failure, and can be done at once. */
static void cancel_back_off(hil_journal *j) {
    j->quiet_until_s = 0;
    j->failures--;
}

static void finish(hil_stream *s, hil_modem_outcome outcome) {
    hil_journal *j = &s->live.journal;
    hil_radio *radio = &s->live.radio;
    bool has_message = radio->uplink.length > 0;
    bool succeeded = outcome == HIL_MODEM_DONE || outcome == HIL_MODEM_ACKNOWLEDGED;
    bool sent = succeeded || outcome == HIL_MODEM_UNANSWERED;
    if (outcome >= HIL_MODEM_BUSY) refund_airtime(s);
    if (outcome == HIL_MODEM_ACKNOWLEDGED) {
        j->acknowledged_s = hil_now_s(s);
        j->unanswered = 0;
    }
    if (succeeded) record_success(s);
    /* Only a downlink that came is paid for, or an outage would use up the allowance. */
    bool answered = succeeded && !(radio->task == HIL_RADIO_TIME && j->failed_syncs > 0);
    if (radio->awaits_downlink && !answered) hil_downlink_refund(j);
    if (outcome == HIL_MODEM_NOT_JOINED && radio->task != HIL_RADIO_JOINING) {
        j->must_join = true;
        cancel_back_off(j);
    }
    if (outcome == HIL_MODEM_NO_ROOM && has_message) {
        radio->flush = true;
        cancel_back_off(j);
    }
    if (outcome == HIL_MODEM_UNANSWERED && has_message) {
        j->must_join = ++j->unanswered >= UNANSWERED_TO_REJOIN;
        hil_outbox_restart_repeats(j);
    }
    if (sent && has_message) j->last_uplink = radio->uplink;
    if (sent && radio->task == HIL_RADIO_HEARTBEAT)
        j->heartbeat_due_s =
            hil_next_multiple_s(hil_to_local_s(s, radio->started_s), s->plan.heartbeat_s);
    j->outcome = (uint8_t)outcome;
    radio->task = HIL_RADIO_IDLE;
    hil_journal_write(s);
    hil_put_word(&s->hil, "outcome", hil_modem_outcome_name(outcome));
    hil_put_hex(&s->hil, "data", radio->uplink.bytes, radio->uplink.length);
    hil_link_event(&s->hil, "radio");
}

uint8_t hil_radio_poll(hil_stream *s) {
    uint8_t order = 0;
    if (s->live.radio.task != HIL_RADIO_IDLE) {
        hil_modem_outcome outcome = s->config.modem->poll(s->config.buses, &order);
        /* An order shares the downlink that was asked for, if there is one. */
        if (order && !s->live.radio.awaits_downlink)
            hil_downlink_charge(&s->live.journal, hil_now_s(s));
        if (outcome != HIL_MODEM_WORKING) finish(s, outcome);
    } else if (hil_now_s(s) >= hil_radio_due_s(s)) {
        start(s);
    }
    return order;
}
