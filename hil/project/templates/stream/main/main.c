/* A sensor learner for an accelerometer on a pole, a gate or a shelf. It learns which way is down,
 * and then raises an alarm when the thing leans. */
#include <math.h>

#include "devices/devices.h"
#include "hil/stream.h"
#include "messages.h" /* `hil messages` makes it from messages.toml */

#define AXES 3
#define RATE_HZ 104 /* a window is one second of samples */

typedef struct {
    uint32_t learn_s, hold_s;
    float limit_deg;
} settings;

static const hil_setting table[] = {
    HIL_UINT_SETTING(settings, learn_s, 1, 86400, 60),
    HIL_UINT_SETTING(settings, hold_s, 1, 3600, 5),
    HIL_REAL_SETTING(settings, limit_deg, 0.5f, 45, 3),
    HIL_SETTINGS_END,
};

/* These two are checkpointed. Nothing else outlives a power cut. */
static float *down; /* [AXES]: the mean reading while it learned, in g */
static struct {
    uint32_t learned_s, watching, leaning;
    uint32_t changed_s; /* for how long the tilt has disagreed with `leaning` */
    float tilt_deg;
} *state;

static struct {
    uint32_t frames;
    float sum[AXES];
} *window;

static void layout(const hil_job *job, hil_layout *l) {
    (void)job;
    hil_buffer(l, HIL_WEIGHTS, "down", &down, HIL_FLOAT32, HIL_SHAPE(AXES));
    hil_buffer(l, HIL_STATE, "state", &state, HIL_BYTES, HIL_SHAPE(sizeof *state));
    hil_buffer(l, HIL_SCRATCH, "window", &window, HIL_BYTES, HIL_SHAPE(sizeof *window));
}

/* All memory starts as zeros, which suits this learner. */
static void start(const hil_job *job) { (void)job; }

static hil_stream_plan plan(const hil_job *job) {
    (void)job;
    return (hil_stream_plan){
        .channels = AXES, .rate_hz = RATE_HZ, .heartbeat_s = 4 * 3600, .sensor = &hil_lsm6ds3};
}

static float degrees_between(const float *a, const float *b) {
    float x = a[1] * b[2] - a[2] * b[1], y = a[2] * b[0] - a[0] * b[2];
    float z = a[0] * b[1] - a[1] * b[0], dot = a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
    return 57.29578f * atan2f(sqrtf(x * x + y * y + z * z), dot);
}

static void set_leaning(const hil_job *job, uint32_t leaning) {
    state->changed_s = 0;
    if (leaning == state->leaning) return;
    state->leaning = leaning;
    uint8_t message[HIL_MESSAGE_BYTES];
    tilt_alarm_fields fields = {.leaning = leaning, .tilt_deg = state->tilt_deg};
    hil_alarm(job, message, tilt_alarm_pack(message, fields));
}

static void end_window(const hil_job *job, const float *mean) {
    const settings *s = job->settings;
    if (state->watching) {
        state->tilt_deg = degrees_between(mean, down);
        uint32_t leans = state->tilt_deg > s->limit_deg;
        if (leans == state->leaning || ++state->changed_s >= s->hold_s) set_leaning(job, leans);
    } else {
        state->learned_s++;
        for (int i = 0; i < AXES; i++) down[i] += (mean[i] - down[i]) / (float)state->learned_s;
        state->watching = state->learned_s >= s->learn_s;
    }
    hil_emit(job, state->tilt_deg, NULL, 0);
}

static void clear_window(void) {
    window->frames = 0;
    for (int i = 0; i < AXES; i++) window->sum[i] = 0;
}

static void feed(const hil_job *job, const hil_block *block) {
    if (block->flags & HIL_GAP) clear_window();
    for (uint32_t frame = 0; frame < block->frames; frame++) {
        for (int i = 0; i < AXES; i++) window->sum[i] += block->values[frame * AXES + i];
        if (++window->frames < RATE_HZ) continue;
        float mean[AXES];
        for (int i = 0; i < AXES; i++) mean[i] = window->sum[i] / RATE_HZ;
        clear_window();
        /* An empty cell of a recording arrives as NaN. */
        if (isfinite(mean[0] + mean[1] + mean[2])) end_window(job, mean);
    }
}

static uint32_t phase_number(void) {
    if (!state->watching) return TILT_HEARTBEAT_PHASE_LEARNING;
    return state->leaning ? TILT_HEARTBEAT_PHASE_LEANING : TILT_HEARTBEAT_PHASE_WATCHING;
}

static uint32_t heartbeat(const hil_job *job, uint8_t message[HIL_MESSAGE_BYTES]) {
    tilt_heartbeat_fields fields = {
        .phase = phase_number(), .tilt_deg = state->tilt_deg, .battery_v = hil_battery_v(job)};
    return tilt_heartbeat_pack(message, fields);
}

static const char *phase(const hil_job *job) {
    static const char *const words[] = {"learning", "watching", "leaning"};
    hil_report(job, "tilt_deg", state->tilt_deg);
    return words[phase_number()];
}

static void order(const hil_job *job, hil_order what) {
    if (what == HIL_ORDER_NORMAL) { /* learn again, from where it stands now */
        state->learned_s = state->watching = 0;
        state->tilt_deg = 0;
        set_leaning(job, 0);
    } else if (state->learned_s == 0) {
        hil_refuse_order(job, "nothing_learned");
    } else {
        state->watching = 1;
    }
}

static const char *const changeable[] = {"hold_s", "limit_deg", NULL};

static const hil_stream_learner learner = {
    .learner = {.name = "@NAME@", .settings = table, .layout = layout, .start = start},
    .plan = plan,
    .feed = feed,
    .heartbeat = heartbeat,
    .phase = phase,
    .order = order,
    .changeable = changeable,
};

void app_main(void) {
    static hil_stream stream;
    const hil_stream_config config = {&learner, hil_port(), hil_port_buses(), &hil_wio_e5};
    hil_stream_init(&stream, &config);
    for (;;) hil_poll(&stream.hil);
}
