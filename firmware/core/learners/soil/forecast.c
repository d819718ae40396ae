#include "learners/soil/soil.h"

#define HORIZON (SOIL_HORIZON_DAYS * SOIL_DAY)
#define FEWEST_DAYS 10
#define TAIL 0.08f /* This is under a tenth, to allow for showers too light to be seen. */
#define ADAPTATION 0.15f
#define ERROR_MEMORY 30.0f  /* forecasts */
#define DAY_TO_HORIZON 2.4f /* Three days' fall is this many times the first day's. */
#define LONGEST_HOURS (33 * 24.0f)
/* A forecast is judged even after a rise of this many times what the regression takes for rain. On
 * a plot that only wanders, the days that look rainless mostly fell, so those alone flatter it. */
#define JUDGED_RAINS 1.5f

static int32_t place_of(int32_t slot) { return slot / SOIL_DAY % SOIL_HORIZON_DAYS; }

void soil_calibration_start(soil_calibration *c) {
    *c = (soil_calibration){.drier = 2, .wetter = 2};
}

/* Widens or narrows one end of the range. `miss` is in expected errors. The edge is soft, so that
 * rounding cannot change the outcome. */
static float adapt(float width, float miss, float weight) {
    float beyond = soil_clip(0.5f + 2 * (miss - width), 0, 1);
    return soil_clip(width * (1 + ADAPTATION * weight * (beyond - TAIL)), 0.3f, 10);
}

/* Returns the straight line's fall in a day. It is the mean of the last day's and the last three
 * days', since one day's is noisy. A rise counts as no fall, because it was due to water. */
static float daily_fall(const soil_query *q, int32_t slot) {
    float sum = 0, wet = q->scales->wet, now = soil_at(q->series, slot);
    for (int32_t days = 1; days <= 3; days += 2) {
        float before = soil_at(q->series, slot - days * SOIL_DAY);
        if (soil_known(before)) sum += soil_max(0, wet * (before - now)) / (float)days;
    }
    return sum / 2;
}

/* Returns a method's weight, which is the inverse square of its error, relative to the best's.
 * Until there are errors to go by, only the regression counts. */
static float skill(const soil_calibration *c, int32_t method) {
    float least = soil_min(c->errors[0], soil_min(c->errors[1], c->errors[2]));
    if (c->errors[SOIL_REGRESSION] == 0) return method == SOIL_REGRESSION;
    float ratio = c->errors[method] > least ? least / c->errors[method] : 1;
    return ratio * ratio;
}

/* Blends the methods' changes over the horizon, by the squares of their skills. */
static float blend(const soil_calibration *c, const float changes[SOIL_METHODS]) {
    float sum = 0, total = 0;
    for (int32_t method = 0; method < SOIL_METHODS; method++) {
        float weight = skill(c, method) * skill(c, method);
        sum += weight * changes[method];
        total += weight;
    }
    return sum / total;
}

void soil_verify(soil_calibration *c, const soil_query *q) {
    int32_t then = q->now - HORIZON, place = place_of(q->now);
    if (then <= 0 || c->open[place].slot != (float)then) return;
    soil_scales lenient = *q->scales;
    lenient.rain *= JUDGED_RAINS;
    float weight = soil_rainless(q->series, &lenient, then, HORIZON);
    if (weight == 0) return;
    float wet = q->scales->wet, start = soil_at(q->series, then);
    float outcome = wet * (soil_at(q->series, q->now) - start);
    const float changes[SOIL_METHODS] = {
        [SOIL_LINE] = -SOIL_HORIZON_DAYS * daily_fall(q, then),
        [SOIL_REGRESSION] = wet * (c->open[place].value - start),
    };
    float wetter = (outcome - blend(c, changes)) / c->open[place].error;
    c->wetter = adapt(c->wetter, wetter, weight);
    c->drier = adapt(c->drier, -wetter, weight);
    for (int32_t method = 0; method < SOIL_METHODS; method++) {
        float error = soil_abs(outcome - changes[method]);
        c->errors[method] += weight * (error - c->errors[method]) / ERROR_MEMORY;
    }
}

/* Interpolates between the present, tomorrow and the horizon. Beyond that, it uses the usual rates
 * of drying. Tomorrow is known whenever the horizon is, since three dry days begin with one. */
static float regression_hours(const soil_query *q, float now, float tomorrow, float last,
                              float dry) {
    if (tomorrow <= dry) return 24 * (now - dry) / (now - tomorrow);
    if (last <= dry) return 24 + 48 * (tomorrow - dry) / (tomorrow - last);
    float days = soil_days_between(q, last, dry, (tomorrow - last) / 2);
    return soil_known(days) ? 24 * (SOIL_HORIZON_DAYS + days) : SOIL_NONE;
}

/* Blends the speeds of drying, and not the times, since either method may answer "never". */
static float blend_hours(const soil_calibration *c, float by_regression, float line_speed) {
    float regression = skill(c, SOIL_REGRESSION), line = skill(c, SOIL_LINE);
    float speed = line * line_speed + (soil_known(by_regression) ? regression / by_regression : 0);
    return speed * LONGEST_HOURS > regression + line ? (regression + line) / speed : SOIL_NONE;
}

soil_forecast soil_make_forecast(soil_calibration *c, const soil_query *q, float dry_at) {
    float wet = q->scales->wet, now = wet * soil_at(q->series, q->now);
    if (wet == 0 || q->scales->spread == 0 || q->scales->days < FEWEST_DAYS)
        return SOIL_NO_FORECAST;
    soil_estimate last = soil_regress(q, SOIL_HORIZON_DAYS), tomorrow = {SOIL_NONE, 0};
    if (soil_known(dry_at) || !soil_known(last.value)) tomorrow = soil_regress(q, 1);
    if (!soil_known(last.value)) { /* it is watered too often to have seen three dry days */
        if (!soil_known(tomorrow.value)) return SOIL_NO_FORECAST;
        float change = tomorrow.value - now;
        last.value = now + DAY_TO_HORIZON * change;
        last.error = DAY_TO_HORIZON * tomorrow.error + soil_abs(change) / 4;
    }
    int32_t place = place_of(q->now);
    c->open[place].slot = (float)q->now;
    c->open[place].value = wet * last.value;
    c->open[place].error = last.error;

    float fall = daily_fall(q, q->now), dry = wet * dry_at;
    float hours = soil_known(dry_at) ? 0 : SOIL_NONE;
    if (soil_known(dry_at) && now > dry)
        hours = blend_hours(c, regression_hours(q, now, tomorrow.value, last.value, dry),
                            fall / 24 / (now - dry));
    const float changes[SOIL_METHODS] = {
        [SOIL_LINE] = -SOIL_HORIZON_DAYS * fall,
        [SOIL_REGRESSION] = last.value - now,
    };
    float value = now + blend(c, changes);
    float drier = wet * (value - c->drier * last.error);
    float wetter = wet * (value + c->wetter * last.error);
    return (soil_forecast){wet * value, soil_min(drier, wetter), soil_max(drier, wetter), hours};
}

soil_forecast soil_hold_forecast(const soil_calibration *c, float value) {
    int32_t last = 0;
    for (int32_t place = 1; place < SOIL_HORIZON_DAYS; place++)
        if (c->open[place].slot > c->open[last].slot) last = place;
    float width = 2 * soil_max(c->drier, c->wetter) * c->open[last].error;
    return width > 0 ? (soil_forecast){value, value - width, value + width, SOIL_NONE}
                     : SOIL_NO_FORECAST;
}
