#include "byte_runs.h"

#include "elementwise.h"
#include "nn/int8_kernels.h"

typedef uint16_t __attribute__((may_alias)) halfword;
typedef uint32_t __attribute__((may_alias)) word;

NN_SPECIALIZED uint32_t load(int32_t size, const int8_t *at) {
    return size == 4 ? *(const word *)at : size == 2 ? *(const halfword *)at : (uint8_t)*at;
}

NN_SPECIALIZED void store(int32_t size, int8_t *at, uint32_t value) {
    if (size == 4) *(word *)at = value;
    if (size == 2) *(halfword *)at = (uint16_t)value;
    if (size == 1) *at = (int8_t)value;
}

/* Copies `n` pieces of `size` bytes from each run. They go in pairs, so that none is used just
 * after its load. */
NN_SPECIALIZED void copy_pieces(int32_t size, int32_t n, int8_t *to, const int8_t *from,
                                nn_byte_runs r) {
    for (int32_t left = r.count;; to += r.to_step, from += r.from_step) {
        NN_UNROLL(4)
        for (int32_t at = 0; at < n * size; at += 2 * size) {
            uint32_t first = load(size, from + at);
            if (n > 1) store(size, to + at + size, load(size, from + at + size));
            store(size, to + at, first);
        }
        if (--left == 0) return;
    }
}

NN_SPECIALIZED void copy_by(int32_t size, int8_t *to, const int8_t *from, nn_byte_runs r) {
    for (; r.length >= 8 * size; r.length -= 8 * size, to += 8 * size, from += 8 * size)
        copy_pieces(size, 8, to, from, r);
    if (r.length & 4 * size) copy_pieces(size, 4, to, from, r), to += 4 * size, from += 4 * size;
    if (r.length & 2 * size) copy_pieces(size, 2, to, from, r), to += 2 * size, from += 2 * size;
    if (r.length & size) copy_pieces(size, 1, to, from, r);
}

static __attribute__((noinline)) void copy_vectors(int8_t *to, const int8_t *from,
                                                   const nn_byte_runs *r) {
    const nn_int8_kernel_set *kernels = nn_trusted_int8_kernels();
    for (int32_t i = 0; i < r->count; i++)
        kernels->copy(to + i * r->to_step, from + i * r->from_step, (uint32_t)r->length);
}

void nn_copy_runs(int8_t *to, const int8_t *from, const nn_byte_runs *runs) {
    nn_byte_runs r = *runs;
    uintptr_t bits =
        (uintptr_t)to | (uintptr_t)from | (uint32_t)(r.length | r.to_step | r.from_step);
    if (bits & 1)
        copy_by(1, to, from, r);
    else if (bits & 2)
        copy_by(2, to, from, r);
    else if (bits % NN_INT8_LANES || r.length <= 32)
        copy_by(4, to, from, r);
    else
        copy_vectors(to, from, runs);
}
