/* All that is known of one plot, and what each reading does to it. */
#ifndef SOIL_PLOT_H
#define SOIL_PLOT_H

#include "learners/soil/soil.h"

/* These numbers are in the radio's messages, and in a replay's records. */
typedef enum {
    SOIL_LEARNING,
    SOIL_FORECASTING,
    SOIL_WATER_SOON,
    SOIL_FROZEN,
    SOIL_MOVED,
    SOIL_NO_PROBE,
} soil_phase;

#define SOIL_STATE_VERSION 2

/* A checkpoint holds this and the series, as they lie in memory. */
typedef struct {
    float version;
    soil_scales scales;
    soil_cleaner cleaner;
    soil_calibration calibration;
    float level;    /* the last reading, cleaned */
    float no_probe; /* 1 while the probe does not answer */

    float forecast_day; /* since 1970 */
    soil_forecast forecast;
    float driest;      /* wetter is higher: the lowest level since the forecast or the alarm */
    float watered;     /* 1 once water has come since the forecast */
    float needs_water; /* 1 from when water is needed within a day, until it comes */
} soil_state;

typedef struct {
    soil_series *series;
    soil_state *state;
    float *weights; /* [SOIL_EXAMPLES], scratch */
    float wet;      /* as in soil_scales; 0 to find out */
    float dry_at;   /* or SOIL_NONE */
} soil_plot;

void soil_plot_start(const soil_plot *plot);
/* Brings an earlier release's state up to date. Returns false for a later one's. */
bool soil_plot_upgrade(const soil_plot *plot);
/* Returns whether it was the reading of midnight, whose forecast a replay is given. */
bool soil_plot_read(const soil_plot *plot, uint32_t time_s, float value, bool outage);
/* Works out again when the plot will be dry, and whether it needs water, for a new `dry_at`. */
void soil_plot_apply_dry_at(const soil_plot *plot);
soil_phase soil_plot_phase(const soil_plot *plot);
/* Returns the day's forecast, with its hours counted down to now. */
soil_forecast soil_plot_forecast(const soil_plot *plot);

#endif
