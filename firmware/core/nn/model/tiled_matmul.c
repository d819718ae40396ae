#include "tiled_matmul.h"

#define ROUND_CYCLES 1200.0f /* to hand over a round, and to prepare it */
#define DENSITY_SAMPLES 32u

enum { ROWS, COLUMNS, DEPTH, AXES };
enum { OUT, A, B, OPERANDS };

typedef struct {
    uint32_t sizes[AXES], counts[AXES]; /* of the tiles along each axis */
    uint32_t floats[OPERANDS]; /* the scratch space for one tile, or 0 if it stays in place */
    bool single[OPERANDS];     /* whether an operand is one tile, and needs no second */
    bool sparse;               /* whether the kernels skip the zeros of `a` */
    float cycles;
} tiling;

/* A round computes on these spans. It finds each operand's tile in one of two buffers. */
typedef struct {
    nn_span spans[AXES];
    uint8_t buffers[OPERANDS];
    bool exists;
} round;

typedef struct {
    nn_pass *pass;
    const nn_tiled_matmul *m;
    bool staged[OPERANDS];
    float density; /* the share of `a` that is not zero */
    tiling tiles;
    nn_real *buffers[OPERANDS][2];
    void *lists[NN_WORKERS]; /* room for a row's terms, or for a pair of rows */
    round last, now, next;
    /* While one tile of `b` serves several rounds, each of them loads a part of the next. */
    round next_b;
    nn_span b_part;
    float move_cycles;
} schedule;

/* ---- Choosing the tiles ---- */

static uint32_t divide_up(uint32_t n, uint32_t by) { return (n + by - 1) / by; }

static bool is_usable_in_place(const nn_pass *pass, const nn_operand *o, uint32_t columns) {
    return !o->patches && !o->transposed && !nn_in_psram(&pass->pool, o->at) &&
           (uintptr_t)o->at % 16 == 0 && (o->stride | columns) % NN_LANES == 0;
}

/* The samples come in a few runs, since each run may cost a line of PSRAM. */
static float sample_density(const nn_pass *pass, const nn_tiled_matmul *m) {
    const nn_patches *p = m->a.patches;
    uint32_t rows = m->a.transposed ? m->depth : m->rows;
    uint32_t columns = m->a.transposed ? m->rows : m->depth;
    if (p) rows = pass->examples * p->height.in * p->width.in, columns = p->channels;
    uint32_t nonzero = 0, run = nn_min(columns, 8), runs = DENSITY_SAMPLES / run;
    for (uint32_t i = 0; i < runs; i++) {
        const float *at = m->a.at + (2 * i + 1) * rows / (2 * runs) * m->a.stride;
        at += i * (columns - run + 1) / runs;
        for (uint32_t j = 0; j < run; j++) nonzero += nn_bits_of(at[j]) != 0;
    }
    return (float)nonzero * (1.0f / DENSITY_SAMPLES);
}

/* Returns the cycles for one row of a tile. */
static float row_cycles(const schedule *s, bool sparse, uint32_t columns, uint32_t depth) {
    float n = (float)nn_padded(columns), k = (float)depth;
    if (sparse) return k * (7 + s->density * (5 + 1.6f * n)) + 90;
    return k * (1 + 1.32f * n) + 3 * n + 60;
}

/* The tiles of `a` keep its stored orientation, since the kernels read it a number at a time. */
static float a_cycles(const schedule *s, uint32_t rows, uint32_t depth) {
    return nn_operand_cycles(s->pass, &s->m->a, rows, depth, NN_READ);
}

static float b_cycles(const schedule *s, uint32_t depth, uint32_t columns) {
    return nn_operand_cycles(s->pass, &s->m->b, depth, columns, NN_READ);
}

static float out_cycles(const schedule *s, uint32_t rows, uint32_t columns) {
    return nn_operand_cycles(s->pass, &s->m->out, rows, columns, NN_WRITE);
}

static uint32_t list_floats(uint32_t depth) {
    return nn_padded(depth * (uint32_t)(sizeof(nn_term) / sizeof(float)));
}

/* Sets the size along one axis that gives about `count` equal tiles. */
static void cut(tiling *t, unsigned axis, uint32_t length, uint32_t count, uint32_t multiple) {
    t->sizes[axis] = nn_round_up(divide_up(length, count), multiple);
    t->counts[axis] = divide_up(length, t->sizes[axis]);
}

/* Gives the tiles as many rows as there is room for. Returns false if that is none. */
static bool fit_rows(const schedule *s, tiling *t) {
    uint32_t n = t->sizes[COLUMNS], k = t->sizes[DEPTH], rows = s->m->rows;
    uint32_t room = s->pass->scratch.bytes / sizeof(float);
    uint32_t a_row = s->staged[A] ? k : 0, out_row = s->staged[OUT] ? n : 0;
    t->single[B] = t->counts[COLUMNS] * t->counts[DEPTH] == 1;
    if ((uint64_t)k * n > room && s->staged[B]) return false;
    t->floats[B] = (s->staged[B] ? k * n : 0) + (s->m->bias ? n : 0);
    uint32_t fixed = NN_WORKERS * list_floats(k) + (2 - t->single[B]) * t->floats[B];
    if (fixed > room) return false;

    /* An operand that is one tile needs only one buffer. */
    uint32_t multiple = s->m->a.transposed && s->staged[A] ? NN_LANES : 2;
    uint32_t whole_row =
        a_row * nn_min(t->counts[DEPTH], 2) + out_row * nn_min(t->counts[COLUMNS], 2);
    uint32_t most = nn_round_up(rows, multiple);
    if (whole_row > 0 && (room - fixed) / whole_row < most)
        most = (room - fixed) / (2 * (a_row + out_row)) / multiple * multiple;
    if (most == 0) return false;
    cut(t, ROWS, rows, divide_up(rows, most), multiple);
    t->single[A] = t->counts[ROWS] * t->counts[DEPTH] == 1;
    t->single[OUT] = t->counts[ROWS] * t->counts[COLUMNS] == 1;
    t->floats[A] = t->sizes[ROWS] * a_row;
    t->floats[OUT] = t->sizes[ROWS] * out_row;
    return true;
}

/* The result's tile stays in its buffer until its sums are complete. If it needs no buffer, the
 * tile of `b` stays instead, and serves all the rows. */
static bool b_serves_all_rows(const schedule *s, const tiling *t) {
    return !s->staged[OUT] || t->counts[DEPTH] == 1;
}

static void estimate(const schedule *s, tiling *t) {
    uint32_t m = nn_min(t->sizes[ROWS], s->m->rows), n = nn_min(t->sizes[COLUMNS], s->m->columns);
    uint32_t k = nn_min(t->sizes[DEPTH], s->m->depth);
    float across = (float)t->counts[COLUMNS], down = (float)t->counts[ROWS];
    float deep = (float)t->counts[DEPTH], rounds = across * down * deep;
    float sparse = row_cycles(s, true, n, k), dense = row_cycles(s, false, n, k);
    t->sparse = sparse < dense;
    float work = rounds * (float)m * (t->sparse ? sparse : dense);

    float a = s->staged[A] ? a_cycles(s, m, k) : 0, b = s->staged[B] ? b_cycles(s, k, n) : 0;
    float out = s->staged[OUT] ? out_cycles(s, m, n) : 0;
    /* Worker 1 waits while the first tiles are loaded, and while the last is stored. */
    float alone = a + b + out;
    float moves = (t->single[A] ? a : rounds * a) + across * down * out - alone +
                  (b_serves_all_rows(s, t) ? across * deep : rounds) * b;
    t->cycles = alone + rounds * ROUND_CYCLES + (moves > work ? moves : (moves + work) * 0.5f);
}

static uint32_t next_count(uint32_t count) { return count + (count + 1) / 2; }

/* Tries ever smaller tiles along each axis, until that stops helping. */
static tiling choose_tiles(const schedule *s) {
    tiling best = {.cycles = 1e30f}, t;
    for (uint32_t across = 1;; across = next_count(across)) {
        float before = best.cycles, least = 1e30f;
        cut(&t, COLUMNS, s->m->columns, across, NN_LANES);
        for (uint32_t deep = 1;; deep = next_count(deep)) {
            cut(&t, DEPTH, s->m->depth, deep, NN_LANES);
            if (fit_rows(s, &t)) {
                estimate(s, &t);
                if (t.cycles < best.cycles) best = t;
                if (t.cycles < 32 * ROUND_CYCLES) return best;
                if (t.cycles > least) break;
                least = t.cycles;
            }
            if (t.sizes[DEPTH] == NN_LANES) break;
        }
        if (t.sizes[COLUMNS] == NN_LANES || least > 1.1f * before) return best;
    }
}

static void place_buffers(schedule *s) {
    nn_real *at = s->pass->scratch.at;
    for (unsigned id = 0; id < NN_WORKERS; id++, at += list_floats(s->tiles.sizes[DEPTH]))
        s->lists[id] = at;
    for (unsigned o = 0; o < OPERANDS; o++) {
        s->buffers[o][0] = at;
        if (!s->tiles.single[o]) at += s->tiles.floats[o];
        s->buffers[o][1] = at;
        at += s->tiles.floats[o];
    }
}

/* ---- The order of the rounds ---- */

static uint32_t length_of(const schedule *s, unsigned axis) {
    return axis == ROWS ? s->m->rows : axis == COLUMNS ? s->m->columns : s->m->depth;
}

static nn_span span_at(const schedule *s, unsigned axis, uint32_t first) {
    return (nn_span){first, nn_min(s->tiles.sizes[axis], length_of(s, axis) - first)};
}

/* Moves on along an axis. Returns false if that started the axis again. */
static bool advance(const schedule *s, round *r, unsigned axis) {
    uint32_t end = nn_end_of(r->spans[axis]);
    r->spans[axis] = span_at(s, axis, end < length_of(s, axis) ? end : 0);
    return r->spans[axis].first > 0;
}

static bool differ(const round *r, const round *other, unsigned axis, unsigned second_axis) {
    return r->spans[axis].first != other->spans[axis].first ||
           r->spans[second_axis].first != other->spans[second_axis].first;
}

/* The columns go backwards, so that patches are added in one order whatever the tiles are. */
static round round_after(const schedule *s, const round *r) {
    round next = *r;
    unsigned inner = s->staged[OUT] ? DEPTH : ROWS, outer = s->staged[OUT] ? ROWS : DEPTH;
    if (!advance(s, &next, inner) && !advance(s, &next, outer)) {
        uint32_t first = r->spans[COLUMNS].first;
        next.exists = first > 0;
        if (next.exists) next.spans[COLUMNS] = span_at(s, COLUMNS, first - s->tiles.sizes[COLUMNS]);
    }
    next.buffers[OUT] ^= differ(r, &next, ROWS, COLUMNS);
    next.buffers[A] ^= differ(r, &next, ROWS, DEPTH);
    next.buffers[B] ^= differ(r, &next, DEPTH, COLUMNS);
    return next;
}

static nn_real *tile_of(const schedule *s, const round *r, unsigned operand) {
    return s->buffers[operand][r->buffers[operand]];
}

static bool changes(const round *r, const round *other, unsigned operand) {
    return r->exists && (!other->exists || r->buffers[operand] != other->buffers[operand]);
}

/* The parts follow the rows of `b` as it is stored, so that each is read in long runs. */
static unsigned b_axis(const schedule *s) { return s->m->b.transposed ? COLUMNS : DEPTH; }

static void choose_b_part(schedule *s) {
    uint32_t part = 0, parts = 1;
    s->next_b = s->next;
    if (s->now.exists && b_serves_all_rows(s, &s->tiles) && s->tiles.counts[ROWS] > 1) {
        round last_rows = s->now;
        parts = s->tiles.counts[ROWS];
        part = s->now.spans[ROWS].first / s->tiles.sizes[ROWS];
        last_rows.spans[ROWS] = span_at(s, ROWS, (parts - 1) * s->tiles.sizes[ROWS]);
        s->next_b = round_after(s, &last_rows);
    }
    uint32_t length = changes(&s->next_b, &s->now, B) ? s->next_b.spans[b_axis(s)].count : 0;
    uint32_t size = nn_padded(divide_up(length, parts)), first = nn_min(part * size, length);
    s->b_part = (nn_span){first, nn_min(size, length - first)};
}

/* ---- Moving the tiles ---- */

static nn_real *bias_of(const schedule *s, const round *r) {
    return tile_of(s, r, B) + s->tiles.floats[B] - s->tiles.sizes[COLUMNS];
}

static void load_b_part(const schedule *s, const nn_kernel_set *kernels) {
    const round *r = &s->next_b;
    nn_span depth = r->spans[DEPTH], columns = r->spans[COLUMNS], part = s->b_part;
    nn_matrix tile = nn_matrix_at(tile_of(s, r, B), depth.count, columns.count);
    if (s->m->bias && part.first == 0 && depth.first == 0)
        nn_operand_load(kernels, nn_matrix_at(bias_of(s, r), 1, columns.count),
                        &(nn_operand){.at = s->m->bias}, 0, columns.first);
    if (!s->staged[B]) return;
    if (b_axis(s) == DEPTH) {
        tile.at = nn_row_of(tile, part.first), tile.rows = part.count;
        nn_operand_load(kernels, tile, &s->m->b, depth.first + part.first, columns.first);
    } else {
        tile.at += part.first, tile.columns = part.count;
        nn_operand_load(kernels, tile, &s->m->b, depth.first, columns.first + part.first);
    }
}

static nn_matrix out_tile(const schedule *s, const round *r) {
    return nn_matrix_at(tile_of(s, r, OUT), r->spans[ROWS].count, r->spans[COLUMNS].count);
}

static nn_matrix a_tile(const schedule *s, const round *r) {
    uint32_t rows = r->spans[ROWS].count, depth = r->spans[DEPTH].count;
    nn_real *at = tile_of(s, r, A);
    return s->m->a.transposed ? nn_matrix_at(at, depth, rows) : nn_matrix_at(at, rows, depth);
}

static void move_tiles(nn_worker *w, const void *given) {
    const schedule *s = given;
    const nn_tiled_matmul *m = s->m;
    const round *last = &s->last, *next = &s->next;
    uint32_t row = next->spans[ROWS].first, depth = next->spans[DEPTH].first;
    if (s->staged[OUT] && changes(last, &s->now, OUT))
        nn_operand_store(w->kernels, &m->out, out_tile(s, last), last->spans[ROWS].first,
                         last->spans[COLUMNS].first);
    if (s->staged[OUT] && changes(next, &s->now, OUT) && m->mode == NN_ADD)
        nn_operand_load(w->kernels, out_tile(s, next), &m->out, row, next->spans[COLUMNS].first);
    if (s->staged[A] && changes(next, &s->now, A)) {
        nn_operand stored = {m->a.at, m->a.stride, false, m->a.patches};
        nn_operand_load(w->kernels, a_tile(s, next), &stored, m->a.transposed ? depth : row,
                        m->a.transposed ? row : depth);
    }
    if (s->b_part.count > 0) load_b_part(s, w->kernels);
}

static float move_cycles(const schedule *s) {
    const nn_span *last = s->last.spans, *next = s->next.spans, *b = s->next_b.spans;
    float cycles = 0;
    if (s->staged[OUT] && changes(&s->last, &s->now, OUT))
        cycles += out_cycles(s, last[ROWS].count, last[COLUMNS].count) *
                  (s->m->mode == NN_ADD ? 0.55f : 1);
    if (s->staged[OUT] && changes(&s->next, &s->now, OUT) && s->m->mode == NN_ADD)
        cycles += out_cycles(s, next[ROWS].count, next[COLUMNS].count) * 0.55f;
    if (s->staged[A] && changes(&s->next, &s->now, A))
        cycles += a_cycles(s, next[ROWS].count, next[DEPTH].count);
    if (s->staged[B] && s->b_part.count > 0)
        cycles += b_axis(s) == DEPTH ? b_cycles(s, s->b_part.count, b[COLUMNS].count)
                                     : b_cycles(s, b[DEPTH].count, s->b_part.count);
    return cycles;
}

/* ---- The arithmetic ---- */

/* Returns an operand's tile, whether that is in a buffer or in place. */
static nn_matrix find_tile(const schedule *s, unsigned operand, const nn_operand *o, nn_span rows,
                           nn_span columns) {
    if (s->staged[operand])
        return nn_matrix_at(tile_of(s, &s->now, operand), rows.count, columns.count);
    nn_real *at = (nn_real *)o->at + rows.first * o->stride + columns.first;
    return (nn_matrix){at, rows.count, columns.count, o->stride};
}

static void compute_rows(nn_worker *w, const schedule *s, nn_span mine) {
    const nn_tiled_matmul *m = s->m;
    const nn_kernel_set *kernels = w->kernels;
    nn_span rows = s->now.spans[ROWS], columns = s->now.spans[COLUMNS], depth = s->now.spans[DEPTH];
    nn_matrix out = find_tile(s, OUT, &m->out, rows, columns);
    nn_matrix b = find_tile(s, B, &m->b, depth, columns);
    nn_matrix a =
        m->a.transposed ? find_tile(s, A, &m->a, depth, rows) : find_tile(s, A, &m->a, rows, depth);
    uint32_t a_row = m->a.transposed ? 1 : a.stride, a_step = m->a.transposed ? a.stride : 1;
    uint32_t n = nn_padded(columns.count), k = depth.count, row = mine.first;
    bool add = m->mode == NN_ADD || depth.first > 0 || m->bias;
    if (m->bias && depth.first == 0)
        kernels->copy_block(
            &(nn_block){nn_row_of(out, row), bias_of(s, &s->now), out.stride, 0, mine.count, n});

    nn_pair_matmul pair = {NULL, s->lists[w->id], b.at, out.stride, b.stride, k, n, add};
    for (; !s->tiles.sparse && row + 1 < nn_end_of(mine); row += 2) {
        const nn_real *factors = a.at + row * a_row;
        kernels->interleave(s->lists[w->id], factors, factors + a_row, a_step, k);
        pair.out = nn_row_of(out, row);
        kernels->multiply(&pair);
    }
    for (nn_term *terms = s->lists[w->id]; row < nn_end_of(mine); row++) {
        uint32_t count = kernels->nonzero(terms, a.at + row * a_row, a_step, b.at, b.stride, k);
        kernels->combine(nn_row_of(out, row), terms, count, n, add);
    }
    if (!m->relu || nn_end_of(depth) < m->depth) return;
    for (row = mine.first; row < nn_end_of(mine); row++) nn_rectify(nn_row_of(out, row), n);
}

static void run_round(nn_worker *w, const void *given) {
    const schedule *s = given;
    const nn_span *spans = s->now.spans;
    float cycles = row_cycles(s, s->tiles.sparse, spans[COLUMNS].count, spans[DEPTH].count);
    nn_span mine = nn_partition_around_moves(w, spans[ROWS].count, cycles, s->move_cycles);
    if (w->id == 0) move_tiles(w, s);
    if (mine.count > 0) compute_rows(w, s, mine);
}

void nn_tiled_matmul_run(nn_pass *pass, const nn_tiled_matmul *m) {
    schedule s = {.pass = pass, .m = m, .density = sample_density(pass, m)};
    s.staged[OUT] = !is_usable_in_place(pass, &m->out, m->columns);
    s.staged[A] = m->a.patches || nn_in_psram(&pass->pool, m->a.at);
    s.staged[B] = !is_usable_in_place(pass, &m->b, m->columns);
    s.tiles = choose_tiles(&s);
    place_buffers(&s);

    uint32_t last_columns = (s.tiles.counts[COLUMNS] - 1) * s.tiles.sizes[COLUMNS];
    s.next =
        (round){{span_at(&s, ROWS, 0), span_at(&s, COLUMNS, last_columns), span_at(&s, DEPTH, 0)},
                .exists = true};
    choose_b_part(&s);
    if (s.staged[A] || s.tiles.floats[B] || (s.staged[OUT] && m->mode == NN_ADD))
        nn_pool_run_once(&pass->pool, move_tiles, &s);
    for (;;) {
        s.last = s.now;
        s.now = s.next;
        if (!s.now.exists) break;
        s.next = round_after(&s, &s.now);
        choose_b_part(&s);
        s.move_cycles = move_cycles(&s);
        nn_pool_run(&pass->pool, run_round, &s);
    }
    if (s.staged[OUT]) nn_pool_run_once(&pass->pool, move_tiles, &s);
}

void nn_add_column_sums(nn_pass *pass, float *sums, const float *in, uint32_t rows,
                        uint32_t columns) {
    const float one = 1;
    nn_tiled_matmul_run(pass, &(nn_tiled_matmul){.out = {sums, nn_padded(columns)},
                                                 .a = {&one, 0, .transposed = true},
                                                 .b = {in, columns},
                                                 .rows = 1,
                                                 .columns = columns,
                                                 .depth = rows,
                                                 .mode = NN_ADD});
}
