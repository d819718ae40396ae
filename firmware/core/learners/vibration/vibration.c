/* The vibration learner, as the stream library sees it. docs/vibration.md is the manual. */
#include "devices/devices.h"
#include "hil/stream.h"

#include "detector.h"
#include "messages.h"
#include "spectrum.h"

#define LEAST_WINDOW_FRAMES 32u
#define FLOATS(type) ((sizeof(type) + 3) / 4)

typedef struct {
    uint32_t sensor, channels;
    float rate, window;
    uint32_t learn_s, hold_s, heartbeat_s;
    float margin;
    uint32_t flat;
} settings;

enum { ACCELEROMETER, MICROPHONE };
enum { FLAT_IS_STUCK, FLAT_IS_OFF };
static const char *const sensors[] = {"accelerometer", "microphone", NULL};
static const char *const flats[] = {"stuck", "off", NULL};

static const hil_setting table[] = {
    HIL_WORD_SETTING(settings, sensor, sensors),
    HIL_UINT_SETTING(settings, channels, 1, MAX_AXES, 3),
    HIL_REAL_SETTING(settings, rate, 95, 16800, 1666),
    HIL_REAL_SETTING(settings, window, 0.04f, 60, 1),
    HIL_UINT_SETTING(settings, learn_s, 0, 30 * 86400, 86400),
    HIL_UINT_SETTING(settings, hold_s, 1, 86400, 30),
    HIL_UINT_SETTING(settings, heartbeat_s, 600, 7 * 86400, 4 * 3600),
    HIL_REAL_SETTING(settings, margin, 0.5f, 100, 1),
    HIL_WORD_SETTING(settings, flat, flats),
    HIL_SETTINGS_END,
};

/* One for each window, for the host of a replay. */
typedef struct {
    uint32_t end_s;
    uint16_t end_ms, feature;
    float score, change_db;
    uint8_t state, sensor_fault, sensor_axis, events;
} record;

/* Not checkpointed. It is zeros in a new model, however its state is then filled. */
typedef struct {
    band_plan bands;
    spectrum spectrum;
    axis_check sensor_check[MAX_AXES];
    detector detector;
} workspace;

static struct {
    float *mean, *variance, *flicker, *recent, *before, *samples;
    state_summary *states;
    detector_status *status;
    workspace *workspace;
} memory;

static uint32_t window_frames(const settings *s) { return (uint32_t)(s->rate * s->window + 0.5f); }

static const char *resolve(void *given) {
    return window_frames(given) < LEAST_WINDOW_FRAMES ? "window" : NULL;
}

static void layout(const hil_job *job, hil_layout *l) {
    const settings *s = job->settings;
    band_plan bands;
    vibration_bands_plan(&bands, window_frames(s), s->channels);
    hil_weights(l, "mean_db", &memory.mean, SLOTS, bands.features);
    hil_weights(l, "variance", &memory.variance, SLOTS, bands.features);
    hil_weights(l, "flicker", &memory.flicker, SLOTS, bands.features);
    hil_buffer(l, HIL_WEIGHTS, "states", &memory.states, HIL_FLOAT32,
               HIL_SHAPE(SLOTS, FLOATS(state_summary)));
    hil_state(l, "recent_db", &memory.recent, bands.axes, bands.count);
    hil_state(l, "before_db", &memory.before, bands.axes, bands.count);
    hil_buffer(l, HIL_STATE, "status", &memory.status, HIL_FLOAT32,
               HIL_SHAPE(FLOATS(detector_status)));
    hil_buffer(l, HIL_SCRATCH, "workspace", &memory.workspace, HIL_BYTES,
               HIL_SHAPE(sizeof(workspace)));
    hil_scratch(l, &memory.samples, vibration_spectrum_floats(&bands));
}

static void start(const hil_job *job) { (void)job; }

static void restart_window(workspace *w) {
    vibration_spectrum_restart(&w->spectrum);
    for (uint32_t axis = 0; axis < MAX_AXES; axis++)
        vibration_sensor_check_restart(&w->sensor_check[axis]);
}

static workspace *workspace_of(const hil_job *job) {
    const settings *s = job->settings;
    workspace *w = memory.workspace;
    if (w->bands.window) return w;

    vibration_bands_plan(&w->bands, window_frames(s), s->channels);
    vibration_spectrum_init(&w->spectrum, &w->bands, memory.samples);
    restart_window(w);
    detector *d = &w->detector;
    float window_s = (float)w->bands.window / s->rate;
    d->settings = (detector_settings){window_s, (float)s->hold_s, s->margin, (float)s->learn_s};
    d->status = memory.status;
    d->recent = memory.recent;
    d->before = memory.before;
    d->mixture.mean = memory.mean;
    d->mixture.variance = memory.variance;
    d->mixture.flicker = memory.flicker;
    d->mixture.states = memory.states;
    d->mixture.tallies = d->status->tallies;
    vibration_mixture_init(&d->mixture, &w->bands, window_s);
    return w;
}

static hil_stream_plan plan(const hil_job *job) {
    const settings *s = job->settings;
    return (hil_stream_plan){s->channels, s->rate, 0, s->heartbeat_s,
                             s->sensor == MICROPHONE ? &hil_inmp441 : &hil_lsm6ds3};
}

static vibration_alarm_fields alarm_of(match found, const band_plan *bands, float rate_hz) {
    const uint16_t *edges = bands->edges + found.distance.feature % bands->count;
    float bin_hz = rate_hz / (float)bands->fft;
    return (vibration_alarm_fields){
        .axis = found.distance.feature / bands->count,
        .state = found.state + 1,
        .score = found.distance.score,
        .from_hz = bin_hz * (float)edges[0],
        .to_hz = bin_hz * (float)edges[2],
        .change_db = found.distance.change_db,
    };
}

static void announce(const hil_job *job, verdict v) {
    const settings *s = job->settings;
    const workspace *w = workspace_of(job);
    uint8_t message[HIL_MESSAGE_BYTES];
    if (v.events & RAISED)
        hil_alarm(job, message,
                  vibration_alarm_pack(message, alarm_of(v.match, &w->bands, s->rate)));
    if (v.events & CLEARED) hil_alarm(job, message, vibration_cleared_pack(message));
    if (v.events & SENSOR_CHANGED) {
        const detector_status *status = w->detector.status;
        vibration_sensor_fields sensor = {(uint32_t)status->sensor_fault,
                                          (uint32_t)status->sensor_axis};
        hil_alarm(job, message, vibration_sensor_pack(message, sensor));
    }
}

static void end_window(const hil_job *job, workspace *w, uint64_t end_ms) {
    const settings *s = job->settings;
    const float *levels = vibration_spectrum_levels(&w->spectrum);
    sensor_finding sensor = vibration_sensor_check_judge(
        w->sensor_check, &w->bands, w->detector.status->resolution, s->flat == FLAT_IS_OFF);
    verdict v = vibration_detector_window(&w->detector, levels, sensor);
    restart_window(w);
    record r = {
        .end_s = (uint32_t)(end_ms / 1000),
        .end_ms = (uint16_t)(end_ms % 1000),
        .feature = (uint16_t)v.match.distance.feature,
        .score = v.match.distance.score,
        .change_db = v.match.distance.change_db,
        .state = (uint8_t)v.match.state,
        .sensor_fault = (uint8_t)v.sensor.fault,
        .sensor_axis = (uint8_t)v.sensor.axis,
        .events = (uint8_t)v.events,
    };
    hil_emit(job, r.score, &r, sizeof r);
    announce(job, v);
}

static void feed(const hil_job *job, const hil_block *block) {
    const settings *s = job->settings;
    workspace *w = workspace_of(job);
    if (block->flags & (HIL_GAP | HIL_NO_SENSOR)) restart_window(w);
    if (block->flags & HIL_NO_SENSOR)
        announce(job, (verdict){.events = vibration_detector_no_sensor(&w->detector, 1)});
    for (uint32_t done = 0; done < block->frames;) {
        uint32_t frames = hil_min(block->frames - done, spectrum_room(&w->spectrum));
        const float *values = block->values + done * s->channels;
        for (uint32_t axis = 0; axis < s->channels; axis++)
            vibration_sensor_check_add(&w->sensor_check[axis], values + axis, s->channels, frames,
                                       spectrum_input(&w->spectrum, axis));
        done += frames;
        if (vibration_spectrum_add(&w->spectrum, frames))
            end_window(job, w, block->time_ms + (uint32_t)((float)done * 1000 / s->rate + 0.5f));
    }
}

static uint32_t phase_of(const detector_status *status) {
    if (status->sensor_fault) return VIBRATION_HEARTBEAT_PHASE_SENSOR_FAULT;
    if (status->alarm) return VIBRATION_HEARTBEAT_PHASE_ALARM;
    return status->watching ? VIBRATION_HEARTBEAT_PHASE_WATCHING
                            : VIBRATION_HEARTBEAT_PHASE_LEARNING;
}

static uint32_t heartbeat(const hil_job *job, uint8_t message[HIL_MESSAGE_BYTES]) {
    const detector *d = &workspace_of(job)->detector;
    vibration_heartbeat_fields beat = {
        .phase = phase_of(d->status),
        .states = vibration_mixture_settled_states(&d->mixture),
        .score = d->status->score,
        .hourly_score = d->status->trend,
    };
    vibration_heartbeat_battery_fields with_battery = {beat.phase, beat.states, beat.score,
                                                       beat.hourly_score, hil_battery_v(job)};
    return with_battery.battery_v >= 0 ? vibration_heartbeat_battery_pack(message, with_battery)
                                       : vibration_heartbeat_pack(message, beat);
}

static const char *phase(const hil_job *job) {
    static const char *const phases[] = {"learning", "watching", "alarm"};
    static const char *const faults[] = {"", "sensor-clipped", "sensor-stuck", "sensor-missing"};
    const detector *d = &workspace_of(job)->detector;
    hil_report(job, "states", (float)vibration_mixture_settled_states(&d->mixture));
    uint32_t learned = window_count_value(d->status->tallies[NORMAL].seen);
    hil_report(job, "learned_s", (float)learned * d->settings.window_s);
    uint32_t forgotten = window_count_value(d->status->tallies[NORMAL].forgotten);
    hil_report(job, "unlearned_percent", learned ? 100 * (float)forgotten / (float)learned : 0);
    hil_report(job, "score", d->status->score);
    hil_report(job, "hourly_score", d->status->trend);
    uint32_t fault = (uint32_t)d->status->sensor_fault;
    return fault ? faults[fault] : phases[phase_of(d->status)];
}

static void order(const hil_job *job, hil_order what) {
    detector *d = &workspace_of(job)->detector;
    if (what == HIL_ORDER_WATCH) {
        vibration_detector_watch(d);
        if (!d->status->watching) hil_refuse_order(job, "it_has_learned_nothing_yet");
    }
    if (what == HIL_ORDER_NORMAL) announce(job, (verdict){.events = vibration_detector_accept(d)});
}

void vibration_main(const hil_platform *platform) {
    /* The other settings decide what the learned spectra mean. */
    static const char *const changeable[] = {"learn_s", "hold_s", "heartbeat_s",
                                             "margin",  "flat",   NULL};
    static const hil_stream_learner learner = {
        .learner = {.name = "vibration",
                    .settings = table,
                    .layout = layout,
                    .start = start,
                    .resolve = resolve},
        .plan = plan,
        .feed = feed,
        .heartbeat = heartbeat,
        .phase = phase,
        .order = order,
        .changeable = changeable,
    };
    static hil_stream stream;
    hil_stream_init(&stream,
                    &(hil_stream_config){&learner, platform, hil_port_buses(), &hil_wio_e5});
    for (;;) hil_poll(&stream.hil);
}
