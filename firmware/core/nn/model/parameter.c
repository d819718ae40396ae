#include "parameter.h"

#include "operand.h"
#include "quantized_parameter.h"

#define ITEM_FLOATS 16u    /* The update works on whole cache lines. */
#define SHARED_FLOATS 256u /* A smaller parameter is updated sooner by one worker. */
#define FLOATS_PER_YIELD 16384u

enum { VALUES, GRADIENT, FIRST_MOMENTS, SECOND_MOMENTS };

static uint32_t size_of(const nn_parameter *p) { return p->rows * p->columns; }

static void declare_constant(hil_layout *layout, nn_parameter *p) {
    uint32_t bytes = size_of(p) * (uint32_t)sizeof(float);
    float *values = hil_arena_take(hil_layout_arena(layout), p->values_in, bytes);
    if (values) p->values = __builtin_memcpy(values, p->constant, bytes);
}

static void name_moment(nn_parameter *p, uint32_t moment) {
    char *name = p->moment_names[moment];
    name[0] = "mv"[moment];
    name[1] = '.';
    for (uint32_t i = 0; p->name[i] && i + 2 < HIL_MAX_NAME; i++) name[i + 2] = p->name[i];
}

static void declare_floats(hil_layout *layout, nn_parameter *p, uint32_t moments) {
    if (hil_arena_is_allocated(hil_layout_arena(layout))) p->moments[0] = p->moments[1] = NULL;
    hil_place(layout, p->values_in);
    hil_weights(layout, p->name, &p->values, p->rows, p->columns);
    if (p->frozen) return;
    hil_place(layout, p->gradient_in);
    hil_gradient(layout, &p->gradient);
    hil_place(layout, p->moments_in);
    for (uint32_t i = 0; i < moments; i++)
        hil_state(layout, p->moment_names[i], &p->moments[i], p->rows, p->columns);
}

void nn_parameter_declare(hil_layout *layout, nn_parameter *p, const nn_optimizer *optimizer) {
    if (p->constant) {
        declare_constant(layout, p);
        return;
    }
    for (uint32_t i = 0; i < nn_moment_count(optimizer); i++) name_moment(p, i);
    (p->quantized ? nn_quantized_declare : declare_floats)(layout, p, nn_moment_count(optimizer));
    hil_place(layout, HIL_IN_EITHER);
}

void nn_parameter_start(const hil_job *job, nn_parameter *p, uint32_t stream) {
    if (p->quantized) nn_quantized_start(job, p, stream);
    if (p->quantized || p->constant) return;
    for (uint32_t i = 0; i < size_of(p); i++) {
        p->values[i] = nn_initial_value(job, p, stream, i);
        if (i % FLOATS_PER_YIELD == 0) hil_yield(job->hil);
    }
}

void nn_parameter_begin_step(nn_pass *pass, nn_parameter *p) {
    if (p->frozen || p->updated_by_layer) return;
    if (p->quantized)
        p->compact.additions = 0;
    else
        nn_clear(pass, p->gradient, size_of(p));
}

typedef struct {
    nn_update update;
    const nn_parameter *parameter;
    uint32_t shared; /* The workers share the elements before this one. */
} update_operands;

static void update_items(nn_worker *w, const void *operands, nn_span items, const nn_view *views) {
    const update_operands *o = operands;
    float *arrays[SECOND_MOMENTS + 1] = {0};
    for (uint32_t i = 0; i < FIRST_MOMENTS + nn_moment_count(&o->update.optimizer); i++)
        arrays[i] = nn_item(&views[i], items.first);
    nn_update_floats(w, &o->update, arrays[VALUES], arrays[GRADIENT], arrays[FIRST_MOMENTS],
                     arrays[SECOND_MOMENTS], items.count * ITEM_FLOATS);
}

static void update_rest(nn_worker *w, const void *operands) {
    const update_operands *o = operands;
    const nn_parameter *p = o->parameter;
    float *const *moments = p->moments;
    nn_update_floats(w, &o->update, p->values + o->shared, p->gradient + o->shared,
                     moments[0] ? moments[0] + o->shared : NULL,
                     moments[1] ? moments[1] + o->shared : NULL, size_of(p) - o->shared);
}

void nn_parameter_update(nn_pass *pass, nn_parameter *p, const nn_optimizer *optimizer) {
    if (p->frozen || p->updated_by_layer) return;
    if (p->quantized) {
        nn_quantized_update(pass, p, optimizer);
        return;
    }
    uint32_t items = size_of(p) < SHARED_FLOATS ? 0 : size_of(p) / ITEM_FLOATS;
    update_operands o = {nn_update_of(optimizer, pass->step), p, items * ITEM_FLOATS};
    if (items > 0)
        nn_loop_run(&pass->pool,
                    &(nn_loop){
                        update_items,
                        &o,
                        .items = items,
                        .item_cycles = ITEM_FLOATS * o.update.weight_cycles,
                        .staging = pass->scratch,
                        .arrays = {NN_ARRAY(p->values, ITEM_FLOATS, NN_READ_WRITE),
                                   NN_ARRAY(p->gradient, ITEM_FLOATS, NN_READ),
                                   NN_ARRAY(p->moments[0], ITEM_FLOATS, NN_READ_WRITE),
                                   NN_ARRAY(p->moments[1], ITEM_FLOATS, NN_READ_WRITE)},
                    });
    if (o.shared < size_of(p)) nn_pool_run_once(&pass->pool, update_rest, &o);
}
