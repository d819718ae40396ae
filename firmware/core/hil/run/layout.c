/* Gives a learner its memory from what its `layout` declares. The layout runs first to measure the
 * arena, and again to fill it. A table of the buffers, in the same arena, serves checkpoints. */
#include "hil/run/layout.h"

#include "hil/run/memory.h"
#include "hil/scalar.h"

/* Where there is PSRAM, this much internal RAM is left to the rest of the app. */
#define INTERNAL_RESERVE_BYTES (64u << 10)
#define TENSOR_ALIGNMENT 4u /* The protocol reads and writes an array at multiples of this. */

typedef struct {
    hil_tensor tensor;
    uint8_t *at;
    uint32_t bytes;
} buffer;

typedef struct {
    hil_arena arena;
    uint32_t count;
    buffer buffers[];
} buffer_table;

struct hil_layout {
    hil_arena arena;
    buffer_table *table; /* NULL while measuring */
    uint32_t count;
    uint64_t array_bytes[HIL_SCRATCH + 1];
    uint64_t params, params_before_last;
    hil_tensor last_weights;
    hil_placement placement;
};

static hil_shape shape_of(const hil_tensor *t) {
    return t->shape.rank ? t->shape : HIL_SHAPE(t->rows, t->columns);
}

/* `pointer` is the address of the learner's own pointer, whose type only the learner knows. */
static void declare(hil_layout *l, hil_tensor tensor, uint64_t offset, void *pointer) {
    uint32_t bytes = hil_buffer_bytes(tensor.dtype, shape_of(&tensor));
    void *at = hil_arena_buffer(&l->arena, l->placement, tensor.dtype, shape_of(&tensor));
    tensor.offset = (uint32_t)offset;
    if (l->table) {
        l->table->buffers[l->count] = (buffer){tensor, at, bytes};
        __builtin_memcpy(pointer, &at, sizeof at);
    }
    l->count++;
    l->array_bytes[tensor.array] = offset + bytes;
}

static void append(hil_layout *l, hil_tensor tensor, void *pointer) {
    if (tensor.array == HIL_WEIGHTS) {
        l->last_weights = tensor;
        l->params_before_last = l->params;
        l->params += hil_shape_elements(shape_of(&tensor));
    }
    uint64_t offset = hil_divide_up(l->array_bytes[tensor.array], TENSOR_ALIGNMENT);
    declare(l, tensor, offset * TENSOR_ALIGNMENT, pointer);
}

void hil_buffer(hil_layout *l, hil_role role, const char *name, void *pointer, hil_dtype dtype,
                hil_shape shape) {
    hil_shape leading = shape;
    leading.rank--;
    uint32_t rows = hil_shape_elements(leading), columns = shape.sizes[leading.rank];
    append(l, (hil_tensor){name, role, 0, rows, columns, dtype, shape}, pointer);
}

static hil_tensor float_matrix(hil_role role, const char *name, uint32_t rows, uint32_t columns) {
    return (hil_tensor){name, role, 0, rows, columns, HIL_FLOAT32, {0}};
}

void hil_weights(hil_layout *l, const char *name, float **values, uint32_t rows, uint32_t columns) {
    append(l, float_matrix(HIL_WEIGHTS, name, rows, columns), values);
}

void hil_state(hil_layout *l, const char *name, float **values, uint32_t rows, uint32_t columns) {
    append(l, float_matrix(HIL_STATE, name, rows, columns), values);
}

void hil_scratch(hil_layout *l, float **values, uint32_t count) {
    append(l, float_matrix(HIL_SCRATCH, "scratch", 1, count), values);
}

void hil_packed_weights(hil_layout *l, const char *name, void *pointer, uint32_t bytes,
                        uint32_t count) {
    hil_buffer(l, HIL_WEIGHTS, name, pointer, HIL_BYTES, HIL_SHAPE(bytes));
    l->params = l->params_before_last + count;
}

void hil_gradient(hil_layout *l, float **values) {
    hil_tensor gradient = l->last_weights;
    gradient.array = HIL_GRADIENTS;
    gradient.dtype = HIL_FLOAT32;
    uint64_t offset = l->params_before_last * sizeof(float), end = l->array_bytes[HIL_GRADIENTS];
    declare(l, gradient, offset > end ? offset : end, values);
}

void hil_place(hil_layout *l, hil_placement placement) { l->placement = placement; }

hil_arena *hil_layout_arena(hil_layout *l) { return &l->arena; }

static buffer_table *take_table(hil_arena *arena, uint32_t count) {
    return hil_arena_take(arena, HIL_IN_EITHER, sizeof(buffer_table) + count * sizeof(buffer));
}

static hil_layout measure_within(const hil_job *job, uint32_t internal_limit_bytes) {
    hil_layout l = {.arena = hil_arena_begin(internal_limit_bytes), .placement = HIL_IN_EITHER};
    job->hil->learner.layout(job, &l);
    take_table(&l.arena, l.count);
    return l;
}

/* The buffers that were given no placement are either all in internal RAM or all in PSRAM. */
static hil_layout measure(const hil_job *job) {
    hil_layout l = measure_within(job, UINT32_MAX);
    uint32_t room =
        job->internal_room_bytes ? job->internal_room_bytes : hil_memory_internal_room(job->hil);
    bool fits = (uint64_t)l.arena.bytes[HIL_INTERNAL] + INTERNAL_RESERVE_BYTES <= room;
    if (hil_large_heap(job->hil) == HIL_PSRAM) return fits ? l : measure_within(job, 0);
    /* On a board without PSRAM, a model of over 4 GiB is short of internal RAM like any other. */
    if (l.arena.spills) l.arena.bytes[HIL_INTERNAL] = UINT32_MAX, l.arena.bytes[HIL_PSRAM] = 0;
    return l;
}

static hil_plan plan(const hil_job *job) {
    hil_layout l = measure(job);
    hil_plan p = {
        .params = hil_saturated(l.params),
        .arrays = {{l.array_bytes[HIL_WEIGHTS], HIL_BYTES}, {l.array_bytes[HIL_STATE], HIL_BYTES}},
        .gradient_bytes = hil_saturated(l.array_bytes[HIL_GRADIENTS]),
        .heldout = job->dataset.shape[1],
    };
    for (hil_heap heap = 0; heap < HIL_HEAPS; heap++)
        if (l.arena.bytes[heap] > HIL_ARENA_BLOCK_BYTES) p.heap_bytes[heap] = l.arena.bytes[heap];
    return p;
}

static hil_allocator allocator_of(const hil_job *job) {
    return (hil_allocator){job->hil->platform.alloc, job->hil->platform.free};
}

static void *create(const hil_job *job) {
    hil_layout measured = measure(job), l = {.arena = measured.arena, .placement = HIL_IN_EITHER};
    if (!hil_arena_allocate(&l.arena, allocator_of(job))) return NULL;
    l.table = take_table(&l.arena, measured.count);
    job->hil->learner.layout(job, &l);
    l.table->arena = l.arena;
    l.table->count = l.count;
    return l.table;
}

static void destroy(const hil_job *job) {
    const buffer_table *table = job->model;
    hil_arena_free(table->arena, allocator_of(job));
}

static bool intact(const hil_job *job) {
    const buffer_table *table = job->model;
    return hil_arena_guards_intact(&table->arena);
}

void hil_layout_clear(const hil_job *job) {
    const buffer_table *table = job->model;
    for (const buffer *each = table->buffers; each < table->buffers + table->count; each++)
        __builtin_memset(each->at, 0, each->bytes);
}

/* Copies a range of an array, which may span several buffers. It is copied out to `to`, or if that
 * is NULL, in from `from`. */
static void copy(const hil_job *job, uint32_t array, uint32_t offset, uint32_t length, uint8_t *to,
                 const uint8_t *from) {
    const buffer_table *table = job->model;
    for (const buffer *each = table->buffers; each < table->buffers + table->count; each++) {
        const hil_tensor *t = &each->tensor;
        uint32_t first = hil_max(offset, t->offset),
                 end = hil_min(offset + length, t->offset + each->bytes);
        if (t->array != array || first >= end) continue;
        uint8_t *inside = each->at + (first - t->offset);
        if (to)
            __builtin_memcpy(to + (first - offset), inside, end - first);
        else
            __builtin_memcpy(inside, from + (first - offset), end - first);
    }
}

/* The gaps between tensors read as zeros, and so does a gradient that was never declared. */
static void read_array(const hil_job *job, uint32_t array, uint32_t offset, void *bytes,
                       uint32_t length) {
    __builtin_memset(bytes, 0, length);
    copy(job, array, offset, length, bytes, NULL);
}

static void write_array(const hil_job *job, uint32_t array, uint32_t offset, const void *bytes,
                        uint32_t length) {
    copy(job, array, offset, length, NULL, bytes);
}

static bool tensor(const hil_job *job, uint32_t index, hil_tensor *found) {
    const buffer_table *table = job->model;
    for (const buffer *each = table->buffers; each < table->buffers + table->count; each++) {
        *found = each->tensor;
        if (found->array != HIL_SCRATCH && index-- == 0) return true;
    }
    return false;
}

void hil_layout_complete(hil_learner *learner) {
    learner->plan = plan;
    learner->create = create;
    learner->destroy = destroy;
    learner->read = read_array;
    learner->write = write_array;
    learner->tensor = tensor;
    learner->intact = intact;
}
