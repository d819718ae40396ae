#include "detector.h"

#include "decibels.h"
#include "room.h"

#define AVERAGE_S 16.0f
#define TREND_S 3600.0f
#define RELEARN_S 600.0f

/* The evidence that one anomalous window adds. A start or a stop is anomalous too, but is never
 * steady. */
#define STEADY 5.0f
#define UNSTEADY 3.0f
#define LEAST_EVIDENCE 13.0f

/* An episode is anomalous time that holds steady, or that ends in the state that it began in. A
 * start or a stop does neither. Episodes add up to an alarm if they fill over 1/9 of the time. */
#define EPISODE_WEIGHT 8.0f /* the normal seconds that make up for one second of an episode */
#define STRONG_SCORE 3.0f   /* the score that an anomaly must exceed to count as steady */
#define RECURRING_HOLDS 1.5f
#define LEAST_RECURRING_WINDOWS 6.0f

#define WORSE 2.0f
#define CALM_SCORE 0.8f
#define CALM_S 300.0f
/* Calm time counts for little while the machine is off or at another speed, since that says little
 * about the fault. */
#define CALM_ELSEWHERE (1.0f / 288)

#define FAULTY_S 10.0f
#define RECOVERY (1.0f / 6)

static uint32_t features(const detector *d) { return d->mixture.tolerance.bands->features; }
static observation recent(const detector *d) {
    return (observation){d->recent, d->status->averaged};
}

static uint32_t note_sensor(detector *d, sensor_finding sensor, float seconds) {
    detector_status *s = d->status;
    float enough_s = larger(FAULTY_S, 2 * d->settings.window_s);
    s->faulty_s += sensor.fault ? seconds : -RECOVERY * seconds;
    s->faulty_s = larger(0, smaller(s->faulty_s, enough_s));
    bool raise = s->faulty_s == enough_s && s->sensor_fault < (float)sensor.fault;
    if (!raise && !(s->faulty_s == 0 && s->sensor_fault)) return 0;
    s->sensor_fault = (float)sensor.fault;
    s->sensor_axis = (float)sensor.axis;
    return SENSOR_CHANGED;
}

/* Averaging brings out a faint, lasting change. It starts afresh at any sudden one. */
static void average(detector *d, const float *levels) {
    detector_status *s = d->status;
    if (s->averaged && vibration_mixture_jumped(&d->mixture, (uint32_t)s->state, levels, recent(d)))
        s->averaged = 0;
    s->averaged = smaller(s->averaged + 1, larger(4, AVERAGE_S / d->settings.window_s));
    float share = 1 / s->averaged;
    for (uint32_t i = 0; i < features(d); i++)
        d->recent[i] = share * levels[i] + (1 - share) * d->recent[i];
}

static uint32_t learn(detector *d, const float *levels) {
    detector_status *s = d->status;
    uint32_t last = window_count_value(s->learned) ? (uint32_t)s->state : NO_STATE;
    uint32_t state =
        vibration_mixture_learn(&d->mixture, NORMAL, levels, recent(d), d->before, last);
    float due = s->due ? s->due : d->settings.learn_s / d->settings.window_s;
    uint32_t learned = window_count_add(&s->learned, 1);
    if (due && learned >= (uint32_t)(due + 0.5f)) vibration_detector_watch(d);
    return state;
}

static uint32_t clear(detector *d) {
    detector_status *s = d->status;
    uint32_t events = s->alarm ? CLEARED : 0;
    s->alarm = s->calm_s = s->evidence = 0;
    for (uint32_t i = 0; i < SLOTS; i++) d->mixture.states[i].reported = 0;
    return events;
}

static bool keeps_recurring(const detector *d) {
    const detector_status *s = d->status;
    float enough_s = larger(RECURRING_HOLDS * d->settings.hold_s,
                            LEAST_RECURRING_WINDOWS * d->settings.window_s);
    return !s->alarm && s->origin < NO_STATE && s->recurring_s + s->episode_s >= enough_s;
}

/* Returns whether a strong anomaly has stayed the same for as long as a state takes to settle. A
 * faint one may be the end of a slow start, which changes too little to be seen as unsteady. */
static bool holds_steady(const detector *d) {
    const detector_status *s = d->status;
    float windows = smaller(s->averaged, s->episode_s / d->settings.window_s);
    return s->score > STRONG_SCORE && windows > d->mixture.settled_windows;
}

static bool was_episode(detector *d, uint32_t next_state) {
    const detector_status *s = d->status;
    if (s->origin == HELD_STEADY) return true;
    return s->episode_s && s->origin < NO_STATE &&
           vibration_mixture_alike(&d->mixture, (uint32_t)s->origin, next_state);
}

static void end_episode(detector *d, uint32_t state) {
    detector_status *s = d->status;
    float episode_s = was_episode(d, state) ? s->episode_s : 0;
    if (s->alarm)
        s->calm_s = larger(0, s->calm_s - EPISODE_WEIGHT * episode_s);
    else
        s->recurring_s =
            larger(0, s->recurring_s + episode_s - d->settings.window_s / EPISODE_WEIGHT);
    s->origin = (float)state;
    s->episode_s = 0;
}

static uint32_t count_anomalous(detector *d, match found) {
    detector_status *s = d->status;
    float score = found.distance.score, *reported = &d->mixture.states[found.settled].reported;
    bool steady = s->averaged > 1;
    s->held = s->evidence ? smaller(s->held, score) : score;
    s->evidence += steady ? STEADY : UNSTEADY;
    s->episode_s += d->settings.window_s;
    if (s->origin < NO_STATE && holds_steady(d)) s->origin = HELD_STEADY;
    if (s->alarm) s->calm_s = larger(0, s->calm_s - d->settings.window_s);
    float enough = larger(LEAST_EVIDENCE, STEADY * d->settings.hold_s / d->settings.window_s);
    if (s->evidence < enough && !keeps_recurring(d)) return 0;
    s->evidence = s->calm_s = 0;
    if (s->alarm && !(steady && s->held > WORSE * *reported)) return 0;
    s->alarm = 1;
    *reported = score;
    return RAISED;
}

static uint32_t count_normal(detector *d, match found) {
    detector_status *s = d->status;
    s->evidence = larger(0, s->evidence - STEADY);
    end_episode(d, found.state);
    if (s->alarm && found.distance.score < CALM_SCORE) {
        bool there = d->mixture.states[found.settled].reported > 0;
        s->calm_s += d->settings.window_s * (there ? 1 : CALM_ELSEWHERE);
    }
    uint32_t events = s->alarm && s->calm_s >= CALM_S ? clear(d) : 0;
    if (!s->alarm && !s->evidence) vibration_mixture_drop_suspects(&d->mixture);
    return events;
}

static uint32_t watch(detector *d, const float *levels, match found) {
    detector_status *s = d->status;
    uint32_t last = (uint32_t)s->suspect;
    s->score = found.distance.score;
    s->trend += (s->score - s->trend) * d->settings.window_s / TREND_S;
    s->suspect = NO_STATE;
    if (s->score <= 1) return count_normal(d, found);
    s->suspect =
        (float)vibration_mixture_learn(&d->mixture, SUSPECT, levels, recent(d), d->before, last);
    return count_anomalous(d, found);
}

static match judge(detector *d) {
    match found = vibration_mixture_judge(&d->mixture, recent(d));
    if (found.distance.score > CALM_SCORE)
        found = vibration_room_excuse(&d->mixture, recent(d), found);
    found.distance.score /= d->settings.margin;
    return found;
}

verdict vibration_detector_window(detector *d, const float *levels, sensor_finding sensor) {
    detector_status *s = d->status;
    const match none = {.state = NO_STATE};
    verdict v = {none, sensor, 0};
    if (!sensor.fault || sensor.slight) {
        average(d, levels);
        if (s->watching) v.match = judge(d);
        if (v.match.distance.score <= 1) v.sensor = (sensor_finding){SENSOR_OK, 0, false};
    }
    if (v.sensor.fault) {
        v.match = none;
        s->averaged = 0;
        s->evidence = larger(0, s->evidence - STEADY);
    } else {
        if (s->watching)
            v.events = watch(d, levels, v.match);
        else
            v.match.state = learn(d, levels);
        s->state = (float)v.match.state;
        __builtin_memcpy(d->before, levels, features(d) * sizeof *levels);
    }
    v.events |= note_sensor(d, v.sensor, d->settings.window_s);
    return v;
}

uint32_t vibration_detector_no_sensor(detector *d, float seconds) {
    return note_sensor(d, (sensor_finding){SENSOR_MISSING, 0, false}, seconds);
}

void vibration_detector_watch(detector *d) {
    detector_status *s = d->status;
    if (!window_count_value(s->tallies[NORMAL].seen)) return; /* there is nothing to judge by */
    s->watching = 1;
    s->averaged = s->episode_s = 0;
    s->origin = s->state;
    s->suspect = NO_STATE;
}

uint32_t vibration_detector_accept(detector *d) {
    detector_status *s = d->status;
    if (!s->watching) return 0;
    vibration_mixture_adopt_suspects(&d->mixture);
    s->learned = (window_count){0};
    s->watching = s->averaged = s->score = s->trend = 0;
    s->due = RELEARN_S / d->settings.window_s;
    return clear(d);
}
