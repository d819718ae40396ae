/* Learning from a stream: a recording that a host replays, or a live sensor in an endless job. The
 * learner cannot tell which. docs/sensor-learners.md is the manual.
 *
 *     static hil_stream stream;
 *     const hil_stream_config config = {&learner, hil_port(), hil_port_buses(), &hil_wio_e5};
 *     hil_stream_init(&stream, &config);
 *     for (;;) hil_poll(&stream.hil);
 */
#ifndef HIL_STREAM_H
#define HIL_STREAM_H

#include "hil/buses.h"
#include "hil/learner.h"
#include "hil/stream/modem.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_MAX_CHANNELS 4u
#define HIL_BLOCK_FRAMES 32u
#define HIL_BLOCK_RECORDS 4u /* the most that a learner may emit for one block */
#define HIL_RECORD_BYTES 64u
#define HIL_MAX_OWN_ORDERS 12u
#define HIL_MESSAGE_BYTES 10u /* the library appends one more byte */

typedef struct hil_stream hil_stream;

/* ---- Samples ---- */

enum {
    /* This block does not follow the previous one, because of a new recording, a restart or lost
     * samples. The scratch memory may be new, so drop any partly filled window. */
    HIL_GAP = 1,
    /* The power was off, so time_ms is behind by an unknown amount. A learner with a period and a
     * radio may get the network's time later, and time_ms then jumps forward. */
    HIL_TIME_LOST = 2,
    /* The sensor does not answer. Such a block has no frames, and comes once a second or period. */
    HIL_NO_SENSOR = 4,
};

/* What is learned must not depend on where a stream is cut into blocks. */
typedef struct {
    const float *values; /* [frames][channels], in the sensor's or the recording's unit */
    uint32_t frames;     /* at most HIL_BLOCK_FRAMES; 1 for a timestamped reading */
    uint32_t flags;
    uint64_t time_ms; /* the first frame's local time, since 1970 or the recording's start */
} hil_block;

typedef struct hil_sensor hil_sensor;

typedef struct {
    uint32_t channels;
    float rate_hz;            /* frames per second; or 0 for timestamped readings */
    uint32_t period_s;        /* if the rate is 0, a live sensor is read at each multiple of this */
    uint32_t heartbeat_s;     /* a heartbeat is sent at the start, and at each multiple of this */
    const hil_sensor *sensor; /* the driver that an endless job reads, such as one from devices/ */
} hil_stream_plan;

/* A sensor driver. The library calls it often, even in the middle of a checkpoint. */
struct hil_sensor {
    float unit;             /* the physical value of one count; full scale is 32,768 counts */
    uint32_t fifo_frames;   /* how many frames the sensor buffers between reads */
    uint32_t settle_frames; /* how many frames to drop after a start or a loss of samples */
    bool (*suits)(const hil_stream_plan *plan);
    /* Returns false if the sensor does not answer. It is called again after any failure. */
    bool (*start)(const hil_buses *buses, const hil_stream_plan *plan);
    /* Returns the number of frames read, or -1 on a failure. Sets *lost if earlier frames went
     * missing. If the plan has a period, it takes one reading now. */
    int32_t (*read)(const hil_buses *buses, const hil_stream_plan *plan, int16_t *counts,
                    uint32_t most_frames, bool *lost);
    /* True for a sensor with a rate that cannot be asked whether it is there, such as an I2S
     * microphone. It is taken to be missing while all of its samples are the same. */
    bool constant_when_absent;
};

/* ---- The learner ---- */

/* An order's number is also the one byte of its downlink. */
typedef enum {
    HIL_ORDER_NORMAL = 1,  /* "this is normal too" */
    HIL_ORDER_RESTART = 2, /* the library zeroes the state and calls `start` */
    HIL_ORDER_WATCH = 3,   /* "stop learning, and watch" */
    HIL_ORDER_OWN = 4,     /* the first of the learner's `orders`; the others follow it */
} hil_order;

typedef struct {
    /* Set its name, settings, layout, start and caption, but not `step` or `evaluate`. Whatever
     * must survive a power cut, or be restored between recordings, must be weights or state. */
    hil_learner learner;

    hil_stream_plan (*plan)(const hil_job *job); /* may depend only on the settings */
    void (*feed)(const hil_job *job, const hil_block *block);
    /* Fills in a message, and returns its length. */
    uint32_t (*heartbeat)(const hil_job *job, uint8_t message[HIL_MESSAGE_BYTES]);
    /* Returns one word for `hil status` and the display, such as "learning", "watching" or "alarm".
     * This is also the place to call hil_report(). */
    const char *(*phase)(const hil_job *job);

    /* Optional. Carries out `normal` and `watch`, or else the orders that `orders` names. */
    void (*order)(const hil_job *job, hil_order order);
    /* Optional, for a plan with a period. It is called when nothing is due for `ms` and no host is
     * active. It may call hil_stream_save() and enter deep sleep, which ends in a new boot. */
    void (*rest)(const hil_job *job, uint32_t ms);

    /* Optional. The names of its own orders, ending with NULL. They replace `normal` and `watch`.
     */
    const char *const *orders;
    /* Optional. The names of the settings that may change while a job runs, ending with NULL. List
     * those that leave the meaning of the stored state alone, such as a threshold. After a change
     * the model is loaded again from its checkpoint, as it is after a boot. */
    const char *const *changeable;
    /* Optional. Brings the state into line with job->settings, which have just replaced `before`.
     * The state and the settings are then stored together. It may call hil_alarm(). */
    void (*settings_changed)(const hil_job *job, const void *before);
} hil_stream_learner;

/* Ends a step: a window, or a reading. Its score goes into the history and the display's curve,
 * and must be finite. The record, which may be empty, goes to the host of a replay. */
void hil_emit(const hil_job *job, float score, const void *record, uint32_t length);

/* Queues an alarm, which stays in flash until the network acknowledges it. `hil messages` writes
 * the functions that pack a message. Call this when something changes, at most HIL_BLOCK_RECORDS
 * times per block. The library keeps the airtime within its limits. */
void hil_alarm(const hil_job *job, const uint8_t *message, uint32_t length);

/* Call this from `order` if the order cannot be carried out now. `hil order` shows `reason`, a name
 * such as "nothing_learned" that must outlive the call. */
void hil_refuse_order(const hil_job *job, const char *reason);

/* Measures the battery's voltage, for a heartbeat. Returns NaN if no pin is wired to it. */
float hil_battery_v(const hil_job *job);

/* Checkpoints an endless job now, and returns whether that worked. Do not call it from `feed`. */
bool hil_stream_save(const hil_job *job);

/* A ready-made `rest` callback that checkpoints and enters deep sleep. The board stays awake while
 * a USB host is attached, and for a minute after power-on or a press of the button. */
void hil_stream_sleep(const hil_job *job, uint32_t ms);

/* ---- The app ---- */

typedef struct {
    const hil_stream_learner *learner;
    const hil_platform *platform;
    const hil_buses *buses; /* if NULL, the app can only replay recordings */
    const hil_modem *modem; /* NULL if there is no radio */
} hil_stream_config;

/* Call this in place of hil_init(). A stored endless job resumes at the first hil_poll(). */
const char *hil_stream_init(hil_stream *stream, const hil_stream_config *config);

#ifdef __cplusplus
}
#endif

#include "hil/stream/state.h"

#endif
