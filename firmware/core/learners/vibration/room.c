#include "room.h"

#include "decibels.h"

/* States that lasted for less of the learning time say nothing about the machine's levels. They may
 * have been a hammer, or a start. */
#define LEAST_SHARE 0.05f
/* The states at rest lie within this of the quietest, and below an empty range that is as wide. A
 * machine's slow speeds are quiet too, but they lead up to the others in smaller steps. */
#define GAP_DB 15.0f
/* Those states, and a change that does not count, are this far below the running level. */
#define FAINT_DB 20.0f
/* One band may rise by this much, or up to this much below that band of the running machine. */
#define BAND_DB 10.0f
#define BOUNDLESS 1e30f

/* The normal states' total levels. Any other slot has no windows. */
typedef struct {
    float windows[SLOTS], db[SLOTS];
} loudness;

static float total_db(const float *levels, uint32_t features) {
    float top_db = levels[0], sum = 0;
    for (uint32_t i = 1; i < features; i++) top_db = larger(top_db, levels[i]);
    for (uint32_t i = 0; i < features; i++) sum += power_of(levels[i] - top_db);
    return top_db + decibels(sum, 0);
}

/* Returns the share of the learning time that was louder than `over_db`, up to `to_db`. */
static float share_between(const loudness *l, float over_db, float to_db) {
    float all = 0, between = 0;
    for (uint32_t s = 0; s < SLOTS; s++) {
        all += l->windows[s];
        if (l->db[s] > over_db && l->db[s] <= to_db) between += l->windows[s];
    }
    return between / all;
}

/* Returns the quietest state that the machine was hardly ever louder than. */
static uint32_t running_state(const loudness *l) {
    uint32_t running = NO_STATE;
    for (uint32_t s = 0; s < SLOTS; s++)
        if (l->windows[s] && share_between(l, l->db[s], BOUNDLESS) < LEAST_SHARE &&
            (running == NO_STATE || l->db[s] < l->db[running]))
            running = s;
    return running;
}

/* Returns the level of the loudest state at rest, or a boundless one if there is no gap above. */
static float rest_level_db(const loudness *l, float settled_windows) {
    float quietest_db = BOUNDLESS;
    for (uint32_t s = 0; s < SLOTS; s++)
        if (l->windows[s] >= settled_windows) quietest_db = smaller(quietest_db, l->db[s]);
    float top_db = quietest_db;
    for (uint32_t s = 0; s < SLOTS; s++)
        if (l->windows[s] >= settled_windows && l->db[s] <= quietest_db + GAP_DB)
            top_db = larger(top_db, l->db[s]);
    return share_between(l, top_db, top_db + GAP_DB) < LEAST_SHARE ? top_db : BOUNDLESS;
}

/* The change must be faint as a whole, and no one band may stand out, as a rattle's would. */
static float score_from(mixture *m, uint32_t rest, uint32_t running, float faint_db,
                        observation seen) {
    const float *rest_db = mean_of(m, rest), *running_db = mean_of(m, running);
    const float *variance = vibration_mixture_variance(m, rest, seen.windows);
    float change = 0, peak = 0;
    for (uint32_t i = 0; i < m->tolerance.bands->features; i++) {
        change +=
            nn_magnitude(power_of(seen.levels[i] - faint_db) - power_of(rest_db[i] - faint_db));
        float over = seen.levels[i] - larger(rest_db[i] + BAND_DB, running_db[i] - BAND_DB);
        if (over > 0) peak = larger(peak, over * over / variance[i]);
    }
    return larger(root(change), root(peak) / NARROW_LIMIT);
}

match vibration_room_excuse(mixture *m, observation seen, match found) {
    loudness l = {{0}, {0}};
    for (uint32_t s = 0; s < SLOTS; s++) {
        if (!is_in(m, s, NORMAL)) continue;
        l.windows[s] = m->states[s].windows;
        l.db[s] = total_db(mean_of(m, s), m->tolerance.bands->features);
    }
    uint32_t running = running_state(&l);
    if (running == NO_STATE) return found;
    float faint_db = l.db[running] - FAINT_DB, rest_db = rest_level_db(&l, m->settled_windows);
    for (uint32_t s = 0; s < SLOTS && rest_db <= faint_db; s++) {
        if (l.windows[s] < m->settled_windows || l.db[s] > rest_db) continue;
        float score = score_from(m, s, running, faint_db, seen);
        if (score > smaller(1, found.distance.score)) continue;
        found.state = found.settled = s;
        found.distance.score = score;
    }
    return found;
}
