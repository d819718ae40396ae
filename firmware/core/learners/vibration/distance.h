/* How far one spectrum is from another, beyond what a little speed and load would explain. */
#ifndef VIBRATION_DISTANCE_H
#define VIBRATION_DISTANCE_H

#include "bands.h"

/* These many standard deviations make a score of 1: over all features together, and in any one. */
#define BROAD_LIMIT 1.2f
#define NARROW_LIMIT 4.2f

typedef struct {
    const band_plan *bands;
    /* The share, in dB, of a band one or two away that a slight change of speed may bring in. */
    float spill_db[2][MAX_BANDS];
} tolerance;

typedef struct {
    float score;      /* 1 is as far as a healthy machine should go */
    float cost;       /* the negative log likelihood, to choose between states by */
    uint32_t feature; /* the furthest */
    float change_db;  /* of that feature */
} distance;

void vibration_tolerance_init(tolerance *t, const band_plan *bands);

/* All three are [axes][bands], in dB and dB^2. A variance is at least 1. `trust`, up to 1, says
 * how well the variances are known, and the limits widen as it falls. */
distance vibration_distance_between(const tolerance *t, const float *levels, const float *usual,
                                    const float *variance, float trust);

#endif
