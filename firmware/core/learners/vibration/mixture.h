/* The machine's states: diagonal Gaussians over levels, found in one pass. */
#ifndef VIBRATION_MIXTURE_H
#define VIBRATION_MIXTURE_H

#include "distance.h"
#include "window_count.h"

#include <stdbool.h>

#define SLOTS 20u
#define NO_STATE SLOTS

/* Anomalous windows are learned as suspect states. Nothing is judged by those until a user calls
 * them normal. */
typedef enum { NORMAL, SUSPECT, POOLS } pool;

/* This is checkpointed as floats, counts included. */
typedef struct {
    float windows; /* 0 in a free slot */
    float pool;
    float score, score_square; /* means, over its own windows as they came */
    float reported;            /* the score of the last alarm against it, or 0 */
} state_summary;

typedef struct {
    window_count seen, forgotten;
} pool_tally;

typedef struct {
    /* [SLOTS][features]. Flicker is the part of the variance that averaging removes. */
    float *mean, *variance, *flicker;
    state_summary *states; /* [SLOTS] */
    pool_tally *tallies;   /* [POOLS] */

    tolerance tolerance;
    float settled_windows;      /* a state with fewer is brief */
    float prior[MAX_BANDS];     /* the variance of white noise's levels */
    float spread[MAX_FEATURES]; /* work space */
} mixture;

/* Levels, averaged over the last `windows` windows. */
typedef struct {
    const float *levels;
    float windows;
} observation;

typedef struct {
    uint32_t state; /* NO_STATE if there are none */
    distance distance;
    /* The likeliest state that is not brief, if there is one. An alarm is filed under it, since the
     * machine may never again pass through a brief state, and so never clear an alarm there. */
    uint32_t settled;
} match;

static inline float *mean_of(const mixture *m, uint32_t s) {
    return m->mean + s * m->tolerance.bands->features;
}

static inline bool is_in(const mixture *m, uint32_t s, pool p) {
    return m->states[s].windows > 0 && m->states[s].pool == (float)p;
}

void vibration_mixture_init(mixture *m, const band_plan *bands, float window_s);

/* Returns the likeliest normal state. The score is a multiple of that state's own alarm level. */
match vibration_mixture_judge(mixture *m, observation seen);

/* Returns each feature's variance about the state, for an average of `windows` windows. The next
 * call on the mixture overwrites it. */
const float *vibration_mixture_variance(mixture *m, uint32_t state, float windows);

/* Returns whether two states are so near that a machine passes between them without a jump. */
bool vibration_mixture_alike(mixture *m, uint32_t a, uint32_t b);

/* Returns whether `levels` differ from the recent ones by more than the flicker of `state`
 * explains. */
bool vibration_mixture_jumped(mixture *m, uint32_t state, const float *levels, observation recent);

/* Returns the state that took the window. `before` is the last window, if `last` took it. */
uint32_t vibration_mixture_learn(mixture *m, pool into, const float *levels, observation recent,
                                 const float *before, uint32_t last);

uint32_t vibration_mixture_settled_states(const mixture *m);
void vibration_mixture_drop_suspects(mixture *m);
void vibration_mixture_adopt_suspects(mixture *m);

#endif
