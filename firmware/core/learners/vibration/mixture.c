#include "mixture.h"

#include "decibels.h"

#define MAX_NORMAL 16u
#define FLOOR_DB2 1.0f /* no band is trusted to better than 1 dB */
/* While there are free slots, no state may grow vaguer than this, so a range of speeds gets many
 * states. */
#define SHARP_DB2 4.0f
#define ANY_DB2 1e30f
#define PRIOR_WINDOWS 4.0f
#define ONE_BIN_DB2 22.0f
#define MAX_WINDOWS 1e6f /* Past this, one more is lost in rounding. */
#define SETTLED_S 5.0f
#define FORGETTABLE_SHARE 0.1f

/* These thresholds are scores. */
#define SAME 0.7f /* two states this near are one */
#define JOIN 1.3f /* a window further from every state starts a new one */
#define JUMP 1.5f
#define FIRST_SCORE 0.5f
#define OUTLIER 2.0f
#define LEVEL_DEVIATIONS 3.0f

static uint32_t features(const mixture *m) { return m->tolerance.bands->features; }

/* Returns how far a state's own variances are trusted, from 0 to 1. A few windows do not show
 * which bands wander. */
static float trust_in(const mixture *m, uint32_t s) {
    return m->states[s].windows / (m->states[s].windows + PRIOR_WINDOWS);
}

static uint32_t count_of(const mixture *m, pool p, float least_windows) {
    uint32_t count = 0;
    for (uint32_t s = 0; s < SLOTS; s++)
        count += is_in(m, s, p) && m->states[s].windows >= least_windows;
    return count;
}

void vibration_mixture_init(mixture *m, const band_plan *bands, float window_s) {
    vibration_tolerance_init(&m->tolerance, bands);
    m->settled_windows = larger(2, SETTLED_S / window_s);
    for (uint32_t b = 0; b < bands->count; b++) {
        float bins = band_width(bands, b) * (float)bands->segment / (float)bands->fft;
        m->prior[b] = ONE_BIN_DB2 / ((float)bands->segments * larger(1, bins));
    }
}

/* ---- Comparing ---- */

static void clear_spread(mixture *m) {
    for (uint32_t i = 0; i < features(m); i++) m->spread[i] = FLOOR_DB2;
}

/* Adds a part of the state's slow variance, up to `limit`, and a part of its flicker. */
static void add_spread(mixture *m, uint32_t s, float slow_part, float limit, float flicker_part) {
    uint32_t count = m->tolerance.bands->count;
    const float *variance = m->variance + s * features(m), *flicker = m->flicker + s * features(m);
    float own = trust_in(m, s);
    for (uint32_t i = 0, b = 0; i < features(m); i++, b = b + 1 < count ? b + 1 : 0) {
        float fast = smaller(flicker[i], variance[i]);
        m->spread[i] += slow_part * smaller(own * (variance[i] - fast), limit) +
                        flicker_part * nn_madd(own, fast - m->prior[b], m->prior[b]);
    }
}

static const float *spread_about(mixture *m, uint32_t s, float windows, float limit) {
    clear_spread(m);
    add_spread(m, s, 1, limit, 1 / windows + 1 / m->states[s].windows);
    return m->spread;
}

const float *vibration_mixture_variance(mixture *m, uint32_t state, float windows) {
    return spread_about(m, state, windows, ANY_DB2);
}

static distance from_state(mixture *m, uint32_t s, observation seen) {
    return vibration_distance_between(&m->tolerance, seen.levels, mean_of(m, s),
                                      spread_about(m, s, seen.windows, ANY_DB2), trust_in(m, s));
}

/* Returns the score by the variances that are in the work space, trusting them fully. */
static float score_between(const mixture *m, const float *levels, const float *usual) {
    return vibration_distance_between(&m->tolerance, levels, usual, m->spread, 1).score;
}

static float between_states(mixture *m, uint32_t a, uint32_t b) {
    clear_spread(m);
    add_spread(m, a, 0.5f, SHARP_DB2, 0.5f + 0.5f / m->states[a].windows);
    add_spread(m, b, 0.5f, SHARP_DB2, 0.5f + 0.5f / m->states[b].windows);
    return score_between(m, mean_of(m, a), mean_of(m, b));
}

bool vibration_mixture_alike(mixture *m, uint32_t a, uint32_t b) {
    return a == b || (is_in(m, a, NORMAL) && between_states(m, a, b) <= JUMP);
}

static match likeliest(mixture *m, pool p, observation seen) {
    match best = {.state = NO_STATE};
    uint32_t settled = NO_STATE;
    float settled_cost = 0;
    for (uint32_t s = 0; s < SLOTS; s++) {
        if (!is_in(m, s, p)) continue;
        distance d = from_state(m, s, seen);
        if (best.state == NO_STATE || d.cost < best.distance.cost) best = (match){s, d, s};
        if (m->states[s].windows < m->settled_windows) continue;
        if (settled != NO_STATE && d.cost >= settled_cost) continue;
        settled = s;
        settled_cost = d.cost;
    }
    if (settled != NO_STATE) best.settled = settled;
    return best;
}

match vibration_mixture_judge(mixture *m, observation seen) {
    match best = likeliest(m, NORMAL, seen);
    if (best.state == NO_STATE) return best;
    const state_summary *s = &m->states[best.state];
    float deviation = root(s->score_square - s->score * s->score);
    best.distance.score /= larger(1, s->score + LEVEL_DEVIATIONS * deviation);
    return best;
}

bool vibration_mixture_jumped(mixture *m, uint32_t state, const float *levels, observation recent) {
    clear_spread(m);
    add_spread(m, state, 0, 0, 1 + 1 / recent.windows);
    return score_between(m, levels, recent.levels) > JUMP;
}

/* ---- Learning ---- */

/* Pools the moments, where `share` of the result comes from the other side. */
static void combine_moments(mixture *m, uint32_t at, float share, float mean, float variance,
                            float flicker) {
    float apart = mean - m->mean[at];
    m->mean[at] += share * apart;
    m->variance[at] += share * (variance + (1 - share) * apart * apart - m->variance[at]);
    m->flicker[at] += share * (flicker - m->flicker[at]);
}

/* Returns the other side's share. */
static float combine_summaries(state_summary *s, state_summary other) {
    float share = other.windows / (s->windows + other.windows);
    s->windows = smaller(s->windows + other.windows, MAX_WINDOWS);
    s->score += share * (other.score - s->score);
    s->score_square += share * (other.score_square - s->score_square);
    return share;
}

/* Merges two states. The larger keeps its number, which is returned. */
static uint32_t merge(mixture *m, uint32_t a, uint32_t b) {
    if (m->states[b].windows > m->states[a].windows) return merge(m, b, a);
    float share = combine_summaries(&m->states[a], m->states[b]);
    for (uint32_t i = 0, from = b * features(m); i < features(m); i++, from++)
        combine_moments(m, a * features(m) + i, share, m->mean[from], m->variance[from],
                        m->flicker[from]);
    m->states[b] = (state_summary){0};
    return a;
}

/* Merges the pair whose union loses least, by Ward's criterion. */
static void merge_nearest_pair(mixture *m, pool p) {
    uint32_t first = NO_STATE, second = NO_STATE;
    float least_loss = 0;
    for (uint32_t a = 0; a < SLOTS; a++)
        for (uint32_t b = a + 1; b < SLOTS; b++) {
            if (!is_in(m, a, p) || !is_in(m, b, p)) continue;
            float apart = between_states(m, a, b);
            float loss = apart * apart / (1 / m->states[a].windows + 1 / m->states[b].windows);
            if (first != NO_STATE && loss >= least_loss) continue;
            first = a;
            second = b;
            least_loss = loss;
        }
    merge(m, first, second);
}

/* Returns a state that may be forgotten, or NO_STATE. Brief transients would blur a real state if
 * they were merged into it. But if they are common, they are how this machine runs. */
static uint32_t forgettable(const mixture *m, pool p) {
    uint32_t rarest = NO_STATE;
    for (uint32_t s = 0; s < SLOTS; s++)
        if (is_in(m, s, p) &&
            (rarest == NO_STATE || m->states[s].windows < m->states[rarest].windows))
            rarest = s;
    const pool_tally *tally = &m->tallies[p];
    float windows = m->states[rarest].windows;
    bool rare = (float)window_count_value(tally->forgotten) + windows <=
                FORGETTABLE_SHARE * (float)window_count_value(tally->seen);
    return rare && windows < 2 * m->settled_windows ? rarest : NO_STATE;
}

static void make_room(mixture *m, pool p) {
    uint32_t s = forgettable(m, p);
    if (s == NO_STATE) {
        merge_nearest_pair(m, p);
        return;
    }
    window_count_add(&m->tallies[p].forgotten, (uint32_t)m->states[s].windows);
    m->states[s] = (state_summary){0};
}

static bool is_full(const mixture *m, pool p) {
    return count_of(m, p, 0) >= (p == NORMAL ? MAX_NORMAL : SLOTS - count_of(m, NORMAL, 0));
}

static bool belongs(mixture *m, pool p, uint32_t s, const float *levels) {
    bool crowded = is_full(m, p) && forgettable(m, p) == NO_STATE;
    spread_about(m, s, 1, crowded ? ANY_DB2 : SHARP_DB2);
    return score_between(m, levels, mean_of(m, s)) <= JOIN;
}

static uint32_t start_state(mixture *m, pool p, const float *levels) {
    uint32_t s = 0;
    if (is_full(m, p)) make_room(m, p);
    while (m->states[s].windows > 0) s++;
    m->states[s] = (state_summary){1, (float)p, FIRST_SCORE, FIRST_SCORE * FIRST_SCORE, 0};
    for (uint32_t i = 0, at = s * features(m); i < features(m); i++, at++) {
        m->mean[at] = levels[i];
        m->variance[at] = m->flicker[at] = 0;
    }
    return s;
}

uint32_t vibration_mixture_learn(mixture *m, pool into, const float *levels, observation recent,
                                 const float *before, uint32_t last) {
    window_count_add(&m->tallies[into].seen, 1);
    uint32_t s = likeliest(m, into, (observation){levels, 1}).state;
    if (s == NO_STATE || !belongs(m, into, s, levels)) return start_state(m, into, levels);

    float score = smaller(from_state(m, s, recent).score, OUTLIER);
    float share = combine_summaries(&m->states[s], (state_summary){1, 0, score, score * score, 0});
    for (uint32_t i = 0, at = s * features(m); i < features(m); i++, at++) {
        float step = levels[i] - (s == last ? before[i] : m->mean[at]);
        combine_moments(m, at, share, levels[i], 0, 0.5f * step * step);
    }
    for (uint32_t other = 0; other < SLOTS; other++)
        if (other != s && is_in(m, other, into) && between_states(m, s, other) < SAME)
            return merge(m, s, other);
    return s;
}

uint32_t vibration_mixture_settled_states(const mixture *m) {
    return count_of(m, NORMAL, m->settled_windows);
}

void vibration_mixture_drop_suspects(mixture *m) {
    for (uint32_t s = 0; s < SLOTS; s++)
        if (is_in(m, s, SUSPECT)) m->states[s] = (state_summary){0};
    m->tallies[SUSPECT] = (pool_tally){0};
}

void vibration_mixture_adopt_suspects(mixture *m) {
    for (uint32_t s = 0; s < SLOTS; s++) m->states[s].pool = NORMAL;
    pool_tally *normal = &m->tallies[NORMAL], suspect = m->tallies[SUSPECT];
    window_count_add(&normal->seen, window_count_value(suspect.seen));
    window_count_add(&normal->forgotten, window_count_value(suspect.forgotten));
    m->tallies[SUSPECT] = (pool_tally){0};
    while (count_of(m, NORMAL, 0) > MAX_NORMAL) make_room(m, NORMAL);
}
