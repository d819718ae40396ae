#include "sensor_check.h"

#include "decibels.h"

#define LARGEST 1e12f /* whose power still fits a float */
#define LEAST_PILE 6u
#define PILE_RATIO 4u
#define HEAVY_SHARE 50u /* one sample in so many */
#define LEAST_STEPS 16.0f

void vibration_sensor_check_restart(axis_check *v) {
    extreme none = {-2 * LARGEST, -2 * LARGEST, 0, 0};
    *v = (axis_check){.high = none, .low = none, .finest_step = 2 * LARGEST};
}

static inline void note(extreme *e, float sample) {
    if (sample < e->next) return;
    if (sample > e->top)
        *e = (extreme){sample, e->top, 1, e->tops};
    else if (sample == e->top)
        e->tops++;
    else if (sample == e->next)
        e->nexts++;
    else
        *e = (extreme){e->top, sample, e->tops, 1};
}

/* Clears the sign bit, which takes no branch. */
static float absolute(float x) { return nn_float_of(nn_bits_of(x) & 0x7FFFFFFFu); }

void vibration_sensor_check_add(axis_check *check, const float *samples, uint32_t stride,
                                uint32_t count, float *checked) {
    axis_check v = *check; /* a copy stays in registers */
    for (uint32_t i = 0; i < count; i++) {
        float sample = samples[i * stride];
        if (!(absolute(sample) <= LARGEST)) {
            v.missing = true;
            checked[i] = 0;
            continue;
        }
        float step = absolute(sample - v.last);
        if (step < v.finest_step && step > 0 && v.high.tops) v.finest_step = step;
        note(&v.high, sample);
        note(&v.low, -sample);
        checked[i] = v.last = sample;
    }
    *check = v;
}

/* A recording does not say where its sensor saturates. But a signal thins out towards its
 * extremes, and a clipped one piles up there. */
static uint32_t pile(const extreme *e) {
    return e->tops >= LEAST_PILE && e->tops > PILE_RATIO * e->nexts ? e->tops : 0;
}

sensor_finding vibration_sensor_check_judge(const axis_check *axes, const band_plan *bands,
                                            float *resolution, bool flat_is_off) {
    sensor_finding found = {SENSOR_OK, 0, false};
    for (uint32_t axis = 0; axis < bands->axes; axis++) {
        const axis_check *v = &axes[axis];
        float range = v->high.top + v->low.top;
        if (v->missing) return (sensor_finding){SENSOR_MISSING, axis, false};
        if (range == 0 && !flat_is_off) return (sensor_finding){SENSOR_STUCK, axis, false};
        if (resolution[axis] == 0 || v->finest_step < resolution[axis])
            resolution[axis] = v->finest_step;
        /* A signal of a few counts piles up anywhere. */
        uint32_t piled =
            range > LEAST_STEPS * resolution[axis] ? pile(&v->high) + pile(&v->low) : 0;
        if (piled * HEAVY_SHARE >= bands->window)
            return (sensor_finding){SENSOR_CLIPPED, axis, false};
        if (piled) found = (sensor_finding){SENSOR_CLIPPED, axis, true};
    }
    return found;
}
