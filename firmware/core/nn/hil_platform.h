/* Connects nn/ to a learner of the library. The rest of nn/ needs only the library's arena. */
#ifndef NN_HIL_PLATFORM_H
#define NN_HIL_PLATFORM_H

#include "hil/command.h"
#include "hil/state.h"
#include "selftest.h"
#include "thread_pool.h"

static inline void nn_parallel_for(void *hil, hil_work *work, void *argument) {
    ((hil_t *)hil)->platform.parallel(work, argument);
}

static inline uint32_t nn_counter_for(void *hil) { return ((hil_t *)hil)->platform.counter(); }

static inline void nn_yield_for(void *hil) { hil_yield((hil_t *)hil); }

static inline void nn_flush_for(void *hil) { ((hil_t *)hil)->platform.flush_psram(); }

static inline nn_platform nn_platform_of(hil_t *hil) {
    return (nn_platform){.context = hil,
                         .memory = {hil->platform.alloc, hil->platform.free},
                         .parallel = nn_parallel_for,
                         .counter = nn_counter_for,
                         .pause = nn_yield_for,
                         .flush = nn_flush_for};
}

/* Give this as a learner's `boot`. It checks the fast kernels against the plain ones. */
static inline const char *nn_boot(hil_t *hil) {
    nn_platform platform = nn_platform_of(hil);
    return nn_kernels_boot(&platform);
}

/* Writes the reply to a `selftest` command. */
static inline void nn_put_selftest(hil_t *hil, nn_selftest_result result,
                                   const nn_selftest_checksums *checksums) {
    hil_put_uint(hil, "passed", result.passed);
    hil_put_uint(hil, "cases", result.cases);
    hil_put_real(hil, "worst", result.worst);
    hil_put_real(hil, "limit", result.limit);
    hil_put_word(hil, "where", result.where);
    if (!checksums || checksums->count == 0) return;
    hil_put_base64(hil, "checksums", checksums->trials,
                   checksums->count * sizeof *checksums->trials);
}

/* Call this last in a learner's `layout`. It declares the pool's scratch space, and starts the pool
 * when the model is created. The sizes are as for nn_pool_place(). A learner with no `boot` gets
 * the plain kernels, because nothing has checked the fast ones. */
static inline void nn_pool_declare(nn_thread_pool *pool, const hil_job *job, hil_layout *layout,
                                   uint32_t rows, uint32_t columns) {
    hil_arena *arena = hil_layout_arena(layout);
    nn_thread_pool unused; /* Measuring may interrupt a step, so it must not touch the real pool. */
    nn_pool_place(hil_arena_is_allocated(arena) ? pool : &unused, arena, rows, columns);
    if (!hil_arena_is_allocated(arena)) return;
    nn_platform platform = nn_platform_of(job->hil);
    nn_pool_start(pool, arena, &platform,
                  job->hil->learner.boot ? nn_trusted_kernels() : &nn_plain_kernels);
    if (job->workers == 1) pool->order = NN_PARTITIONS_IN_ORDER;
}

#endif
