/* Turns windows into alarms. The detector learns for a time, and then watches with its states
 * frozen. */
#ifndef VIBRATION_DETECTOR_H
#define VIBRATION_DETECTOR_H

#include "mixture.h"
#include "sensor_check.h"

/* A value of `origin`: the anomaly has held steady, so it counts whichever state follows it. */
#define HELD_STEADY (-1.0f)

/* This is checkpointed as floats, and starts as zeros. Boards in the field hold this layout, so
 * fields that are never needed at the same time share a place. */
typedef struct {
    float watching;
    union {
        struct {                  /* while it learns */
            window_count learned; /* since learning last began */
            float
                due; /* the windows to learn before watching; 0 means as many as `learn_s` holds */
        };
        struct {             /* while it watches */
            float origin;    /* the state of the last normal window; SLOTS or more if unknown */
            float episode_s; /* the anomalous time since that window */
        };
    };
    float averaged;       /* windows in `recent` */
    float state, suspect; /* the states of the last window */
    float evidence, held; /* the evidence for an alarm, and the least score in it */
    float alarm;
    union {
        float calm_s;      /* during an alarm */
        float recurring_s; /* otherwise: the time of recent episodes, as it fades */
    };
    float sensor_fault, sensor_axis, faulty_s;
    float score, trend;
    float resolution[MAX_AXES];
    pool_tally tallies[POOLS];
} detector_status;

typedef struct {
    float window_s, hold_s, margin;
    float learn_s; /* 0: until told to watch */
} detector_settings;

typedef struct {
    detector_settings settings;
    detector_status *status;
    float *recent, *before; /* [features]: the running average, and the last window */
    mixture mixture;
} detector;

/* The events that a window can cause, as bits. */
enum { RAISED = 1, CLEARED = 2, SENSOR_CHANGED = 4 };

typedef struct {
    match match; /* scores 0 while learning, and for a faulty sensor */
    sensor_finding sensor;
    uint32_t events;
} verdict;

verdict vibration_detector_window(detector *d, const float *levels, sensor_finding sensor);

/* Accounts for a time in which the sensor gave nothing. Returns the events. */
uint32_t vibration_detector_no_sensor(detector *d, float seconds);

void vibration_detector_watch(detector *d);

/* Carries out the order "this is normal too". Returns the events. */
uint32_t vibration_detector_accept(detector *d);

#endif
