/* Learns how one plot dries. It keeps 750 days of cleaned readings, and each midnight fits a
 * regression to the rainless days among them that are most like today. docs/soil.md is the manual,
 * and hil/learners/soil/reference is the same in NumPy.
 *
 * Every threshold is a multiple of something measured on the plot, so the unit does not matter.
 * The stored format holds only finite floats, even for counts. */
#ifndef SOIL_H
#define SOIL_H

#include <stdbool.h>
#include <stdint.h>

#define SOIL_HOUR_S 3600u
#define SOIL_DAY_S (24u * SOIL_HOUR_S)
#define SOIL_DAY 12 /* A slot is two hours, and this is a day in slots. */
#define SOIL_SLOT_S (SOIL_DAY_S / SOIL_DAY)
#define SOIL_DAYS 750
#define SOIL_SLOTS (SOIL_DAYS * SOIL_DAY)
#define SOIL_STRIDE 3 /* slots between examples */
#define SOIL_EXAMPLES (SOIL_SLOTS / SOIL_STRIDE)
#define SOIL_HORIZON_DAYS 3
#define SOIL_NONE 1e30f /* in place of a value that is missing */

static inline bool soil_known(float x) { return x != SOIL_NONE; }
static inline float soil_abs(float x) { return __builtin_fabsf(x); }
static inline float soil_min(float a, float b) { return a < b ? a : b; }
static inline float soil_max(float a, float b) { return a > b ? a : b; }
static inline float soil_clip(float x, float low, float high) {
    return soil_min(soil_max(x, low), high);
}

/* ---- The series: one value every two hours. Slots are numbered from 1970. ---- */

typedef struct {
    float newest;             /* slot */
    float values[SOIL_SLOTS]; /* the newest first */
} soil_series;

/* Returns `length` values: that of `slot`, and then those of the slots before it. Returns NULL if
 * the series does not hold them all. */
static inline const float *soil_back_from(const soil_series *series, int32_t slot, int32_t length) {
    int32_t age = (int32_t)series->newest - slot;
    return age >= 0 && age + length <= SOIL_SLOTS ? series->values + age : 0;
}

static inline float soil_at(const soil_series *series, int32_t slot) {
    const float *value = soil_back_from(series, slot, 1);
    return value ? *value : SOIL_NONE;
}

void soil_series_clear(soil_series *series);
void soil_series_put(soil_series *series, int32_t slot, float value);

/* Statistics of the whole series, which set every threshold. */
typedef struct {
    float wet;    /* +1 if water raises the reading, -1 if it lowers it, 0 until that is known */
    float spread; /* the standard deviation */
    float rain;   /* a rise that can only be water */
    float days;   /* of readings held */
} soil_scales;

/* Measures the statistics again. `wet` is 0 unless the user has set the direction. */
void soil_measure(soil_scales *scales, const soil_series *series, float wet);

/* ---- Cleaning: readings in, slots out ---- */

typedef struct {
    float day, second;
    float raw, smooth;
} soil_reading;

static inline uint32_t soil_time_s(const soil_reading *r) {
    return (uint32_t)r->day * SOIL_DAY_S + (uint32_t)r->second;
}

/* A fall that is too sudden to be drying: the ground froze, or the probe was moved. */
typedef struct {
    float since; /* the slot in which it began, or 0 if there is none */
    float before, lowest;
    float step, step_slot; /* the largest recent fall from one reading to the next */
} soil_disturbance;

typedef struct {
    float count;                  /* of readings, up to a limit */
    float jitter;                 /* the usual difference between two readings */
    float interval_s;             /* the usual time between them */
    soil_reading trusted;         /* the last that was found not to be a spike */
    soil_reading latest;          /* only the next reading shows if this is a spike */
    soil_disturbance disturbance; /* its levels are higher when wetter */
} soil_cleaner;

/* Adds a reading to the series. Returns it smoothed, or the last trusted value if it is
 * implausible. `outage` says that more time has passed than time_s shows. */
float soil_clean(soil_cleaner *cleaner, soil_series *series, const soil_scales *scales,
                 uint32_t time_s, float value, bool outage);

/* The cleaner calls the first for each trusted reading, and then the second for each slot up to
 * that reading. The second stores the value, unless a disturbance is going on. */
void soil_note_step(soil_disturbance *d, int32_t slot, float fall);
void soil_watch_slot(soil_disturbance *d, soil_series *series, const soil_scales *scales,
                     int32_t slot, float value);
/* Tells the two disturbances apart: a probe is moved in an instant, but ground takes hours to
 * freeze. */
bool soil_looks_moved(const soil_disturbance *d);

/* ---- The regression. From here on wetter is higher: values are multiplied by scales.wet. ---- */

typedef struct {
    const soil_series *series;
    const soil_scales *scales;
    int32_t now;
    float *weights; /* [SOIL_EXAMPLES], scratch */
} soil_query;

typedef struct {
    float value; /* SOIL_NONE with too few examples */
    float error; /* the mean absolute error to expect */
} soil_estimate;

/* Returns 1 if no water came in the `length` slots after `slot`, and 0 if some did or readings are
 * missing. A doubtful rise gives a value in between. */
float soil_rainless(const soil_series *series, const soil_scales *scales, int32_t slot,
                    int32_t length);

/* Predicts the reading `days` from now, if no water comes. The series must hold the present. */
soil_estimate soil_regress(const soil_query *query, int32_t days);

/* Returns the days that it takes to dry from `from` to `to`, starting at `rate` a day, or
 * SOIL_NONE. */
float soil_days_between(const soil_query *query, float from, float to, float rate);

/* ---- The forecast, in the probe's own unit ---- */

typedef struct {
    float value, low, high; /* in 72 hours; SOIL_NONE while it knows too little */
    float hours_to_dry;     /* or SOIL_NONE */
} soil_forecast;

#define SOIL_NO_FORECAST ((soil_forecast){SOIL_NONE, SOIL_NONE, SOIL_NONE, SOIL_NONE})

/* A forecast is a blend of these three, in which the better ones on this plot count for more. */
enum { SOIL_LINE, SOIL_REGRESSION, SOIL_NO_CHANGE, SOIL_METHODS };

/* Tracks each method's error, and keeps each end of the range such that a tenth of the outcomes lie
 * beyond it. */
typedef struct {
    float drier, wetter;        /* in multiples of the expected error */
    float errors[SOIL_METHODS]; /* running means */
    struct {
        float slot, value, error; /* the regression's forecast, and the error that it expected */
    } open[SOIL_HORIZON_DAYS];
} soil_calibration;

void soil_calibration_start(soil_calibration *calibration);
/* Learns from the forecast that falls due now. */
void soil_verify(soil_calibration *calibration, const soil_query *query);
soil_forecast soil_make_forecast(soil_calibration *calibration, const soil_query *query,
                                 float dry_at);
/* Returns the forecast for a time when the probe cannot be trusted: no change, with a wide range.
 */
soil_forecast soil_hold_forecast(const soil_calibration *calibration, float value);

#endif
