#include "thread_pool.h"

#include "int8_kernels.h"

/* A tile holds this many of the longest rows, within this many reals. It always has room for two,
 * each with its row of a pipeline's `units`. */
#define USUAL_TILE_ROWS 16u
#define USUAL_TILE_LENGTH_LIMIT 3072u

static nn_real *take_reals(hil_arena *a, uint32_t n) {
    return hil_arena_take(a, HIL_IN_INTERNAL, n * (uint32_t)sizeof(nn_real));
}

void nn_pool_place(nn_thread_pool *pool, hil_arena *a, uint32_t rows, uint32_t columns) {
    uint32_t longest = nn_padded(nn_max(rows, columns));
    uint32_t pairs = nn_max(2 * nn_max(nn_padded(rows), NN_TILE_ROWS), longest);
    uint32_t terms = nn_max(nn_padded(rows), NN_TILE_ROWS) + 1;
    nn_real *ones = take_reals(a, longest), *zeros = take_reals(a, longest);
    for (uint32_t i = 0; ones && i < longest; i++) ones[i] = 1;
    for (unsigned id = 0; id < NN_WORKERS; id++) {
        nn_worker *w = &pool->workers[id];
        *w = (nn_worker){.id = id, .ones = ones, .zeros = zeros};
        w->rows = nn_matrix_at(take_reals(a, 2 * longest), 2, longest);
        w->pairs = take_reals(a, pairs);
        w->terms = hil_arena_take(a, HIL_IN_INTERNAL, terms * (uint32_t)sizeof(nn_term));
    }
    uint32_t row = nn_padded(columns), units = nn_padded(rows);
    uint32_t usual = nn_min(USUAL_TILE_ROWS * nn_max(row, units / 2), USUAL_TILE_LENGTH_LIMIT);
    pool->tile_length = nn_max(usual, 2 * (row + units));
    for (unsigned i = 0; i < 2; i++)
        pool->tiles[i] = take_reals(a, NN_TILE_ROWS + pool->tile_length);
}

void nn_pool_start(nn_thread_pool *pool, const hil_arena *a, const nn_platform *platform,
                   const nn_kernel_set *kernels) {
    pool->platform = *platform;
    pool->order = NN_PARTITIONS_AT_ONCE;
    __builtin_memset(&pool->meter, 0, sizeof pool->meter);
    pool->psram_start = (uintptr_t)a->blocks[HIL_PSRAM];
    pool->psram_bytes = a->blocks[HIL_PSRAM] ? a->bytes[HIL_PSRAM] : 0;
    pool->copy =
        (kernels == &nn_plain_kernels ? &nn_plain_int8_kernels : nn_trusted_int8_kernels())->copy;
    for (unsigned id = 0; id < NN_WORKERS; id++) pool->workers[id].kernels = kernels;
}

typedef struct {
    nn_thread_pool *pool;
    nn_parallel_section work;
    const void *operands;
} assignment;

static void run_partition(void *argument, unsigned id) {
    const assignment *a = argument;
    a->work(&a->pool->workers[id], a->operands);
}

void nn_pool_count(nn_thread_pool *pool, const char *const *names, nn_meter_account *accounts,
                   uint32_t layers) {
    nn_meter_clear(&pool->meter, &pool->platform, names, accounts, layers);
    nn_meter_start(&pool->meter);
}

static void run_section(nn_thread_pool *pool, nn_partition_order order, nn_parallel_section work,
                        const void *operands) {
    assignment a = {pool, work, operands};
    if (!pool->meter.running) {
        nn_run_partitions(&pool->platform, order, run_partition, &a);
        nn_platform_pause(&pool->platform);
        return;
    }
    nn_meter_section(&pool->meter, order, run_partition, &a);
    nn_meter_stop(&pool->meter);
    nn_platform_pause(&pool->platform);
    nn_meter_start(&pool->meter);
}

void nn_pool_run(nn_thread_pool *pool, nn_parallel_section work, const void *operands) {
    run_section(pool, pool->order, work, operands);
}

void nn_pool_run_in_turn(nn_thread_pool *pool, nn_parallel_section work, const void *operands) {
    bool reversed = pool->order == NN_PARTITIONS_REVERSED;
    run_section(pool, reversed ? pool->order : NN_PARTITIONS_IN_ORDER, work, operands);
}

static void run_as_worker_0(nn_worker *w, const void *argument) {
    const assignment *a = argument;
    if (w->id == 0) a->work(w, a->operands);
}

void nn_pool_run_once(nn_thread_pool *pool, nn_parallel_section work, const void *operands) {
    nn_pool_run_in_turn(pool, run_as_worker_0, &(assignment){pool, work, operands});
}

void nn_pool_observe(nn_thread_pool *pool, nn_parallel_section work, const void *operands) {
    bool counting = pool->meter.running;
    nn_meter_stop(&pool->meter);
    nn_run_partitions(&pool->platform, NN_PARTITIONS_IN_ORDER, run_partition,
                      &(assignment){pool, work, operands});
    if (counting) nn_meter_start(&pool->meter);
}

void nn_pool_copy(const nn_thread_pool *pool, const nn_transfer *transfer) {
    nn_transfer t = *transfer;
    if (t.to_stride == t.bytes && t.from_stride == t.bytes) {
        t.bytes *= t.rows;
        t.rows = 1;
        t.to_stride = t.from_stride = 0;
    }
    bool aligned =
        ((uintptr_t)t.to | (uintptr_t)t.from | t.to_stride | t.from_stride | t.bytes) % 16 == 0;
    nn_tally(0, NN_TALLY_COPIED, t.rows * t.bytes);
    nn_tally(0, NN_TALLY_COPIED_SLOWLY, aligned ? 0 : t.rows * t.bytes);
    for (uint32_t row = 0; row < t.rows; row++) {
        uint8_t *to = (uint8_t *)t.to + row * t.to_stride;
        const uint8_t *from = (const uint8_t *)t.from + row * t.from_stride;
        if (aligned)
            pool->copy(to, from, t.bytes);
        else
            __builtin_memcpy(to, from, t.bytes);
    }
}
