/* A loop does the same work on many items, such as tokens or rows of weights, on both workers. Its
 * arrays may lie in either memory, and worker 1 never touches PSRAM, as thread_pool.h requires. The
 * loop knows only the PSRAM of the pool's arena, so first copy anything else, such as a dataset's
 * rows.
 *
 * If an array lies in PSRAM, the loop runs in rounds. In each round worker 1 computes on a copy of
 * a few items in internal RAM. Meanwhile worker 0 stores the last round's results, loads the next
 * round's items, and spends the remaining time on items of its own, which it uses in place.
 * docs/writing-a-layer.md has an example. */
#ifndef NN_LOOP_H
#define NN_LOOP_H

#include "thread_pool.h"

#define NN_LOOP_ARRAYS 16u
#define NN_LINE_CYCLES 170u    /* to fill a cache line from PSRAM, or to write one back */
#define NN_CACHED_BYTES 28672u /* the most that is worth warming, in a cache of 32 KB */

typedef enum { NN_READ = 1, NN_WRITE = 2, NN_READ_WRITE = 3 } nn_access;

/* Item i owns `bytes` bytes, which start at `at` + i * `stride`. If `at` is NULL, the array is
 * absent. With NN_WRITE alone, the work must write all of those bytes. A stride of 0 means that all
 * items share the bytes: such an array is never copied, so if it lies in PSRAM, worker 0 runs the
 * whole loop. */
typedef struct {
    const void *at;
    uint32_t stride;
    uint32_t bytes : 30, access : 2; /* The access is an nn_access. */
} nn_array;

/* These make an array in which each item owns `count` elements, and one that all items share. */
#define NN_ARRAY(at, count, access) {at, (count) * sizeof *(at), (count) * sizeof *(at), access}
#define NN_SHARED(at) {at, 0, 0, NN_READ_WRITE}

/* A view tells a worker where it finds its items of an array: in place, or in a copy. A copy starts
 * on a 16-byte boundary. */
typedef struct {
    uintptr_t origin;
    uint32_t stride;
} nn_view;

static inline void *nn_item(const nn_view *view, uint32_t item) {
    return (void *)(view->origin + (uintptr_t)item * view->stride);
}

/* Each worker gets one unbroken range of the items in rising order, over one or more calls. Its
 * scratch space lasts from one call to the next. `views` are in the order of the loop's arrays. */
typedef void nn_loop_work(nn_worker *w, const void *operands, nn_span items, const nn_view *views);

typedef struct {
    nn_loop_work *work;
    const void *operands; /* Whatever the work reaches through these must be in internal RAM. */
    uint32_t items;
    /* This is a rough cost of one item's arithmetic. It only balances the two workers. */
    uint32_t item_cycles;
    /* Worker 1's calls start at multiples of this, and its copies have room for whole multiples.
     * Worker 0's calls may start anywhere. 0 counts as 1. */
    uint32_t multiple;
    /* Set this if a result depends on where the items are cut, as a rounded sum over them does. The
     * cut is then nn_partition()'s, wherever the arrays lie. */
    bool in_halves;
    /* This internal RAM holds the copies. If it is too small for one `multiple` of items, worker 0
     * runs the whole loop. With room for only one, the copying does not overlap the arithmetic. */
    nn_buffer staging;
    /* Worker 0 also makes this copy during the loop, such as of the next layer's weights. */
    nn_transfer prefetch;
    nn_array arrays[NN_LOOP_ARRAYS];
} nn_loop;

/* Returns a `prefetch` that copies nothing, and only brings into the cache what the next loop will
 * read. A loop that uses PSRAM itself would evict it again, and so leaves it out. */
static inline nn_transfer nn_warming(const void *at, uint32_t bytes) {
    uint32_t line = NN_CACHE_LINE_BYTES;
    return (nn_transfer){0, at, 0, line, nn_min(bytes, NN_CACHED_BYTES) / line, line};
}

void nn_loop_run(nn_thread_pool *pool, const nn_loop *loop);

#endif
