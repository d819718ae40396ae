#include "distance.h"

#include "decibels.h"

#define SPEED_TOLERANCE 0.02f
#define GAIN_TOLERANCE_DB 1.5f

void vibration_tolerance_init(tolerance *t, const band_plan *bands) {
    t->bands = bands;
    for (uint32_t b = 0; b < bands->count; b++) {
        float shift = SPEED_TOLERANCE * (float)bands->edges[b + 1] / band_width(bands, b);
        t->spill_db[0][b] = decibels(smaller(shift, 1), 0);
        t->spill_db[1][b] = decibels(larger(smaller(shift - 0.5f, 1), 1e-30f), 0);
    }
}

/* Returns the most that band b could hold if the speed were slightly different. */
static float reach(const tolerance *t, const float *axis, uint32_t b) {
    float level = axis[b];
    for (uint32_t away = 1; away <= 2; away++) {
        float spill_db = t->spill_db[away - 1][b];
        if (b >= away) level = larger(level, axis[b - away] + spill_db);
        if (b + away < t->bands->count) level = larger(level, axis[b + away] + spill_db);
    }
    return level;
}

static float common_gain_db(const float *levels, const float *usual, const float *variance,
                            uint32_t features) {
    float sum = 0, weights = 0;
    for (uint32_t i = 0; i < features; i++) {
        float weight = 1 / variance[i];
        sum = nn_madd(levels[i] - usual[i], weight, sum);
        weights += weight;
    }
    return larger(-GAIN_TOLERANCE_DB, smaller(sum / weights, GAIN_TOLERANCE_DB));
}

/* The likelihood is Student's, with 3 degrees of freedom. A Gaussian's would hand a faulty machine
 * to whichever state is vaguest, for the sake of a few bands. */
distance vibration_distance_between(const tolerance *t, const float *levels, const float *usual,
                                    const float *variance, float trust) {
    uint32_t count = t->bands->count, features = t->bands->features, furthest = 0;
    float gain_db = common_gain_db(levels, usual, variance, features);
    float sum = 0, peak = 0, product = 1;
    int32_t twos = 0;
    for (uint32_t first = 0; first < features; first += count)
        for (uint32_t b = 0, i = first; b < count; b++, i++) {
            float beyond = levels[i] - gain_db > usual[i]
                               ? levels[i] - gain_db - reach(t, usual + first, b)
                               : usual[i] + gain_db - reach(t, levels + first, b);
            float square = beyond > 0 ? beyond * beyond / variance[i] : 0;
            float tail = nn_madd(square, 1.0f / 3, 1);
            product = mantissa(product * variance[i] * (tail * tail) * (tail * tail), &twos);
            sum += square;
            if (square > peak) {
                peak = square;
                furthest = i;
            }
        }
    /* Errors in the variances average out over all features, but not in the furthest one. */
    float score = larger(root(trust * sum / (float)features) / BROAD_LIMIT,
                         trust * root(peak) / NARROW_LIMIT);
    return (distance){score, decibels(product, twos), furthest, levels[furthest] - usual[furthest]};
}
