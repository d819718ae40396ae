/* Checks each fast kernel against the plain one. Both run on the same random memory, and all that
 * either could write is compared, so a write past an edge shows as well as a wrong value.
 *
 * The inputs are multiples of 1/64 up to 2, so every sum is exact in any order, fused or not, and
 * the two must agree exactly. */
#include "draws.h"
#include "int8_kernels.h"
#include "kernels.h"
#include "selftest.h"

#define ROWS 44u   /* more than a tile has */
#define STRIDE 44u /* two of the largest blocks, then two of the smallest, and an edge */

typedef struct {
    nn_real out[4 * STRIDE];
    nn_bfloat16 compact_out[2 * STRIDE];
    nn_term terms[ROWS + 1];
} outputs;

typedef struct {
    nn_real in[ROWS * STRIDE], factors[2 * ROWS];
    nn_bfloat16 compact_in[2 * STRIDE];
    _Alignas(16) outputs start;
    _Alignas(16) outputs plain;
    _Alignas(16) outputs fast;
    uint32_t noise;
} bench;

/* Calls one kernel with k rows (or terms) and n columns. */
typedef void (*trial)(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k, uint32_t n);

static void try_multiply(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                         uint32_t n) {
    set->multiply(&(nn_pair_matmul){o->out, b->factors, b->in, STRIDE, STRIDE, k, n, 0});
    set->multiply(&(nn_pair_matmul){o->out + STRIDE, b->factors, b->in, STRIDE, STRIDE, k, n, 1});
}

static void try_combine(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                        uint32_t n) {
    (void)b;
    set->combine(o->out, o->terms, k - 1, n, false);
    set->combine(o->out + STRIDE, o->terms, k - 1, n, true);
}

static void try_dots(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k, uint32_t n) {
    set->dots(o->terms, k - 1, b->factors, n);
}

static void try_madd_rows(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                          uint32_t n) {
    set->madd_rows(o->out, b->factors, b->in, b->in + k * STRIDE, n);
    set->madd_rows(o->out + STRIDE, b->factors, b->in, o->out + STRIDE, n);
}

static void try_nonzero(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                        uint32_t n) {
    uint32_t count = set->nonzero(o->terms, b->in + k, k, b->in, STRIDE, n);
    o->out[0] = (nn_real)count;
    if (count < n) o->terms[count] = b->start.terms[count]; /* It may have been used as scratch. */
}

static void try_interleave(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                           uint32_t n) {
    set->interleave(o->out, b->in + 1, b->in + k + 2, k, n);
    set->interleave(o->out + 2 * STRIDE, b->in + k, b->in + STRIDE, 1, n);
}

static void try_interleave_compact(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                                   uint32_t n) {
    (void)k;
    set->interleave_compact(o->out, b->compact_in, b->compact_in + STRIDE, n);
}

static void try_copy(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k, uint32_t n) {
    set->copy(o->out, b->in + k * STRIDE, n);
    set->copy_compact(o->out + STRIDE, b->compact_in, n);
}

static void try_accumulate(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                           uint32_t n) {
    set->accumulate(o->out, b->in + k * STRIDE, n, NN_REAL(0.875));
    set->accumulate_compact(o->compact_out, b->in + k * STRIDE, n, NN_REAL(0.875), b->noise * k,
                            NN_GOLDEN * k);
}

/* The blocks are aligned for some shapes, and not for others. */
static void try_blocks(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                       uint32_t n) {
    uint32_t rows = k % 9 + 1, columns = n % 16, skew = k % 3 == 2;
    set->copy_block(&(nn_block){o->out + skew, b->in, 16, STRIDE, rows, columns});
    set->add_block(&(nn_block){o->out + 16, b->in + skew, 16, STRIDE, rows, columns});
    set->copy_block(&(nn_block){o->out + 8, NULL, 32, 0, rows / 2, columns / 2});
    set->add_block(&(nn_block){o->out, b->in + skew, STRIDE, 0, 2, n});
}

static void try_move_blocks(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                            uint32_t n) {
    nn_block first = {o->out, b->in + (k % 5 == 4), 12, STRIDE, k % 4, n % 12 + 1};
    set->move_blocks(&(nn_blocks){first, n % 3 + 2, 40, 4 * STRIDE, k / 2 % 2});
}

static void try_transpose_block(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                                uint32_t n) {
    set->transpose_block(&(nn_block){o->out, b->in + (k % 4 == 3), 12, STRIDE, k % 13, n % 14});
}

static void try_sum_window(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                           uint32_t n) {
    nn_grid rising = {b->in, 5 * STRIDE, STRIDE}, falling = {b->in + 40 * STRIDE, -48, -8};
    set->sum_window(
        &(nn_window_sum){o->out, rising, falling, k % 3 + 1, k % 4 + 1, (n % 5 + 1) * NN_LANES});
}

/* Adam's results are not exact, but every set of kernels rounds them in the same way. */
static void try_adam(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k, uint32_t n) {
    _Alignas(16) float arrays[4][STRIDE / 4 + 1];
    n %= STRIDE / 4 + 2;
    for (uint32_t i = 0; i < n; i++) {
        for (uint32_t a = 0; a < 4; a++) arrays[a][i] = (float)b->in[k * a + i];
        arrays[2][i] *= arrays[2][i];
    }
    set->adam(&(nn_adam){arrays[0], arrays[1], arrays[2], arrays[3], 0.1f, 0.01f, 0.3f, 0.02f}, n);
    for (uint32_t i = 0; i < n; i++)
        for (uint32_t a = 0; a < 4; a++) o->out[a * STRIDE + i] = arrays[a][i];
}

/* The curves are not exact either, but are rounded alike. The inputs reach past their limits. */
static void try_curves(const nn_kernel_set *set, const bench *b, outputs *o, uint32_t k,
                       uint32_t n) {
    _Alignas(16) float in[STRIDE / 4 + 1], out[STRIDE / 4 + 1], gated[STRIDE / 4 + 1];
    nn_curve curve = (nn_curve)(k % NN_CURVES);
    n = n % 8 + 5;
    for (uint32_t i = 0; i < n; i++) in[i] = (float)b->in[k * STRIDE + i] * (i == 2 ? 44 : 3);
    set->curve(curve, out, in, k % 2 ? in : NULL, n);
    set->rectify(gated, out, in, n);
    for (uint32_t i = 0; i < n; i++) o->out[i] = out[i], o->out[STRIDE + i] = gated[i];
}

static const struct {
    const char *name;
    trial run;
} trials[] = {
    {"multiply", try_multiply},
    {"combine", try_combine},
    {"dots", try_dots},
    {"madd_rows", try_madd_rows},
    {"nonzero", try_nonzero},
    {"interleave", try_interleave},
    {"interleave_compact", try_interleave_compact},
    {"copy", try_copy},
    {"accumulate", try_accumulate},
    {"blocks", try_blocks},
    {"move_blocks", try_move_blocks},
    {"transpose_block", try_transpose_block},
    {"sum_window", try_sum_window},
    {"adam", try_adam},
    {"curves", try_curves},
};

/* These shapes cover every count of terms up to two groups of eight, a vocabulary of 31, and a
 * whole tile. They also cover every remainder of the columns, on both sides of each block size. */
static const uint8_t shapes[][2] = {
    {1, 1},   {1, 20},  {2, 3},   {2, 4},   {3, 5},  {4, 8},   {5, 7},   {6, 15},
    {7, 16},  {8, 17},  {9, 6},   {10, 9},  {11, 2}, {12, 12}, {13, 31}, {14, 4},
    {15, 33}, {16, 10}, {17, 32}, {18, 43}, {31, 8}, {32, 5},  {40, 23}, {41, 40},
};

static nn_real coarse(uint32_t key, uint32_t i) {
    return (nn_real)((int32_t)(nn_draw(key, i) & 255) - 128) / 64;
}

static void fill_bench(bench *b, uint32_t seed) {
    uint32_t key = nn_draw_key(seed, NN_STREAM_SELFTESTS, 1), next = 0;
    for (uint32_t i = 0; i < ROWS * STRIDE; i++)
        b->in[i] = nn_draw(key, next++) % 4 == 0 ? 0 : coarse(key, next++);
    for (uint32_t i = 0; i < 2 * ROWS; i++) b->factors[i] = coarse(key, next++);
    for (uint32_t i = 0; i < 4 * STRIDE; i++) b->start.out[i] = coarse(key, next++);
    for (uint32_t i = 0; i < 2 * STRIDE; i++) {
        b->compact_in[i] = nn_rounded(coarse(key, next++), 0);
        b->start.compact_out[i] = nn_rounded(coarse(key, next++), 0);
    }
    for (uint32_t i = 0; i <= ROWS; i++)
        b->start.terms[i] = (nn_term){coarse(key, next++), b->in + i * 7 % ROWS * STRIDE};
    b->noise = nn_draw(key, next);
}

/* This is not inlined, or a compiler would keep all of one side on the stack. */
__attribute__((noinline)) static uint32_t count_differences(const outputs *a, const outputs *b) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < 4 * STRIDE; i++) count += a->out[i] != b->out[i];
    for (uint32_t i = 0; i < 2 * STRIDE; i++) count += a->compact_out[i] != b->compact_out[i];
    for (uint32_t i = 0; i <= ROWS; i++)
        count += (a->terms[i].factor != b->terms[i].factor) + (a->terms[i].row != b->terms[i].row);
    return count;
}

/* A comparison that missed an output would pass, so it must find all of them changed here. */
static bool comparison_is_blind(bench *b) {
    __builtin_memset(&b->fast, UINT8_MAX, sizeof b->fast);
    return count_differences(&b->start, &b->fast) != 6 * STRIDE + 2 * (ROWS + 1);
}

/* The sum is of the bits of 1 + |x|, so an error counts in 2^-23 of x, or of 1 if x is smaller. */
void nn_selftest_add(nn_selftest_checksums *checksums, const void *words, uint32_t bytes) {
    const uint32_t infinity = 0x7F800000u; /* It stands for NaN too, whose bits are not portable. */
    for (uint32_t at = 0, word; checksums && at < bytes; at += sizeof word) {
        __builtin_memcpy(&word, (const uint8_t *)words + at, sizeof word);
        uint32_t magnitude = (word & INT32_MAX) < infinity ? word & INT32_MAX : infinity;
        uint32_t size = nn_bits_of(1 + nn_float_of(magnitude)) - nn_bits_of(1);
        uint32_t *hash = &checksums->trials[checksums->count].hash;
        *hash = nn_draw(*hash, word);
        checksums->trials[checksums->count].sum += word >> 31 ? -size : size;
    }
}

/* A term's row is added as an index, because its address differs from board to board. */
static void add_outputs(nn_selftest_checksums *checksums, const bench *b) {
    nn_selftest_add(checksums, b->plain.out, sizeof b->plain.out);
    nn_selftest_add(checksums, b->plain.compact_out, sizeof b->plain.compact_out);
    for (uint32_t i = 0; checksums && i <= ROWS; i++) {
        nn_real term[] = {b->plain.terms[i].factor,
                          (nn_real)(int32_t)(b->plain.terms[i].row - b->in)};
        nn_selftest_add(checksums, term, sizeof term);
    }
}

nn_selftest_result nn_selftest_kernels(const nn_platform *platform, uint32_t seed,
                                       nn_selftest_checksums *checksums) {
    bench *b = platform->memory.alloc(HIL_INTERNAL, sizeof *b);
    if (!b) return nn_selftest_no_memory();
    fill_bench(b, seed);
    nn_selftest_result result = nn_selftest_begin(0);
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        for (size_t j = 0; j < sizeof shapes / sizeof *shapes; j++) {
            b->plain = b->fast = b->start;
            trials[i].run(&nn_plain_kernels, b, &b->plain, shapes[j][0], shapes[j][1]);
            trials[i].run(&nn_fast_kernels, b, &b->fast, shapes[j][0], shapes[j][1]);
            nn_selftest_note(&result, (nn_real)count_differences(&b->plain, &b->fast),
                             trials[i].name);
            add_outputs(checksums, b);
        }
        nn_selftest_end_trial(checksums);
    }
    nn_selftest_note(&result, comparison_is_blind(b), "control");
    platform->memory.free(b);
    nn_selftest_result int8 = nn_selftest_int8_kernels(platform, seed, checksums);
    if (int8.cases == 0) return int8;
    result.cases += int8.cases - 1;
    nn_selftest_note(&result, int8.worst, int8.where);
    return nn_selftest_end(result);
}

static bool fell_back;

const nn_kernel_set *nn_trusted_kernels(void) {
    return fell_back ? &nn_plain_kernels : &nn_fast_kernels;
}

const char *nn_kernels_boot(const nn_platform *platform) {
    fell_back = !nn_selftest_kernels(platform, 1, NULL).passed;
    if (nn_trusted_kernels() != &nn_fast_kernels ||
        nn_trusted_int8_kernels() != &nn_fast_int8_kernels)
        return "fallback";
#if NN_XTENSA_KERNELS
    return "xtensa";
#else
    return "c";
#endif
}
