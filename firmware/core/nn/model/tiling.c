#include "tiling.h"

#define ROUND_CYCLES 1300u             /* to hand over a round, and to prepare it */
#define USABLE_CACHE_BYTES (26u << 10) /* of 32 KB, whose sets fill unevenly */
#define DENSITY_SAMPLES 32u
#define NEVER 1e30f

enum { ROWS = NN_AXIS_ROWS, COLUMNS = NN_AXIS_COLUMNS, DEPTH = NN_AXIS_DEPTH };
enum { OUT = NN_OPERAND_OUT, A = NN_OPERAND_A, B = NN_OPERAND_B };

static bool is_usable_in_place(const nn_pass *pass, const nn_operand *o, uint32_t columns) {
    return !o->patches && !o->transposed && !nn_in_psram(&pass->pool, o->at) &&
           (uintptr_t)o->at % 16 == 0 && (o->stride | columns) % NN_LANES == 0;
}

/* The samples come in a few runs, since each run may cost a line of PSRAM. */
static uint32_t sample_density(const nn_tiled_matmul *m) {
    const nn_patches *p = m->a.patches;
    uint32_t rows = m->a.transposed ? m->depth : m->rows;
    uint32_t columns = m->a.transposed ? m->rows : m->depth;
    if (p) rows = p->images * p->height.in * p->width.in, columns = p->channels;
    if (rows * columns < DENSITY_SAMPLES || m->a.stride == 0) return DENSITY_SAMPLES;
    uint32_t nonzero = 0, run = nn_min(columns, 8), runs = DENSITY_SAMPLES / run;
    for (uint32_t i = 0; i < runs; i++) {
        const float *at = m->a.at + (2 * i + 1) * rows / (2 * runs) * m->a.stride;
        at += i * (columns - run + 1) / runs;
        for (uint32_t j = 0; j < run; j++) nonzero += nn_bits_of(at[j]) != 0;
    }
    return nonzero * DENSITY_SAMPLES / (runs * run);
}

static void add_result(nn_matmul_survey *s, nn_operand operand, bool loaded, bool stored) {
    bool staged = !is_usable_in_place(s->pass, &operand, s->matmul->columns);
    s->results[s->result_count++] =
        (nn_result){operand, staged, staged && loaded, staged && stored};
    s->staged_results += staged;
    s->loaded_from_psram += loaded && nn_in_psram(&s->pass->pool, operand.at);
}

void nn_matmul_survey_fill(nn_matmul_survey *s, nn_pass *pass, const nn_tiled_matmul *m) {
    const nn_parameter *p = m->updated;
    s->pass = pass;
    s->matmul = m;
    s->density = sample_density(m);
    s->result_count = s->staged_results = s->loaded_from_psram = 0;
    add_result(s, m->out, m->mode == NN_ADD, !p || pass->keeps_gradients);
    for (uint32_t i = 0; p && i <= nn_moment_count(&pass->update->optimizer); i++)
        add_result(s, (nn_operand){.at = i ? p->moments[i - 1] : p->values, .stride = m->columns},
                   true, true);
    s->staged[OUT] = s->staged_results > 0;
    s->staged[A] = m->a.patches || nn_in_psram(&pass->pool, m->a.at);
    s->staged[B] = !is_usable_in_place(pass, &m->b, m->columns);
}

/* Sets the size along one axis that gives about `count` equal tiles. */
static void cut(nn_tiling *t, unsigned axis, uint32_t length, uint32_t count, uint32_t multiple) {
    t->sizes[axis] = nn_round_up(nn_divide_up(length, count), multiple);
    t->counts[axis] = nn_divide_up(length, t->sizes[axis]);
}

/* A result's tile is stored after the next one's load. With at most this many rows, the cache then
 * still holds it, which saves reading it from PSRAM again. */
static uint32_t cached_rows(const nn_matmul_survey *s, uint32_t columns) {
    return USABLE_CACHE_BYTES / (uint32_t)sizeof(float) /
           (2 * nn_max(s->loaded_from_psram, 1) * columns);
}

/* Gives the tiles as many rows as there is room for. Returns false if that is none. */
static bool fit_rows(const nn_matmul_survey *s, nn_tiling *t) {
    uint32_t n = t->sizes[COLUMNS], k = t->sizes[DEPTH], rows = s->matmul->rows;
    uint32_t room = s->pass->scratch.bytes / sizeof(float);
    uint32_t a_row = s->staged[A] ? k : 0, out_row = s->staged_results * n;
    t->single[B] = t->counts[COLUMNS] * t->counts[DEPTH] == 1;
    t->floats[B] = (s->staged[B] ? k * n : 0) + (s->matmul->bias ? n : 0);
    uint32_t fixed = NN_WORKERS * nn_list_floats(t) + (t->single[B] ? 1 : 2) * t->floats[B];
    if (fixed > room) return false;

    uint32_t multiple = s->matmul->a.transposed && s->staged[A] ? NN_LANES : 2;
    uint32_t whole_row =
        a_row * nn_min(t->counts[DEPTH], 2) + out_row * nn_min(t->counts[COLUMNS], 2);
    uint32_t most = nn_round_up(rows, multiple);
    if (whole_row > 0 && (room - fixed) / whole_row < most)
        most = (room - fixed) / (2 * (a_row + out_row)) / multiple * multiple;
    if (most == 0) return false;
    if (s->loaded_from_psram > 0)
        most = nn_min(most, nn_max(cached_rows(s, n) / multiple, 1) * multiple);
    cut(t, ROWS, rows, nn_divide_up(rows, most), multiple);
    t->single[A] = t->counts[ROWS] * t->counts[DEPTH] == 1;
    t->single[OUT] = t->counts[ROWS] * t->counts[COLUMNS] == 1;
    t->floats[A] = t->sizes[ROWS] * a_row;
    t->floats[OUT] = t->sizes[ROWS] * out_row;
    return true;
}

static void estimate_tile(const nn_matmul_survey *s, nn_tiling *t, uint32_t m) {
    const nn_tiled_matmul *matmul = s->matmul;
    uint32_t width = t->sizes[COLUMNS], n = nn_min(width, matmul->columns);
    uint32_t k = nn_min(t->sizes[DEPTH], matmul->depth);
    uint32_t sparse = 100 + 7 * k + k * s->density / 8 * (4 + width + width / 2) / 4;
    uint32_t dense = 60 + 3 * width + k * (4 + 19 * width / 4) / 4;
    t->sparse = sparse < dense;
    t->row_cycles = nn_min(sparse, dense);
    t->update_cycles = matmul->updated ? width * s->pass->update->weight_cycles : 0;
    t->a_cycles = s->staged[A] ? nn_operand_cycles(s->pass, &matmul->a, m, k, NN_READ) : 0;
    t->b_cycles = s->staged[B] ? nn_operand_cycles(s->pass, &matmul->b, k, n, NN_READ) : 0;
    t->load_cycles = t->store_cycles = 0;
    bool stays_cached = m <= cached_rows(s, width);
    for (const nn_result *r = s->results; r < s->results + s->result_count; r++) {
        uint32_t load = r->loaded ? nn_operand_cycles(s->pass, &r->operand, m, n, NN_READ) : 0;
        t->load_cycles += load;
        if (r->stored)
            t->store_cycles += r->loaded && stays_cached
                                   ? load
                                   : nn_operand_cycles(s->pass, &r->operand, m, n, NN_WRITE);
    }
}

/* Returns the cycles of the whole matmul. */
static float estimate(const nn_matmul_survey *s, nn_tiling *t) {
    uint32_t m = nn_min(t->sizes[ROWS], s->matmul->rows), deep = t->counts[DEPTH];
    uint32_t rounds = t->counts[ROWS] * t->counts[COLUMNS] * deep;
    estimate_tile(s, t, m);
    uint32_t out = t->load_cycles + t->store_cycles, row = t->row_cycles + t->update_cycles / deep;
    /* Worker 1 waits while the first tiles are loaded, and while the last is stored. */
    uint32_t alone = t->a_cycles + t->b_cycles + out;
    uint32_t moves =
        t->a_cycles + out / deep + t->b_cycles / (nn_b_serves_all_rows(s, t) ? t->counts[ROWS] : 1);
    moves -= nn_min(moves, alone / rounds);
    uint32_t own = nn_items_beside_moves(m, row, moves);
    uint32_t round = ROUND_CYCLES + nn_max(moves + own * row, (m - own) * row);
    return (float)alone + (float)rounds * (float)round;
}

static uint32_t next_count(uint32_t count) { return count + (count + 1) / 2; }

/* Tries ever smaller tiles along each axis, until that stops helping. */
nn_tiling nn_tiling_choose(const nn_matmul_survey *s) {
    nn_tiling best, t;
    float best_cycles = NEVER;
    for (uint32_t across = 1;; across = next_count(across)) {
        float before = best_cycles, least = NEVER;
        cut(&t, COLUMNS, s->matmul->columns, across, NN_LANES);
        for (uint32_t deep = 1;; deep = next_count(deep)) {
            cut(&t, DEPTH, s->matmul->depth, deep, NN_LANES);
            if (fit_rows(s, &t)) {
                float cycles = estimate(s, &t);
                if (cycles < 32 * ROUND_CYCLES) return t;
                if (cycles < best_cycles) best = t, best_cycles = cycles;
                if (cycles > least) break;
                least = cycles;
            }
            if (t.sizes[DEPTH] == NN_LANES) break;
        }
        if (t.sizes[COLUMNS] == NN_LANES || least > 1.1f * before) break;
    }
    if (best_cycles == NEVER) __builtin_trap(); /* The scratch space is under 1 KB. */
    return best;
}
