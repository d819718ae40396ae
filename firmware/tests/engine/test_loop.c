#include "cases.h"
#include "nn/loop.h"

enum { IN, OUT, BOTH, SHARED, ARRAYS, MOST_ITEMS = 300, MOST_STRIDE = 96 };

typedef struct {
    _Alignas(16) uint8_t arrays[ARRAYS][MOST_ITEMS * MOST_STRIDE], prefetched[MOST_ITEMS];
} memory;

static memory internal, psram, expected;
static nn_thread_pool pool;
static bool on_second_core;
static uint32_t ends[NN_WORKERS], items_on_second_core;

static void two_cores(void *context, void (*work)(void *, unsigned), void *argument) {
    (void)context;
    on_second_core = true;
    work(argument, 1);
    on_second_core = false;
    work(argument, 0);
}

/* This reads all of each item that is read, and writes all of each item that is written. */
static void mix_items(nn_worker *w, const void *given, nn_span items, const nn_view *views) {
    const nn_loop *loop = given;
    CHECK(ends[w->id] == UINT32_MAX || ends[w->id] == items.first);
    CHECK(w->id == 0 || items.first % loop->multiple == 0);
    ends[w->id] = nn_end_of(items);
    items_on_second_core += on_second_core ? items.count : 0;
    for (uint32_t i = items.first; i < nn_end_of(items); i++) {
        uint8_t *at[ARRAYS];
        for (unsigned a = 0; a < ARRAYS; a++) {
            at[a] = nn_item(&views[a], i);
            CHECK(!on_second_core || !nn_in_psram(&pool, at[a]));
        }
        uint8_t sum = *at[SHARED];
        for (uint32_t j = 0; j < loop->arrays[IN].bytes; j++) sum = (uint8_t)(3 * sum + at[IN][j]);
        for (uint32_t j = 0; j < loop->arrays[OUT].bytes; j++) at[OUT][j] = (uint8_t)(sum + j);
        for (uint32_t j = 0; j < loop->arrays[BOTH].bytes; j++) at[BOTH][j] += sum | 1;
    }
}

static uint32_t below(uint32_t n) {
    static uint32_t drawn;
    return nn_draw(1, drawn++) % n;
}

TEST(a_loop_gives_the_same_results_wherever_its_arrays_lie) {
    static _Alignas(16) uint8_t staging[12000];
    hil_arena arena = {.blocks[HIL_PSRAM] = (uint8_t *)&psram, .bytes[HIL_PSRAM] = sizeof psram};
    nn_pool_start(&pool, &arena, &(nn_platform){.parallel = two_cores}, &nn_plain_kernels);
    pool.workers[1].id = 1;
    for (size_t i = 0; i < sizeof expected; i++) ((uint8_t *)&expected)[i] = (uint8_t)below(256);
    uint32_t staged_loops = 0;
    for (int turn = 0; turn < 400; turn++) {
        internal = psram = expected;
        uint32_t room = below(turn % 2 ? 600 : sizeof staging);
        nn_loop loop = {mix_items,
                        &loop,
                        below(MOST_ITEMS),
                        below(3000),
                        1 + below(8),
                        below(3) == 0,
                        .staging = {staging + (sizeof staging - room) / 16 * 16, room}};
        loop.prefetch = (nn_transfer){internal.prefetched, psram.arrays[IN], 1, 5, below(50), 1};
        if (turn % 8 == 0) loop.prefetch = nn_warming(&psram, below(sizeof psram));
        nn_view plain[ARRAYS];
        bool spills = false;
        for (unsigned a = 0; a < ARRAYS; a++) {
            uint32_t bytes = a == SHARED ? 0 : below(2) ? 16 * (1 + below(5)) : 1 + below(80);
            memory *m = below(a == SHARED ? 8 : 2) == 0 ? &psram : &internal;
            nn_access access = a == IN ? NN_READ : a == OUT ? NN_WRITE : NN_READ_WRITE;
            loop.arrays[a] =
                (nn_array){m->arrays[a], a == SHARED ? 0 : bytes + 16 * below(2), bytes, access};
            plain[a] = (nn_view){(uintptr_t)expected.arrays[a], loop.arrays[a].stride};
            spills |= m == &psram;
        }
        ends[0] = UINT32_MAX;
        mix_items(pool.workers, &loop, (nn_span){0, loop.items}, plain);

        ends[0] = ends[1] = UINT32_MAX;
        items_on_second_core = 0;
        nn_loop_run(&pool, &loop);
        for (unsigned a = 0; a < ARRAYS; a++)
            CHECK(memcmp(loop.arrays[a].at, expected.arrays[a], sizeof expected.arrays[a]) == 0);
        for (uint32_t row = 0; loop.prefetch.to && row < loop.prefetch.rows; row++)
            CHECK(internal.prefetched[row] == expected.arrays[IN][5 * row]);
        if (loop.in_halves && loop.items > 0)
            CHECK(ends[0] == nn_partition(pool.workers, loop.items, loop.multiple).count);
        staged_loops += spills && items_on_second_core > 0;
    }
    CHECK(staged_loops > 150);
}
