/* The private fields of hil_stream. They are in a header only so that the caller can allocate
 * one. */
#ifndef HIL_STREAM_STATE_H
#define HIL_STREAM_STATE_H

#include "hil/hil.h"

#define HIL_UPLINK_BYTES (HIL_MESSAGE_BYTES + 1u)
#define HIL_TRANSCRIPT_BYTES 672u

typedef struct {
    uint8_t length, bytes[HIL_UPLINK_BYTES];
} hil_uplink;

/* Collects the learner's output for the reply to `feed` or `fed`. */
typedef struct {
    uint8_t alarms;
    uint32_t heartbeat_due_s;
    uint32_t position;  /* the frames taken since `replay`; wraps */
    hil_result failure; /* of a quiet `feed`, until `fed` reports it */
    uint64_t work_us;
    uint32_t length;
    uint8_t transcript[HIL_TRANSCRIPT_BYTES];
} hil_replay;

#define HIL_OUTBOX_ALARMS 8u

/* Part of the journal's format. */
typedef struct {
    uint32_t time_s;
    uint8_t number, length;
    uint8_t age_unknown; /* the power has been off since it was raised */
    uint8_t message[HIL_MESSAGE_BYTES];
    uint8_t unconfirmed_sends; /* how often it has been sent with no request for an answer */
    uint16_t repeat_min;       /* when to send it so again, in minutes after `time_s` */
} hil_waiting_alarm;

/* All that an endless job keeps beside its learner's state. Part of the journal's format. */
typedef struct {
    uint32_t sequence;           /* counts from 1; it comes first so that it can be read alone */
    uint32_t time_s, deployed_s; /* times are on the job's own clock unless noted: see clock.h */
    uint32_t power_cuts, gaps, alarms;

    uint32_t heartbeat_due_s; /* in local time */
    uint32_t acknowledged_s;  /* when the network last answered; 0 for never */
    uint32_t quiet_until_s;   /* for the duty cycle, or to back off */
    uint32_t refilled_at_s;   /* when the allowance of airtime will be whole again */
    uint32_t airtime_ms, transmissions;
    hil_radio_settings radio;
    uint8_t fault_flags;
    uint8_t failures, unanswered; /* consecutive failed tries, and unacknowledged uplinks */
    uint8_t must_join;
    uint8_t outcome; /* a hil_modem_outcome: the last try's */
    hil_uplink last_uplink;
    uint8_t time_lost;     /* the learner has yet to be told that time was lost */
    uint8_t failed_syncs;  /* consecutive time requests that had no answer */
    uint8_t downlink_debt; /* as of time_s: see downlinks.c */

    uint8_t waiting;
    hil_waiting_alarm outbox[HIL_OUTBOX_ALARMS]; /* oldest first */

    int32_t skew_s;      /* local time minus the job's own */
    uint32_t zone_s;     /* local time minus UTC, modulo 2^32 */
    uint32_t sync_due_s; /* when to ask the network for the time; 0 for never */
} hil_journal;

typedef struct {
    int16_t *counts; /* [capacity][channels]: read, and not yet fed */
    uint32_t capacity, frames;
    uint32_t settling_frames;
    bool started, answers;     /* the sensor is set up; its last read gave samples */
    bool untried;              /* no reading has been due in this boot */
    bool lost;                 /* samples were lost after those in the buffer */
    uint64_t due_ms, heard_ms; /* in local time */
    uint32_t fed_frames;       /* since it began; wraps */
    float last_frame[HIL_MAX_CHANNELS];
} hil_sampler;

typedef enum {
    HIL_RADIO_IDLE,
    HIL_RADIO_JOINING,
    HIL_RADIO_FLUSH,
    HIL_RADIO_ALARM,
    HIL_RADIO_HEARTBEAT,
    HIL_RADIO_TIME,
} hil_radio_task;

typedef struct {
    hil_radio_task task;
    uint32_t started_s, cost_ms;
    hil_uplink uplink;
    uint8_t alarm_number; /* of the alarm in this uplink */
    uint8_t fault_flags;  /* the flags that this uplink reports */
    bool flush;           /* the modem has no room until it has sent an empty uplink */
    bool awaits_downlink; /* whether a downlink was charged for the current task */
} hil_radio;

typedef struct {
    bool opened;        /* the journal has been read, and the clock set */
    bool running;       /* the model is loaded, and the sensor feeds it */
    hil_result failure; /* why it last stopped, in this boot */
    uint32_t retry_s;
    bool tried_to_restore_modem; /* in this boot */
    bool was_cut;                /* the power was cut, and the lost time is not yet estimated */

    bool unsaved, alarmed; /* since the last checkpoint */
    uint32_t checkpoint_due_s, early_from_s;
    bool being_exported;     /* a host is reading the newest checkpoint, so the next one waits */
    uint32_t exported_at_ms; /* the uptime of that host's last request */

    uint32_t journal_index; /* of its newest record */
    uint32_t journal_due_s; /* UINT32_MAX while nothing needs it written */
    uint32_t announced;     /* the alarms that the host has been told of */
    hil_journal journal;
    hil_sampler sampler;
    hil_radio radio;
} hil_live;

struct hil_stream {
    hil_t hil;
    hil_stream_config config;
    hil_stream_plan plan;

    uint32_t flags;   /* for the next block */
    uint64_t time_ms; /* of the last block */
    uint64_t busy_since_us, pending_step_us;
    hil_result failure; /* of the block that is being fed */

    uint64_t wait_for_host_ms; /* no sleep before then; 0 after a wake by the timer */

    const char *order_refusal;     /* the learner's reason for refusing the last order, or NULL */
    hil_radio_settings next_radio; /* what the modem has accepted, for the next `deploy` */
    bool paused;                   /* by `preflight`, whose model has taken the job's place */
    uint32_t paused_at_ms;         /* uptime */

    hil_replay replay;
    hil_live live;
};

#endif
