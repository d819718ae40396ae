#include "learners/soil/plot.h"

#define LARGEST 1e12f /* whose square is still a float */
#define NOTICE_HOURS 24

void soil_plot_start(const soil_plot *plot) {
    soil_state *s = plot->state;
    soil_series_clear(plot->series);
    soil_calibration_start(&s->calibration);
    s->version = SOIL_STATE_VERSION;
    s->level = SOIL_NONE;
    s->forecast = SOIL_NO_FORECAST;
}

bool soil_plot_upgrade(const soil_plot *plot) {
    soil_state *s = plot->state;
    if (s->version == 1) { /* It tracked no line, and had another number in that error's place. */
        s->calibration.errors[SOIL_LINE] = s->calibration.errors[SOIL_NO_CHANGE];
        s->version = 2;
    }
    return s->version == SOIL_STATE_VERSION;
}

/* Returns true if the plot was not dry in the last day, and will not be by the end of the forecast.
 */
static bool is_clear_of_drought(const soil_plot *plot, int32_t now) {
    const soil_state *s = plot->state;
    float wet = s->scales.wet, dry = wet * plot->dry_at;
    bool clear = soil_known(s->forecast.value) && wet * s->forecast.value > dry;
    for (int32_t slot = now - SOIL_DAY; slot <= now; slot++) {
        float value = soil_at(plot->series, slot);
        clear &= soil_known(value) && wet * value > dry;
    }
    return clear;
}

/* Makes the day's forecast, `late` slots after midnight. Its hours to dry count from midnight. */
static void forecast(const soil_plot *plot, uint32_t day, uint32_t late) {
    soil_state *s = plot->state;
    soil_query query = {plot->series, &s->scales, (int32_t)(day * SOIL_DAY + late), plot->weights};
    if (soil_known(soil_at(plot->series, query.now))) {
        soil_verify(&s->calibration, &query);
        s->forecast = soil_make_forecast(&s->calibration, &query, plot->dry_at);
    } else {
        s->forecast = soil_hold_forecast(&s->calibration, s->level);
    }
    if (soil_known(s->forecast.hours_to_dry))
        s->forecast.hours_to_dry += (float)(late * SOIL_SLOT_S / SOIL_HOUR_S);
    s->forecast_day = (float)day;
    s->watered = 0;
    if (s->needs_water && is_clear_of_drought(plot, query.now)) s->needs_water = 0;
    if (!s->needs_water) s->driest = s->scales.wet * s->level;
}

static float hours_left(const soil_plot *plot) {
    const soil_state *s = plot->state;
    float wet = s->scales.wet;
    if (!soil_known(plot->dry_at) || !soil_known(s->level) || wet == 0 ||
        s->cleaner.disturbance.since)
        return SOIL_NONE;
    if (wet * s->level <= wet * plot->dry_at) return 0;
    if (s->watered || !soil_known(s->forecast.hours_to_dry)) return SOIL_NONE;
    return soil_max(0, s->forecast.hours_to_dry - s->cleaner.latest.second / SOIL_HOUR_S);
}

soil_forecast soil_plot_forecast(const soil_plot *plot) {
    const soil_state *s = plot->state;
    if (s->no_probe) return SOIL_NO_FORECAST;
    soil_forecast last = s->forecast;
    last.hours_to_dry = hours_left(plot);
    return last;
}

/* Asks for water once, and stops when water has lifted the soil clear of `dry_at`. It uses trusted
 * readings, so that a spike can neither start nor end the request. */
static void watch_water_need(const soil_plot *plot) {
    soil_state *s = plot->state;
    float wet = s->scales.wet, level = wet * s->cleaner.trusted.smooth, rain = s->scales.rain;
    s->driest = soil_min(s->driest, level);
    if (level - s->driest > 2 * rain && level - wet * plot->dry_at > rain) {
        s->watered = 1;
        s->needs_water = 0;
        s->driest = level;
    } else if (!s->needs_water && hours_left(plot) <= NOTICE_HOURS) {
        s->needs_water = 1;
        s->driest = level;
    }
}

void soil_plot_apply_dry_at(const soil_plot *plot) {
    soil_state *s = plot->state;
    uint32_t late = (uint32_t)s->cleaner.latest.second / SOIL_SLOT_S;
    int32_t now = (int32_t)s->cleaner.latest.day * SOIL_DAY + (int32_t)late;
    soil_query query = {plot->series, &s->scales, now, plot->weights};
    soil_calibration untouched = s->calibration; /* this forecast is not one to be verified */
    float hours = soil_known(soil_at(plot->series, now))
                      ? soil_make_forecast(&untouched, &query, plot->dry_at).hours_to_dry
                      : SOIL_NONE;
    s->forecast.hours_to_dry =
        soil_known(hours) ? hours + (float)(late * SOIL_SLOT_S / SOIL_HOUR_S) : SOIL_NONE;
    s->watered = 0;
    s->needs_water = hours_left(plot) <= NOTICE_HOURS;
    if (soil_known(s->level)) s->driest = s->scales.wet * s->level;
}

bool soil_plot_read(const soil_plot *plot, uint32_t time_s, float value, bool outage) {
    soil_state *s = plot->state;
    bool first = s->cleaner.count == 0;
    uint32_t last_s = soil_time_s(&s->cleaner.latest), day = time_s / SOIL_DAY_S;
    if (!(soil_abs(value) < LARGEST) || (!first && time_s <= last_s)) return false;

    /* A logger need not read on the hour, so the first reading of a day stands for midnight's
     * unless one was missed. Then it forecasts from the present, for the day's report. */
    bool new_day = first || day > last_s / SOIL_DAY_S;
    uint32_t late_s = time_s % SOIL_DAY_S;
    bool midnight = new_day && (float)late_s < soil_max(60, 0.95f * s->cleaner.interval_s);
    s->level = soil_clean(&s->cleaner, plot->series, &s->scales, time_s, value, outage);
    if (new_day) {
        soil_measure(&s->scales, plot->series, plot->wet);
        forecast(plot, day, midnight ? 0 : late_s / SOIL_SLOT_S);
    }
    if (soil_known(plot->dry_at)) watch_water_need(plot);
    return midnight;
}

soil_phase soil_plot_phase(const soil_plot *plot) {
    const soil_state *s = plot->state;
    if (s->no_probe) return SOIL_NO_PROBE;
    if (s->cleaner.disturbance.since)
        return soil_looks_moved(&s->cleaner.disturbance) ? SOIL_MOVED : SOIL_FROZEN;
    if (s->needs_water) return SOIL_WATER_SOON;
    return soil_known(s->forecast.value) ? SOIL_FORECASTING : SOIL_LEARNING;
}
