#include "tiled_matmul.h"

#include "tiling.h"

enum { ROWS = NN_AXIS_ROWS, COLUMNS = NN_AXIS_COLUMNS, DEPTH = NN_AXIS_DEPTH };
enum { OUT = NN_OPERAND_OUT, A = NN_OPERAND_A, B = NN_OPERAND_B };

/* A round computes on these spans. It finds each operand's tile in one of two buffers. */
typedef struct {
    nn_span spans[NN_MATMUL_AXES];
    uint8_t buffers[NN_MATMUL_OPERANDS];
    bool exists;
} round;

typedef struct {
    const nn_tiled_matmul *m;
    nn_matmul_survey survey;
    nn_tiling tiles;
    uint32_t lengths[NN_MATMUL_AXES];
    nn_real *buffers[NN_MATMUL_OPERANDS][2];
    void *lists[NN_WORKERS];
    round last, now, next;
    /* While one tile of `b` serves several rounds, each of them loads a part of the next. */
    round next_b;
    nn_span b_part;
    uint32_t cut; /* Worker 0 computes the tile's rows before this one. */
} schedule;

static void place_buffers(schedule *s) {
    nn_real *at = s->survey.pass->scratch.at;
    for (unsigned id = 0; id < NN_WORKERS; id++, at += nn_list_floats(&s->tiles)) s->lists[id] = at;
    for (unsigned o = 0; o < NN_MATMUL_OPERANDS; o++) {
        s->buffers[o][0] = at;
        if (!s->tiles.single[o]) at += s->tiles.floats[o];
        s->buffers[o][1] = at;
        at += s->tiles.floats[o];
    }
}

/* ---- The order of the rounds ---- */

static nn_span span_at(const schedule *s, unsigned axis, uint32_t first) {
    return (nn_span){first, nn_min(s->tiles.sizes[axis], s->lengths[axis] - first)};
}

/* Moves on along an axis. Returns false if that started the axis again. */
static bool advance(const schedule *s, round *r, unsigned axis) {
    uint32_t end = nn_end_of(r->spans[axis]);
    r->spans[axis] = span_at(s, axis, end < s->lengths[axis] ? end : 0);
    return r->spans[axis].first > 0;
}

/* The columns go backwards, so that patches are added in one order whatever the tiles are. */
static void go_to_next_round(const schedule *s, round *r) {
    uint32_t row = r->spans[ROWS].first, depth = r->spans[DEPTH].first;
    bool staged = s->survey.staged[OUT];
    bool new_columns =
        !advance(s, r, staged ? DEPTH : ROWS) && !advance(s, r, staged ? ROWS : DEPTH);
    if (new_columns && (r->exists = r->spans[COLUMNS].first > 0))
        r->spans[COLUMNS] = span_at(s, COLUMNS, r->spans[COLUMNS].first - s->tiles.sizes[COLUMNS]);
    bool new_rows = r->spans[ROWS].first != row, new_depth = r->spans[DEPTH].first != depth;
    r->buffers[OUT] ^= new_rows | new_columns;
    r->buffers[A] ^= new_rows | new_depth;
    r->buffers[B] ^= new_depth | new_columns;
}

/* Returns whether a round has another tile of the operand than the current round. */
static bool differs(const schedule *s, const round *r, unsigned operand) {
    return r->exists && (!s->now.exists || r->buffers[operand] != s->now.buffers[operand]);
}

/* The parts follow the rows of `b` as it is stored, so that each is read in long runs. */
static unsigned b_axis(const schedule *s) { return s->m->b.transposed ? COLUMNS : DEPTH; }

static void choose_b_part(schedule *s) {
    uint32_t part = 0, parts = 1;
    s->b_part.count = 0;
    if (s->tiles.floats[B] == 0 || (s->tiles.single[B] && s->now.exists)) return;
    s->next_b = s->next;
    if (s->now.exists && nn_b_serves_all_rows(&s->survey, &s->tiles) && s->tiles.counts[ROWS] > 1) {
        parts = s->tiles.counts[ROWS];
        part = s->now.spans[ROWS].first / s->tiles.sizes[ROWS];
        s->next_b = s->now;
        s->next_b.spans[ROWS] = span_at(s, ROWS, (parts - 1) * s->tiles.sizes[ROWS]);
        go_to_next_round(s, &s->next_b);
    }
    uint32_t length = differs(s, &s->next_b, B) ? s->next_b.spans[b_axis(s)].count : 0;
    uint32_t size = nn_padded(nn_divide_up(length, parts)), first = nn_min(part * size, length);
    s->b_part = (nn_span){first, nn_min(size, length - first)};
}

static bool completes_sums(const schedule *s) {
    return nn_end_of(s->now.spans[DEPTH]) == s->m->depth;
}

static void choose_cut(schedule *s) {
    const nn_tiling *t = &s->tiles;
    uint32_t moves = t->b_cycles / t->sizes[b_axis(s)] * s->b_part.count;
    if (differs(s, &s->last, OUT)) moves += t->store_cycles;
    if (differs(s, &s->next, OUT)) moves += t->load_cycles;
    if (differs(s, &s->next, A)) moves += t->a_cycles;
    uint32_t rows = s->now.spans[ROWS].count, update = completes_sums(s) ? t->update_cycles : 0;
    s->cut = nn_items_beside_moves(rows, t->row_cycles + update, moves);
    /* An update's transfers could fill worker 0's time. It keeps a share all the same, so that the
     * step is also quick where PSRAM is faster than estimated (docs/speed.md). */
    if (update) s->cut = nn_max(s->cut, (3 * rows + 4) / 8);
}

/* ---- Finding the tiles, in a buffer or in place ---- */

static nn_matrix in_place(const nn_operand *o, nn_span rows, nn_span columns) {
    nn_real *at = (nn_real *)o->at + rows.first * o->stride + columns.first;
    return (nn_matrix){at, rows.count, columns.count, o->stride};
}

/* A tile of `a` keeps its stored orientation, since the kernels read it a number at a time. */
static nn_matrix a_tile(const schedule *s, const round *r) {
    bool transposed = s->m->a.transposed;
    nn_span rows = r->spans[transposed ? DEPTH : ROWS],
            columns = r->spans[transposed ? ROWS : DEPTH];
    if (!s->survey.staged[A]) return in_place(&s->m->a, rows, columns);
    return nn_matrix_at(s->buffers[A][r->buffers[A]], rows.count, columns.count);
}

static nn_matrix b_tile(const schedule *s, const round *r) {
    if (!s->survey.staged[B]) return in_place(&s->m->b, r->spans[DEPTH], r->spans[COLUMNS]);
    return nn_matrix_at(s->buffers[B][r->buffers[B]], r->spans[DEPTH].count,
                        r->spans[COLUMNS].count);
}

static nn_real *bias_tile(const schedule *s, const round *r) {
    return s->buffers[B][r->buffers[B]] + s->tiles.floats[B] - s->tiles.sizes[COLUMNS];
}

static nn_matrix result_tile(const schedule *s, const round *r, uint32_t index) {
    const nn_result *results = s->survey.results;
    nn_span rows = r->spans[ROWS], columns = r->spans[COLUMNS];
    if (!results[index].staged) return in_place(&results[index].operand, rows, columns);
    nn_real *at = s->buffers[OUT][r->buffers[OUT]];
    for (uint32_t i = 0; i < index; i++)
        if (results[i].staged) at += s->tiles.sizes[ROWS] * s->tiles.sizes[COLUMNS];
    return nn_matrix_at(at, rows.count, columns.count);
}

/* ---- Moving the tiles ---- */

static void load_b_part(const schedule *s, const nn_kernel_set *kernels) {
    const round *r = &s->next_b;
    nn_span depth = r->spans[DEPTH], columns = r->spans[COLUMNS], part = s->b_part;
    if (s->m->bias && part.first == 0 && depth.first == 0)
        nn_operand_load(kernels, nn_matrix_at(bias_tile(s, r), 1, columns.count),
                        &(nn_operand){.at = s->m->bias}, 0, columns.first);
    if (!s->survey.staged[B]) return;
    nn_matrix tile = b_tile(s, r);
    if (b_axis(s) == DEPTH) {
        tile.at = nn_row_of(tile, part.first), tile.rows = part.count;
        nn_operand_load(kernels, tile, &s->m->b, depth.first + part.first, columns.first);
    } else {
        tile.at += part.first, tile.columns = part.count;
        nn_operand_load(kernels, tile, &s->m->b, depth.first, columns.first + part.first);
    }
}

static void move_tiles(nn_worker *w, const void *given) {
    const schedule *s = given;
    const nn_operand *a = &s->m->a;
    const round *last = &s->last, *next = &s->next;
    uint32_t row = next->spans[ROWS].first, depth = next->spans[DEPTH].first;
    for (uint32_t i = 0; i < s->survey.result_count; i++) {
        const nn_result *result = &s->survey.results[i];
        if (result->stored && differs(s, last, OUT))
            nn_operand_store(w->kernels, &result->operand, result_tile(s, last, i),
                             last->spans[ROWS].first, last->spans[COLUMNS].first);
        if (result->loaded && differs(s, next, OUT))
            nn_operand_load(w->kernels, result_tile(s, next, i), &result->operand, row,
                            next->spans[COLUMNS].first);
    }
    if (s->survey.staged[A] && differs(s, next, A))
        nn_operand_load(w->kernels, a_tile(s, next),
                        &(nn_operand){a->at, a->stride, false, a->patches},
                        a->transposed ? depth : row, a->transposed ? row : depth);
    if (s->b_part.count > 0) load_b_part(s, w->kernels);
}

/* ---- The arithmetic ---- */

static void multiply_rows(nn_worker *w, const schedule *s, nn_matrix out, nn_span rows) {
    const nn_tiled_matmul *m = s->m;
    const nn_kernel_set *kernels = w->kernels;
    nn_matrix a = a_tile(s, &s->now), b = b_tile(s, &s->now);
    uint32_t a_row = m->a.transposed ? 1 : a.stride, a_step = m->a.transposed ? a.stride : 1;
    uint32_t n = nn_padded(out.columns), k = b.rows, row = rows.first;
    bool begins = s->now.spans[DEPTH].first == 0, add = m->mode == NN_ADD || !begins || m->bias;
    if (m->bias && begins)
        kernels->copy_block(
            &(nn_block){nn_row_of(out, row), bias_tile(s, &s->now), out.stride, 0, rows.count, n});

    /* Whole blocks interleave faster, and a copy's rows are padded. */
    uint32_t listed = s->survey.staged[A] && !m->a.transposed ? a.stride : k;
    nn_pair_matmul pair = {NULL, s->lists[w->id], b.at, out.stride, b.stride, k, n, add};
    for (; !s->tiles.sparse && row + 1 < nn_end_of(rows); row += 2) {
        const nn_real *factors = a.at + row * a_row;
        kernels->interleave(s->lists[w->id], factors, factors + a_row, a_step, listed);
        pair.out = nn_row_of(out, row);
        kernels->multiply(&pair);
    }
    for (nn_term *terms = s->lists[w->id]; row < nn_end_of(rows); row++) {
        uint32_t count = kernels->nonzero(terms, a.at + row * a_row, a_step, b.at, b.stride, k);
        kernels->combine(nn_row_of(out, row), terms, count, n, add);
    }
}

static void update_rows(nn_worker *w, const schedule *s, nn_span rows) {
    nn_matrix tiles[NN_MOST_RESULTS];
    nn_real *at[NN_MOST_RESULTS] = {0};
    uint32_t n = nn_padded(s->now.spans[COLUMNS].count), together = rows.count;
    for (uint32_t i = 0; i < s->survey.result_count; i++) {
        tiles[i] = result_tile(s, &s->now, i);
        if (tiles[i].stride != n) together = 1;
    }
    for (uint32_t row = rows.first; row < nn_end_of(rows); row += together) {
        for (uint32_t i = 0; i < s->survey.result_count; i++) at[i] = nn_row_of(tiles[i], row);
        nn_update_floats(w, s->survey.pass->update, at[1], at[0], at[2], at[3], together * n);
    }
}

static void rectify_rows(nn_worker *w, nn_matrix out, nn_span rows) {
    uint32_t n = nn_padded(out.columns), together = out.stride == n ? rows.count : 1;
    for (uint32_t row = rows.first; row < nn_end_of(rows); row += together) {
        nn_real *at = nn_row_of(out, row);
        w->kernels->rectify(at, at, at, together * n);
    }
}

static void run_round(nn_worker *w, const void *given) {
    const schedule *s = given;
    nn_span rows = nn_partition_at(w, s->now.spans[ROWS].count, s->cut);
    if (w->id == 0) move_tiles(w, s);
    if (rows.count == 0) return;
    nn_matrix out = result_tile(s, &s->now, 0);
    multiply_rows(w, s, out, rows);
    if (!completes_sums(s)) return;
    if (s->m->updated) update_rows(w, s, rows);
    if (s->m->relu) rectify_rows(w, out, rows);
}

void nn_tiled_matmul_run(nn_pass *pass, const nn_tiled_matmul *m) {
    schedule s;
    s.m = m;
    s.lengths[ROWS] = m->rows, s.lengths[COLUMNS] = m->columns, s.lengths[DEPTH] = m->depth;
    nn_matmul_survey_fill(&s.survey, pass, m);
    s.tiles = nn_tiling_choose(&s.survey);
    place_buffers(&s);

    uint32_t last_columns = (s.tiles.counts[COLUMNS] - 1) * s.tiles.sizes[COLUMNS];
    s.last.exists = s.now.exists = false;
    s.next =
        (round){{span_at(&s, ROWS, 0), span_at(&s, COLUMNS, last_columns), span_at(&s, DEPTH, 0)},
                .exists = true};
    choose_b_part(&s);
    if (s.tiles.floats[A] || s.tiles.floats[B] || s.tiles.load_cycles)
        nn_pool_run_once(&pass->pool, move_tiles, &s);
    for (s.now = s.next; s.now.exists; s.last = s.now, s.now = s.next) {
        go_to_next_round(&s, &s.next);
        choose_b_part(&s);
        choose_cut(&s);
        nn_pool_run(&pass->pool, run_round, &s);
    }
    if (s.tiles.store_cycles) nn_pool_run_once(&pass->pool, move_tiles, &s);
}

void nn_add_weight_gradient(nn_pass *pass, const nn_parameter *weight, nn_span rows,
                            uint32_t columns, nn_operand d_out, nn_operand in, uint32_t depth) {
    bool own = weight->updated_by_layer;
    d_out.transposed = true;
    nn_tiled_matmul_run(
        pass, &(nn_tiled_matmul){
                  .out = {.at = weight->gradient + rows.first * columns, .stride = columns},
                  .a = d_out,
                  .b = in,
                  .rows = rows.count,
                  .columns = columns,
                  .depth = depth,
                  .mode = own && pass->first_example == 0 ? NN_REPLACE : NN_ADD,
                  .updated = own && pass->update ? weight : NULL,
              });
}

void nn_add_bias_gradient(nn_pass *pass, const nn_parameter *bias, const float *d_out,
                          uint32_t rows) {
    const float one = 1;
    if (!bias || bias->frozen) return;
    uint32_t n = bias->rows * bias->columns;
    nn_add_weight_gradient(pass, bias, (nn_span){0, 1}, n, (nn_operand){.at = &one},
                           (nn_operand){.at = d_out, .stride = n}, rows);
}
