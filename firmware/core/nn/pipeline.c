#include "pipeline.h"

/* A tile with fewer rows than this would go over its results too often. */
#define LEAST_ROWS_WHEN_SPLIT 16u

#define REAL_CYCLES 12u /* to fetch a real from PSRAM, or to write one back */

typedef void section_runner(nn_thread_pool *pool, nn_parallel_section work, const void *operands);

static section_runner *runner_for(const nn_thread_pool *pool, const nn_activations *used) {
    for (uint32_t i = 0; i < sizeof used->at / sizeof *used->at; i++)
        if (nn_in_psram(pool, used->at[i])) return nn_pool_run_in_turn;
    return nn_pool_run;
}

void nn_run_section(nn_thread_pool *pool, nn_parallel_section work, const void *operands,
                    const nn_activations *used) {
    runner_for(pool, used)(pool, work, operands);
}

/* `last` and `next` use the same buffer. A tile that does not exist has no tensor. */
typedef struct {
    const nn_pipeline *pipeline;
    const nn_thread_pool *pool;
    bool copies_units;
    uint32_t most_rows, most_columns, stride; /* of a tile */
    nn_tile last, current, next;
} progress;

static void size_tiles(progress *p) {
    const nn_pipeline *pipeline = p->pipeline;
    uint32_t room = p->pool->tile_length;
    p->most_columns = pipeline->tensors->stride;
    if (pipeline->splits_rows)
        p->most_columns = nn_min(p->most_columns, nn_padded(room / LEAST_ROWS_WHEN_SPLIT));
    p->stride = nn_max(p->most_columns, pipeline->row_length);
    uint32_t row_length = p->stride + (p->copies_units ? pipeline->units.stride : 0);
    uint32_t rows = nn_min(room / row_length, NN_TILE_ROWS);
    /* The kernels need a tile's biases to be aligned, unless they are fewer than NN_LANES. */
    p->most_rows = rows < NN_LANES ? nn_min(rows, 2) : rows - rows % NN_LANES;
}

/* Moves `next` down the rows, then along the columns, then on to the next tensor. */
static void advance(progress *p, nn_real *buffer) {
    nn_tile *tile = &p->next;
    const nn_tensor *t = tile->of;
    uint32_t row = nn_end_of(tile->rows), column = tile->columns.first;
    if (row == t->rows) row = 0, column = nn_end_of(tile->columns);
    if (column == t->columns) column = 0, tile->of++;
    if (tile->of > p->pipeline->tensors + p->pipeline->extra_tensors) tile->of = NULL;
    tile->rows = (nn_span){row, nn_min(p->most_rows, t->rows - row)};
    tile->columns = (nn_span){column, nn_min(p->most_columns, t->columns - column)};
    tile->biases = buffer;
    tile->values =
        (nn_matrix){buffer + NN_TILE_ROWS, tile->rows.count, tile->columns.count, p->stride};
    tile->units = p->pipeline->units;
    if (tile->units.at)
        tile->units.at =
            p->copies_units ? nn_row_of(tile->values, p->most_rows) : nn_row_of(tile->units, row);
}

static uint32_t cycles_of(const nn_stage *stage, const nn_tile *tile) {
    return tile->of ? stage->cycles * tile->rows.count * tile->columns.count : 0;
}

/* Returns the share of the arithmetic with which worker 0 finishes when worker 1 does. */
static float balanced_share(const progress *p) {
    const nn_pipeline *pipeline = p->pipeline;
    uint32_t computing = cycles_of(&pipeline->compute, &p->current);
    uint32_t moving = cycles_of(&pipeline->store, &p->last) + cycles_of(&pipeline->load, &p->next);
    if (p->copies_units) {
        uint32_t each = pipeline->units_access & NN_WRITE ? 2 * REAL_CYCLES : REAL_CYCLES;
        moving += each * p->current.rows.count * pipeline->units.stride;
    }
    return moving < computing ? (float)((computing - moving) / (computing / 128 + 1)) / 256 : 0;
}

static void run_stage(nn_worker *w, const progress *p, const nn_stage *stage, const nn_tile *tile) {
    nn_tally(w->id, NN_TALLY_CYCLES,
             (uint32_t)((float)cycles_of(stage, tile) *
                        (tile == &p->current ? (w->id ? 1 - tile->share : tile->share) : 1)));
    if (stage->work && tile->of) stage->work(w, p->pipeline->operands, tile);
}

static void copy_units(const progress *p, const nn_tile *tile, nn_access direction) {
    if (!p->copies_units || !tile->of || !(p->pipeline->units_access & direction)) return;
    nn_real *home = nn_row_of(p->pipeline->units, tile->rows.first), *copy = tile->units.at;
    uint32_t bytes = tile->rows.count * tile->units.stride * (uint32_t)sizeof(nn_real);
    nn_pool_copy(p->pool, &(nn_transfer){.to = direction == NN_READ ? copy : home,
                                         .from = direction == NN_READ ? home : copy,
                                         .rows = 1,
                                         .bytes = bytes});
}

static void run_round(nn_worker *w, const void *operands) {
    const progress *p = operands;
    if (w->id == 0) {
        run_stage(w, p, &p->pipeline->store, &p->last);
        copy_units(p, &p->last, NN_WRITE);
        run_stage(w, p, &p->pipeline->load, &p->next);
        copy_units(p, &p->next, NN_READ);
    }
    run_stage(w, p, &p->pipeline->compute, &p->current);
}

void nn_pipeline_run(nn_thread_pool *pool, const nn_pipeline *pipeline) {
    section_runner *run = runner_for(pool, &pipeline->used);
    progress p = {pipeline, pool, nn_in_psram(pool, pipeline->units.at),
                  .next.of = pipeline->tensors};
    size_tiles(&p);
    advance(&p, pool->tiles[0]);
    if (pipeline->load.work || p.copies_units) nn_pool_run_once(pool, run_round, &p);
    for (uint32_t round = 1; p.next.of; round++) {
        p.current = p.next;
        advance(&p, pool->tiles[round % 2]);
        p.current.share = balanced_share(&p);
        run(pool, run_round, &p);
        p.last = p.current;
    }
    p.current.of = NULL;
    if (pipeline->store.work || p.copies_units) nn_pool_run_once(pool, run_round, &p);
}
