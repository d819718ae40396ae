#include "elementwise.h"

/* Work of fewer cycles than this is done sooner than it can be shared. */
#define LEAST_SHARED_CYCLES 2500u

enum { OUT, X, Y };

typedef struct {
    nn_elementwise map;
    nn_span elements;
} remainder;

static void run_blocks(nn_worker *w, const void *operands, nn_span blocks, const nn_view *views) {
    const nn_elementwise *map = operands;
    map->work(w, map->operands, (nn_span){blocks.first * NN_LANES, blocks.count * NN_LANES},
              nn_item(&views[OUT], blocks.first), map->x ? nn_item(&views[X], blocks.first) : NULL,
              map->y ? nn_item(&views[Y], blocks.first) : NULL);
}

static void run_remainder(nn_worker *w, const void *operands) {
    const remainder *r = operands;
    const nn_elementwise *map = &r->map;
    uint32_t first = r->elements.first, edge = r->elements.count % NN_LANES;
    uint32_t whole = r->elements.count - edge;
    if (whole)
        map->work(w, map->operands, (nn_span){first, whole}, map->out + first,
                  map->x ? map->x + first : NULL, map->y ? map->y + first : NULL);
    if (!edge) return;
    first += whole;
    _Alignas(16) float out[NN_LANES], x[NN_LANES] = {0}, y[NN_LANES] = {0};
    for (uint32_t i = 0; map->x && i < edge; i++) x[i] = map->x[first + i];
    for (uint32_t i = 0; map->y && i < edge; i++) y[i] = map->y[first + i];
    map->work(w, map->operands, (nn_span){first, NN_LANES}, out, map->x ? x : NULL,
              map->y ? y : NULL);
    for (uint32_t i = 0; i < edge; i++) map->out[first + i] = out[i];
}

void nn_elementwise_run(nn_pass *pass, const nn_elementwise *map) {
    uint32_t count = pass->examples * map->size;
    uint32_t blocks = count < LEAST_SHARED_CYCLES / map->element_cycles ? 0 : count / NN_LANES;
    if (blocks)
        nn_loop_run(&pass->pool, &(nn_loop){
                                     .work = run_blocks,
                                     .operands = map,
                                     .items = blocks,
                                     .item_cycles = NN_LANES * map->element_cycles,
                                     .staging = pass->scratch,
                                     .arrays = {[OUT] = NN_ARRAY(map->out, NN_LANES, NN_WRITE),
                                                [X] = NN_ARRAY(map->x, NN_LANES, NN_READ),
                                                [Y] = NN_ARRAY(map->y, NN_LANES, NN_READ)},
                                 });
    remainder rest = {*map, {blocks * NN_LANES, count - blocks * NN_LANES}};
    if (rest.elements.count) nn_pool_run_once(&pass->pool, run_remainder, &rest);
}
