#include "strided.h"

#include "elementwise.h"

#define ELEMENT_CYCLES 7u
#define SHORT_ROW 8u

/* Each operation makes one value from up to three operands. */
typedef enum {
    X_ITSELF,
    MINUS_X,
    X_PLUS_Y,
    X_MINUS_Y,
    X_TIMES_Y,
    X_OVER_Y,
    X_IF_Y,
    DIVISOR_SLOPE
} operation;

enum { OUT, X, Y, Z, OPERANDS };

typedef struct {
    uint32_t size;
    int32_t steps[OPERANDS];
} axis;

/* A walk visits the positions of its axes. The first axis is the one that the workers divide. */
typedef struct {
    operation op;
    bool add;
    uint32_t rank;
    axis axes[NN_MAX_AXES + 1];
    float *starts[OPERANDS]; /* Only that of OUT is written. An unused operand repeats X. */
    const uint32_t *tables[OPERANDS];
} walk;

NN_SPECIALIZED float compute(operation op, const float *x, const float *y, const float *z) {
    switch (op) {
    case X_ITSELF:
        return *x;
    case MINUS_X:
        return -*x;
    case X_PLUS_Y:
        return *x + *y;
    case X_MINUS_Y:
        return *x - *y;
    case X_TIMES_Y:
        return *x * *y;
    case X_OVER_Y:
        return *x / *y;
    case X_IF_Y:
        return *y == 0 ? 0 : *x;
    case DIVISOR_SLOPE:
        return -*x * (*y / *z / *z);
    }
    return 0;
}

NN_SPECIALIZED void compute_row(operation op, bool add, uint32_t lanes, const axis *row,
                                float *const at[OPERANDS]) {
    float *out = at[OUT];
    const float *x = at[X], *y = at[Y], *z = at[Z];
    ptrdiff_t out_step = row->steps[OUT], x_step = row->steps[X], y_step = row->steps[Y];
    ptrdiff_t z_step = row->steps[Z];
    uint32_t left = row->size;
    for (; lanes > 1 && left >= lanes; left -= lanes) {
        float values[NN_LANES];
        NN_EACH_LANE(i, lanes) values[i] = compute(op, x, y, z), x += x_step, y += y_step;
        NN_EACH_LANE(i, lanes) *out = add ? *out + values[i] : values[i], out += out_step;
    }
    for (; left > 0; left--, out += out_step, x += x_step, y += y_step, z += z_step)
        *out = add ? *out + compute(op, x, y, z) : compute(op, x, y, z);
}

static void run_row(const walk *k, const axis *row, float *const at[OPERANDS]) {
    if (k->op == X_ITSELF && !k->add)
        compute_row(X_ITSELF, false, NN_LANES, row, at);
    else if (k->op == X_ITSELF)
        compute_row(X_ITSELF, true, NN_LANES, row, at);
    else if (k->op == X_PLUS_Y)
        compute_row(X_PLUS_Y, false, NN_LANES, row, at);
    else if (k->op == X_TIMES_Y && !k->add)
        compute_row(X_TIMES_Y, false, NN_LANES, row, at);
    else if (k->op == X_TIMES_Y)
        compute_row(X_TIMES_Y, true, NN_LANES, row, at);
    else
        compute_row(k->op, k->add, 1, row, at);
}

static void run_row_by_tables(const walk *k, const axis *row, float *const at[OPERANDS],
                              uint32_t position) {
    for (uint32_t i = 0; i < row->size; i++) {
        float *element[OPERANDS];
        for (unsigned o = 0; o < OPERANDS; o++)
            element[o] = at[o] + (k->tables[o] ? (int32_t)k->tables[o][position + i]
                                               : (int32_t)i * row->steps[o]);
        float value = compute(k->op, element[X], element[Y], element[Z]);
        *element[OUT] = k->add ? *element[OUT] + value : value;
    }
}

static bool has_tables(const walk *k) {
    return k->tables[OUT] || k->tables[X] || k->tables[Y] || k->tables[Z];
}

/* Runs the last two axes with one kernel, if they copy, add or transpose a block of a matrix. */
static bool run_block(nn_worker *w, const walk *k, float *const at[OPERANDS]) {
    const axis *down = &k->axes[k->rank - 2], *across = down + 1;
    if (across->steps[X] != 1 && down->steps[X] == 1) down++, across--;
    bool transposes = across->steps[OUT] != 1;
    const axis *to_rows = transposes ? across : down, *to_columns = transposes ? down : across;
    if (k->op != X_ITSELF || across->steps[X] != 1 || down->steps[X] < 0 ||
        (transposes && k->add) || to_columns->steps[OUT] != 1 ||
        (to_rows->size > 1 && to_rows->steps[OUT] < (int32_t)to_columns->size))
        return false;
    nn_block block = {
        at[OUT],    at[X],       (uint32_t)to_rows->steps[OUT], (uint32_t)down->steps[X],
        down->size, across->size};
    const nn_kernel_set *set = w->kernels;
    (transposes ? set->transpose_block : k->add ? set->add_block : set->copy_block)(&block);
    return true;
}

/* Runs the last two axes. `position` counts the positions that came before in this example. */
static void run_plane(nn_worker *w, const walk *k, float *const start[OPERANDS],
                      uint32_t position) {
    const axis *rows = &k->axes[k->rank - 2], *row = rows + 1;
    bool by_tables = has_tables(k);
    if (!by_tables && run_block(w, k, start)) return;
    float *at[OPERANDS] = {start[OUT], start[X], start[Y], start[Z]};
    for (uint32_t i = 0; i < rows->size; i++) {
        if (by_tables)
            run_row_by_tables(k, row, at, position + i * row->size);
        else
            run_row(k, row, at);
        NN_EACH_LANE(o, OPERANDS) at[o] += rows->steps[o];
    }
}

/* Runs the part of a walk that lies at one position of its first axis. */
static void run_slice(nn_worker *w, const walk *k, uint32_t slice) {
    uint32_t indices[NN_MAX_AXES] = {0};
    uint32_t plane = k->axes[k->rank - 2].size * k->axes[k->rank - 1].size;
    float *at[OPERANDS];
    for (unsigned o = 0; o < OPERANDS; o++)
        at[o] = k->starts[o] + (int32_t)slice * k->axes[0].steps[o];
    for (uint32_t position = 0;; position += plane) {
        run_plane(w, k, at, position);
        uint32_t level = k->rank - 3;
        for (; level > 0 && ++indices[level] == k->axes[level].size; level--) {
            const axis *done = &k->axes[level];
            indices[level] = 0;
            NN_EACH_LANE(o, OPERANDS) at[o] -= (int32_t)(done->size - 1) * done->steps[o];
        }
        if (level == 0) return;
        NN_EACH_LANE(o, OPERANDS) at[o] += k->axes[level].steps[o];
    }
}

static void run_slices(nn_worker *w, const void *operands, nn_span slices, const nn_view *views) {
    (void)views;
    for (uint32_t slice = slices.first; slice < nn_end_of(slices); slice++)
        run_slice(w, operands, slice);
}

static void run_all_slices(nn_worker *w, const void *operands) {
    run_slices(w, operands, (nn_span){0, ((const walk *)operands)->axes[0].size}, NULL);
}

/* ---- Operands that are all dense need no walk, and can be staged through internal RAM. ---- */

NN_SPECIALIZED void compute_dense(operation op, uint32_t count, float *out, const float *x,
                                  const float *y) {
    for (const float *end = x + count; x < end; out += NN_LANES, x += NN_LANES, y += NN_LANES) {
        float values[NN_LANES];
        NN_EACH_LANE(i, NN_LANES) values[i] = compute(op, x + i, y + i, y);
        NN_EACH_LANE(i, NN_LANES) out[i] = values[i];
    }
}

static void run_dense(nn_worker *w, const void *operands, nn_span elements, float *out,
                      const float *x, const float *y) {
    operation op = *(const operation *)operands;
    if (!x)
        w->kernels->copy_block(&(nn_block){out, NULL, 0, 0, 1, elements.count});
    else if (op == X_ITSELF)
        w->kernels->copy(out, x, elements.count);
    else if (op == X_PLUS_Y)
        compute_dense(X_PLUS_Y, elements.count, out, x, y);
    else
        compute_dense(X_TIMES_Y, elements.count, out, x, y);
}

static void dense(nn_pass *pass, operation op, uint32_t size, float *out, const float *x,
                  const float *y) {
    nn_elementwise_run(pass, &(nn_elementwise){run_dense, &op, size, ELEMENT_CYCLES, out, x, y});
}

static bool is_dense(const walk *k) {
    bool supported = k->op == X_ITSELF || k->op == X_PLUS_Y || (k->op == X_TIMES_Y && !k->add);
    if (!supported || k->rank > 2 || has_tables(k)) return false;
    for (unsigned o = 0; o < OPERANDS; o++)
        if (k->axes[1].steps[o] != 1 || k->axes[0].steps[o] != (int32_t)k->axes[1].size ||
            (uintptr_t)k->starts[o] % 16)
            return false;
    return true;
}

/* ---- Planning a walk ---- */

/* With NULL strides, an operand is dense. */
typedef struct {
    const float *at;
    const nn_strides *strides;
} operand;

static nn_strides dense_strides(const uint32_t *sizes) {
    nn_strides strides = {.example = 1};
    for (uint32_t i = NN_MAX_AXES; i-- > 0;) {
        strides.axes[i] = (int32_t)strides.example;
        strides.example *= nn_max(sizes[i], 1);
    }
    return strides;
}

/* Appends an axis, or merges it into the one before if every operand runs on through both. */
static void append_axis(walk *k, axis next) {
    axis *last = &k->axes[k->rank - 1];
    bool merges = k->rank > 1;
    for (unsigned o = 0; o < OPERANDS; o++)
        merges &= last->steps[o] == (int32_t)next.size * next.steps[o];
    if (merges)
        next.size *= last->size;
    else
        k->rank++;
    k->axes[k->rank - 1] = next;
}

static void plan_walk(walk *k, uint32_t examples, const uint32_t *sizes, const operand *operands) {
    nn_strides whole = dense_strides(sizes);
    const nn_strides *strides[OPERANDS];
    k->rank = 1;
    k->axes[0].size = examples;
    for (unsigned o = 0; o < OPERANDS; o++) {
        const operand *given = &operands[operands[o].at ? o : X];
        strides[o] = given->strides ? given->strides : &whole;
        k->starts[o] = (float *)given->at + strides[o]->offset;
        k->tables[o] = strides[o]->table;
        k->axes[0].steps[o] = (int32_t)strides[o]->example;
    }
    for (uint32_t i = 0; i < NN_MAX_AXES; i++) {
        axis next = {.size = sizes[i]};
        if (next.size <= 1) continue;
        for (unsigned o = 0; o < OPERANDS; o++)
            next.steps[o] = k->tables[o] ? 0 : strides[o]->axes[i];
        append_axis(k, next);
    }
    if (k->rank == 1) append_axis(k, (axis){1, {1, 1, 1, 1}});
}

/* Starting a row costs as much as several elements, so a short last axis gives way to a longer. */
static void lengthen_rows(walk *k) {
    axis *last = &k->axes[k->rank - 1], row = *last;
    if (row.size >= SHORT_ROW || last[-1].size <= row.size) return;
    last[0] = last[-1];
    last[-1] = row;
}

static void run(nn_pass *pass, operation op, nn_write_mode mode, const uint32_t *sizes,
                const operand operands[OPERANDS]) {
    walk k = {.op = op, .add = mode == NN_ADD};
    plan_walk(&k, pass->examples, sizes, operands);
    if (is_dense(&k)) {
        const float *y = k.add ? k.starts[OUT] : op == X_ITSELF ? NULL : k.starts[Y];
        dense(pass, k.add ? X_PLUS_Y : op, k.axes[1].size, k.starts[OUT], k.starts[X], y);
        return;
    }
    if (k.rank == 2)
        k.axes[k.rank++] = k.axes[1], k.axes[1] = (axis){1, {0}}; /* a plane of one row */
    if (!has_tables(&k)) lengthen_rows(&k);
    /* All examples add to a parameter's gradient, and a table may lie in flash. */
    if (k.axes[0].steps[OUT] == 0 || has_tables(&k)) {
        nn_pool_run_once(&pass->pool, run_all_slices, &k);
        return;
    }
    if (pass->examples == 1 && !k.add && k.rank > 3) { /* The workers divide the next axis. */
        k.rank--;
        for (uint32_t i = 0; i < k.rank; i++) k.axes[i] = k.axes[i + 1];
    }
    nn_loop_run(&pass->pool, &(nn_loop){
                                 .work = run_slices,
                                 .operands = &k,
                                 .items = k.axes[0].size,
                                 .arrays = {NN_SHARED(k.starts[OUT]), NN_SHARED(k.starts[X]),
                                            NN_SHARED(k.starts[Y]), NN_SHARED(k.starts[Z])},
                             });
}

void nn_copy_forward(nn_pass *pass, const nn_copy *layer, float *out, const float *in) {
    run(pass, X_ITSELF, NN_REPLACE, layer->sizes,
        (operand[OPERANDS]){{out, &layer->out}, {in, &layer->in}});
}

void nn_copy_backward(nn_pass *pass, const nn_copy *layer, float *d_in, nn_write_mode mode,
                      const float *d_out) {
    run(pass, X_ITSELF, mode, layer->sizes,
        (operand[OPERANDS]){{d_in, &layer->in}, {d_out, &layer->out}});
}

/* The forward pass has x = a and y = b. The gradient of a has x = d_out and y = b, and that of b
 * has x = d_out, y = a and z = b. */
static const struct {
    operation forward, d_a, d_b;
} operations[] = {
    [NN_SUM] = {X_PLUS_Y, X_ITSELF, X_ITSELF},
    [NN_DIFFERENCE] = {X_MINUS_Y, X_ITSELF, MINUS_X},
    [NN_PRODUCT] = {X_TIMES_Y, X_TIMES_Y, X_TIMES_Y},
    [NN_QUOTIENT] = {X_OVER_Y, X_OVER_Y, DIVISOR_SLOPE},
    [NN_MASKED] = {.forward = X_IF_Y, .d_a = X_IF_Y},
};

void nn_binary_forward(nn_pass *pass, const nn_binary *layer, float *out, const float *a,
                       const float *b) {
    run(pass, operations[layer->kind].forward, NN_REPLACE, layer->sizes,
        (operand[OPERANDS]){{out, NULL}, {a, &layer->a}, {b, &layer->b}});
}

void nn_binary_backward_a(nn_pass *pass, const nn_binary *layer, float *d_a, nn_write_mode mode,
                          const float *d_out, const float *b) {
    run(pass, operations[layer->kind].d_a, mode, layer->sizes,
        (operand[OPERANDS]){{d_a, &layer->a}, {d_out, NULL}, {b, &layer->b}});
}

void nn_binary_backward_b(nn_pass *pass, const nn_binary *layer, float *d_b, nn_write_mode mode,
                          const float *d_out, const float *a, const float *b) {
    run(pass, operations[layer->kind].d_b, mode, layer->sizes,
        (operand[OPERANDS]){{d_b, &layer->b}, {d_out, NULL}, {a, &layer->a}, {b, &layer->b}});
}

void nn_zero(nn_pass *pass, float *out, uint32_t size) {
    dense(pass, X_ITSELF, size, out, NULL, NULL);
}

void nn_accumulate(nn_pass *pass, float *sums, const float *in, uint32_t size) {
    dense(pass, X_PLUS_Y, size, sums, in, sums);
}
