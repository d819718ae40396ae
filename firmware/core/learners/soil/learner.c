/* Joins the plot to the stream library. */
#include "devices/devices.h"
#include "hil/command.h"
#include "learners/soil/messages.h"
#include "learners/soil/plot.h"

#define FLOATS(type) (sizeof(type) / sizeof(float))
#define FULL_SCALE_MV 3100

/* hil/learners/soil/settings.py has the same table. */
typedef struct {
    float dry_at;
    uint32_t dry_at_sign, drying, every_min;
    uint32_t dry_mv, wet_mv; /* equal for no calibration */
} settings;

enum { NO_SIGN, PLUS };
static const char *const signs[] = {"none", "plus", "minus", NULL};
static const char *const directions[] = {"auto", "falls", "rises", NULL};
static const float signs_of_words[] = {0, 1, -1};

static const hil_setting table[] = {
    HIL_REAL_SETTING(settings, dry_at, 0, 1e9f, 0),
    HIL_WORD_SETTING(settings, dry_at_sign, signs),
    HIL_WORD_SETTING(settings, drying, directions),
    HIL_UINT_SETTING(settings, every_min, 10, 360, 60),
    HIL_UINT_SETTING(settings, dry_mv, 0, FULL_SCALE_MV, 0),
    HIL_UINT_SETTING(settings, wet_mv, 0, FULL_SCALE_MV, 0),
    HIL_SETTINGS_END,
};

/* A downlink sets `dry_at` alone, and that must work on a job that had no threshold. */
static const char *resolve(void *given) {
    settings *s = given;
    if (s->dry_at > 0 && s->dry_at_sign == NO_SIGN) s->dry_at_sign = PLUS;
    return NULL;
}

static struct {
    soil_series *series;
    soil_state *state;
    float *weights;
} memory;

static void layout(const hil_job *job, hil_layout *l) {
    (void)job;
    hil_buffer(l, HIL_WEIGHTS, "series", &memory.series, HIL_FLOAT32,
               HIL_SHAPE(FLOATS(soil_series)));
    hil_buffer(l, HIL_STATE, "plot", &memory.state, HIL_FLOAT32, HIL_SHAPE(FLOATS(soil_state)));
    hil_scratch(l, &memory.weights, SOIL_EXAMPLES);
}

static soil_plot plot_of(const hil_job *job) {
    const settings *s = job->settings;
    return (soil_plot){
        .series = memory.series,
        .state = memory.state,
        .weights = memory.weights,
        .wet = signs_of_words[s->drying],
        .dry_at = s->dry_at_sign ? signs_of_words[s->dry_at_sign] * s->dry_at : SOIL_NONE,
    };
}

static void start(const hil_job *job) {
    soil_plot plot = plot_of(job);
    soil_plot_start(&plot);
}

static hil_stream_plan plan(const hil_job *job) {
    const settings *s = job->settings;
    return (hil_stream_plan){.channels = 1,
                             .period_s = 60 * s->every_min,
                             .heartbeat_s = SOIL_DAY_S,
                             .sensor = &hil_soil_probe};
}

static float calibrated(const settings *s, float reading) {
    float dry = (float)s->dry_mv, wet = (float)s->wet_mv;
    return dry == wet ? reading : 100 * (reading - dry) / (wet - dry);
}

/* The regression's running error, over that of forecasting no change. */
static float error_ratio(const soil_calibration *c) {
    float no_change = c->errors[SOIL_NO_CHANGE];
    return no_change > 0 ? soil_min(c->errors[SOIL_REGRESSION] / no_change, 10) : 1;
}

static void emit_forecast(const hil_job *job, const soil_plot *plot) {
    const soil_state *state = plot->state;
    struct {
        uint32_t time_s, phase;
        int32_t wet;
        soil_forecast forecast;
    } record = {(uint32_t)state->forecast_day * SOIL_DAY_S, soil_plot_phase(plot),
                (int32_t)state->scales.wet, state->forecast};
    hil_emit(job, error_ratio(&state->calibration), &record, sizeof record);
}

static float or_nan(float value) { return soil_known(value) ? value : __builtin_nanf(""); }

static soil_report_fields report_of(const soil_plot *plot) {
    soil_forecast forecast = soil_plot_forecast(plot);
    return (soil_report_fields){
        .phase = soil_plot_phase(plot),
        .moisture = or_nan(plot->state->no_probe ? SOIL_NONE : plot->state->level),
        .hours_to_dry = or_nan(forecast.hours_to_dry),
        .moisture_72h = or_nan(forecast.value),
        .low_72h = or_nan(forecast.low),
        .high_72h = or_nan(forecast.high),
        .days_learned = plot->state->scales.days,
    };
}

static void send_alarm(const hil_job *job, const soil_plot *plot) {
    uint8_t message[HIL_MESSAGE_BYTES];
    soil_report_fields now = report_of(plot);
    soil_alarm_fields alarm = {now.phase, now.moisture, now.hours_to_dry};
    hil_alarm(job, message, soil_alarm_pack(message, alarm));
}

static void feed(const hil_job *job, const hil_block *block) {
    soil_plot plot = plot_of(job);
    soil_state *state = plot.state;
    if (!soil_plot_upgrade(&plot)) return; /* Newer firmware's state is left as it is. */
    bool needed_water = state->needs_water, had_no_probe = state->no_probe;
    uint32_t time_s = (uint32_t)(block->time_ms / 1000);
    state->no_probe = block->frames == 0;
    if (block->frames) {
        float value = calibrated(job->settings, block->values[0]);
        if (soil_plot_read(&plot, time_s, value, block->flags & HIL_TIME_LOST))
            emit_forecast(job, &plot);
    }
    if (needed_water != (bool)state->needs_water || had_no_probe != (bool)state->no_probe)
        send_alarm(job, &plot);
}

static void settings_changed(const hil_job *job, const void *before) {
    const settings *was = before, *now = job->settings;
    soil_plot plot = plot_of(job);
    if (!soil_plot_upgrade(&plot) ||
        (was->dry_at == now->dry_at && was->dry_at_sign == now->dry_at_sign))
        return;
    bool needed_water = plot.state->needs_water;
    soil_plot_apply_dry_at(&plot);
    if (needed_water != (bool)plot.state->needs_water) send_alarm(job, &plot);
}

static uint32_t heartbeat(const hil_job *job, uint8_t message[HIL_MESSAGE_BYTES]) {
    soil_plot plot = plot_of(job);
    soil_report_fields now = report_of(&plot);
    soil_report_battery_fields with_battery = {
        now.phase,   now.moisture, now.hours_to_dry, now.moisture_72h,
        now.low_72h, now.high_72h, now.days_learned, hil_battery_v(job),
    };
    return with_battery.battery_v >= 0 ? soil_report_battery_pack(message, with_battery)
                                       : soil_report_pack(message, now);
}

static const char *phase(const hil_job *job) {
    static const char *const words[] = {"learning", "forecasting", "water_soon",
                                        "frozen",   "moved",       "no_probe"};
    soil_plot plot = plot_of(job);
    if (plot.state->version > SOIL_STATE_VERSION) return "newer_format";
    soil_report_fields now = report_of(&plot);
    hil_report(job, "moisture", now.moisture);
    hil_report(job, "moisture_72h", now.moisture_72h);
    hil_report(job, "low_72h", now.low_72h);
    hil_report(job, "high_72h", now.high_72h);
    hil_report(job, "hours_to_dry", now.hours_to_dry);
    hil_report(job, "days_learned", (float)(uint32_t)now.days_learned);
    return words[now.phase];
}

/* For calibrating. 0 when the probe does not answer. */
static hil_result millivolts(hil_t *h, hil_request *r) {
    const hil_buses *buses = hil_port_buses();
    int16_t count;
    bool lost;
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    bool answers = hil_soil_probe.start(buses, NULL) &&
                   hil_soil_probe.read(buses, NULL, &count, 1, &lost) == 1;
    hil_put_uint(h, "mv", answers ? (uint32_t)((float)count * hil_soil_probe.unit + 0.5f) : 0);
    return HIL_OK;
}

void soil_main(const hil_platform *platform) {
    static const hil_command commands[] = {{"millivolts", millivolts, HIL_BETWEEN_STEPS}, {0}};
    /* The stored readings are in percent, so another calibration would not match them. */
    static const char *const changeable[] = {"dry_at", "dry_at_sign", "every_min", NULL};
    static const hil_stream_learner learner = {
        .learner = {.name = "soil",
                    .settings = table,
                    .layout = layout,
                    .start = start,
                    .resolve = resolve,
                    .commands = commands},
        .plan = plan,
        .feed = feed,
        .heartbeat = heartbeat,
        .phase = phase,
        .rest = hil_stream_sleep,
        .changeable = changeable,
        .settings_changed = settings_changed,
    };
    static hil_stream stream;
    hil_stream_init(&stream,
                    &(hil_stream_config){&learner, platform, hil_port_buses(), &hil_wio_e5});
    for (;;) hil_poll(&stream.hil);
}
