#include "tensor.h"

static uint32_t stored_rows(uint32_t rows) { return rows == 1 ? 1 : nn_in_lanes(rows); }

nn_int8_tensor nn_int8_tensor_place(hil_arena *a, uint32_t rows, uint32_t columns,
                                    uint32_t slice_columns, float scale,
                                    nn_int8_optimizer optimizer) {
    nn_int8_tensor t = {
        .rows = rows, .columns = columns, .stride = nn_in_lanes(slice_columns), .scale = scale};
    uint32_t count = stored_rows(rows) * nn_in_lanes(columns);
    t.index_step = columns;
    t.high = hil_arena_take(a, HIL_IN_PSRAM, count);
    t.low = hil_arena_take(a, HIL_IN_PSRAM, count);
    if (t.low) __builtin_memset(t.low, 128, count);
    if (optimizer == NN_OPTIMIZER_ADAM) t.moments = hil_arena_take(a, HIL_IN_PSRAM, 4 * count);
    return t;
}

/* Returns the columns of the slice that holds this one. */
static nn_span slice_of(const nn_int8_tensor *t, uint32_t column) {
    uint32_t first = column - column % t->stride;
    return (nn_span){first, nn_min(t->stride, t->columns - first)};
}

nn_span nn_weight_offsets(const nn_int8_tensor *t, uint32_t row, uint32_t column) {
    nn_span slice = slice_of(t, column);
    uint32_t start = slice.first * stored_rows(t->rows) + row * nn_in_lanes(slice.count);
    return (nn_span){start + column - slice.first, nn_end_of(slice) - column};
}

nn_int8_tensor nn_int8_tensor_view(const nn_int8_tensor *t, nn_span rows, nn_span columns) {
    nn_int8_tensor view = *t;
    uint32_t offset = nn_weight_offsets(t, rows.first, columns.first).first;
    view.stride = nn_in_lanes(slice_of(t, columns.first).count);
    view.high += offset;
    view.low += offset;
    if (t->moments) view.moments += offset;
    view.rows = rows.count;
    view.columns = columns.count;
    view.first_index += rows.first * t->index_step + columns.first;
    return view;
}

void nn_load_vector(nn_worker *w, nn_row16 *out, const nn_int8_tensor *t) {
    const nn_int8_kernel_set *k = w->int8->kernels;
    *out = (nn_row16){out->at, nn_in_lanes(t->columns), t->scale, 0};
    k->widen(out->at, t->high, t->low, out->length);
    out->peak = k->axpby(out->at, out->at, 1, out->at, 0, out->length, 0);
}

void nn_load_matrix_row(nn_worker *w, nn_row16 *out, const nn_int8_tensor *t, uint32_t row) {
    nn_row_unpack(w->int8->kernels, out, t->high + row * t->stride, t->stride, 256 * t->scale);
}

static uint32_t bytes_of_one(nn_tensor_array array) { return array == NN_TENSOR_WEIGHTS ? 2 : 4; }

static uint32_t elements(const nn_int8_tensor *t, nn_tensor_array array) {
    return array == NN_TENSOR_WEIGHTS || t->moments ? t->rows * t->columns : 0;
}

/* Advances *t to the tensor that holds element *index, and returns the contiguous run of elements
 * that starts there. */
static nn_span run_at(const nn_int8_tensor **t, nn_tensor_array array, uint32_t *index) {
    for (; *index >= elements(*t, array); ++*t) *index -= elements(*t, array);
    return nn_weight_offsets(*t, *index / (*t)->columns, *index % (*t)->columns);
}

void nn_int8_tensors_read(const nn_int8_tensor *t, nn_tensor_array array, uint32_t offset,
                          void *bytes, uint32_t length) {
    uint32_t size = bytes_of_one(array), index = offset / size;
    for (uint8_t *out = bytes, *end = out + length; out < end;) {
        nn_span run = run_at(&t, array, &index);
        for (uint32_t i = run.first; i < nn_end_of(run) && out < end; i++, index++) {
            uint32_t word =
                array == NN_TENSOR_WEIGHTS ? (uint32_t)nn_weight_at(t, i) : t->moments[i];
            for (uint32_t j = 0; j < size; j++) *out++ = (uint8_t)(word >> 8 * j);
        }
    }
}

void nn_int8_tensors_write(const nn_int8_tensor *t, nn_tensor_array array, uint32_t offset,
                           const void *bytes, uint32_t length) {
    uint32_t size = bytes_of_one(array), index = offset / size;
    for (const uint8_t *in = bytes, *end = in + length; in < end;) {
        nn_span run = run_at(&t, array, &index);
        for (uint32_t i = run.first; i < nn_end_of(run) && in < end; i++, index++) {
            uint32_t word = 0;
            for (uint32_t j = 0; j < size; j++) word |= (uint32_t)*in++ << 8 * j;
            if (array == NN_TENSOR_WEIGHTS)
                nn_set_weight_at(t, i, (int16_t)word);
            else
                t->moments[i] = word;
        }
    }
}
