/* Tells a sensor's faults from the machine's, by one window's raw samples. */
#ifndef VIBRATION_SENSOR_CHECK_H
#define VIBRATION_SENSOR_CHECK_H

#include "bands.h"

#include <stdbool.h>

/* These are in order of severity. */
typedef enum { SENSOR_OK, SENSOR_CLIPPED, SENSOR_STUCK, SENSOR_MISSING } sensor_fault;

/* The two highest values so far, and how often each came. */
typedef struct {
    float top, next;
    uint32_t tops, nexts;
} extreme;

typedef struct {
    extreme high, low; /* low is of the negated samples */
    float last, finest_step;
    bool missing;
} axis_check;

typedef struct {
    sensor_fault fault;
    uint32_t axis;
    bool slight; /* so little is clipped that the window may yet pass as normal */
} sensor_finding;

void vibration_sensor_check_restart(axis_check *v);

/* Takes `count` samples that lie `stride` apart, and copies them to `checked`, with 0 in place of
 * any that is not a number. */
void vibration_sensor_check_add(axis_check *v, const float *samples, uint32_t stride,
                                uint32_t count, float *checked);

/* resolution[axes] is each axis's finest step so far, or 0; it is brought up to date. */
sensor_finding vibration_sensor_check_judge(const axis_check *axes, const band_plan *bands,
                                            float *resolution, bool flat_is_off);

#endif
