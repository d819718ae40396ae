/* The fast row kernels, and the check that they must pass before they are used. */
#include "nn/draws.h"
#include "nn/target.h"
#include "row_kernels.h"

#if NN_XTENSA_KERNELS

_Static_assert(offsetof(int4_rows, group_shift) == 28, "the assembly reads int4_rows");

void llama_xtensa_int4_matmul(const int4_rows *p);
void llama_xtensa_mix(int16_t *out, const int8_t *rows, uint32_t stride, const mix_weight *weights,
                      uint32_t count, uint32_t half, const int8_t *last_rows);
void llama_xtensa_rescale(float *out, const row_sum *sums, const float *scales, float factor,
                          uint32_t n);
void llama_xtensa_to_int8(int8_t *out, const float *in, float factor, uint32_t n,
                          const float *rounders);
void llama_xtensa_to_int16(mix_weight *out, const float *in, float factor, uint32_t n,
                           const float *rounders);
float llama_xtensa_largest(const float *in, uint32_t bits, uint32_t n);
float llama_xtensa_multiply_rows(float *out, const float *a, const float *b, uint32_t n);
float llama_xtensa_affine(float *out, const float *in, float factor, float offset, uint32_t n);
float llama_xtensa_exp2(float *out, const float *in, float offset, float factor, uint32_t n,
                        const float *series);
void llama_xtensa_gate(float *out, const float *a, const float *b, const float *e, uint32_t n,
                       const float *ones);

static void to_int8(int8_t *out, const float *in, float factor, uint32_t n) {
    llama_xtensa_to_int8(out, in, factor, n, llama_row_rounders);
}

static void to_int16(mix_weight *out, const float *in, float factor, uint32_t n) {
    llama_xtensa_to_int16(out, in, factor, n, llama_row_rounders);
}

static float exp2_row(float *out, const float *in, float offset, float factor, uint32_t n) {
    return llama_xtensa_exp2(out, in, offset, factor, n, llama_exp2_series[0]);
}

static void gate(float *out, const float *a, const float *b, const float *e, uint32_t n) {
    llama_xtensa_gate(out, a, b, e, n, llama_row_ones);
}

static const row_kernel_set fast_row_kernels = {
    .int4_product = llama_xtensa_int4_matmul,
    .mix = llama_xtensa_mix,
    .rescale = llama_xtensa_rescale,
    .to_int8 = to_int8,
    .to_int16 = to_int16,
    .largest = llama_xtensa_largest,
    .multiply = llama_xtensa_multiply_rows,
    .affine = llama_xtensa_affine,
    .exp2 = exp2_row,
    .gate = gate,
};
#else
#define fast_row_kernels llama_plain_row_kernels
#endif

#define MAX_N 48u /* the longest row, and the most rows to mix, in the self-test */

/* The last of `values` holds a kernel's return value. Unwritten bytes are compared too. */
typedef union {
    _Alignas(16) float values[MAX_N + 8];
    int32_t sums[MAX_N];
    int16_t halves[MAX_N];
    int8_t codes[MAX_N];
} outcome;

typedef struct {
    _Alignas(16) float mixed[MAX_N], negative[MAX_N],
        powers[MAX_N]; /* all within 4 of 0, but powers */
    int32_t sums[MAX_N];
    int16_t weights[MAX_N];
    int8_t codes[MAX_N * 32];
    outcome plain, fast;
} test_buffers;

typedef enum {
    INT4_PRODUCT,
    MIX,
    RESCALE,
    TO_INT8,
    TO_INT16,
    LARGEST,
    MULTIPLY,
    AFFINE,
    EXP2,
    GATE,
    KERNELS
} kernel;

static void fill(test_buffers *b, uint32_t seed) {
    uint32_t key = nn_draw_key(seed, NN_STREAM_SELFTESTS, KERNELS), at = 0;
    for (uint32_t i = 0; i < MAX_N; i++) {
        b->mixed[i] = 8 * nn_draw_uniform(key, at++) - 4;
        b->negative[i] = -4 * nn_draw_uniform(key, at++);
        b->powers[i] = (float)(nn_draw(key, at++) >> i % 32) * 0x1p-8f;
        b->sums[i] = (int32_t)nn_draw(key, at++) >> i % 32;
        b->weights[i] = (int16_t)(nn_draw(key, at++) % ((1u << MIX_SHIFT) / MAX_N));
    }
    for (uint32_t i = 0; i < sizeof b->codes; i++) b->codes[i] = (int8_t)nn_draw(key, at++);
}

/* `size` is from 1 to MAX_N / MIX_LANES. */
static float run(const row_kernel_set *k, kernel which, const test_buffers *b, outcome *out,
                 uint32_t size) {
    uint32_t n = 8 * size - 4, odd = size % 2;
    switch (which) {
    case INT4_PRODUCT:
        k->int4_product(&(int4_rows){out->sums, (const uint8_t *)b->codes, b->codes + 701,
                                     b->codes + 1024, 7 - size, size, size + 1, size % 3});
        return 0;
    case MIX:
        k->mix(out->halves, b->codes, size > 2 ? 32 : 16, b->weights, MIX_LANES * size, odd,
               b->codes + 1280);
        return 0;
    case RESCALE:
        k->rescale(out->values, b->sums, b->mixed, b->negative[size], n);
        return 0;
    case TO_INT8:
        k->to_int8(out->codes, b->mixed, 31.75f, n);
        return 0;
    case TO_INT16:
        k->to_int16(out->halves, b->mixed, 8000, n);
        return 0;
    case LARGEST:
        for (uint32_t i = 0; i < MAX_N / 4; i++)
            out->values[i] = k->largest(b->mixed + 4 * i, SIGNED_BITS, 4);
        return k->largest(odd ? b->mixed : b->negative, size % 3 ? SIGNED_BITS : MAGNITUDE_BITS, n);
    case MULTIPLY:
        return k->multiply(out->values, b->mixed, b->negative, n);
    case AFFINE:
        return k->affine(out->values, b->mixed, b->negative[0], b->negative[size], n);
    case EXP2: /* the larger sizes pass both ends of its range */
        return k->exp2(out->values, b->mixed, b->negative[size] / 8, (float)(size * size * size),
                       n);
    default:
        k->gate(out->values, b->mixed, b->negative, b->powers, n);
        return 0;
    }
}

static bool fell_back;

const row_kernel_set *llama_trusted_row_kernels(void) {
    return fell_back ? &llama_plain_row_kernels : &fast_row_kernels;
}

nn_selftest_result llama_selftest_row_kernels(const nn_platform *platform, uint32_t seed,
                                              nn_selftest_checksums *checksums) {
    static const char *const names[KERNELS] = {"int4_product", "mix",     "rescale",  "to_int8",
                                               "to_int16",     "largest", "multiply", "affine",
                                               "exp2",         "gate"};
    test_buffers *b = platform->memory.alloc(HIL_INTERNAL, sizeof *b);
    if (!b) return nn_selftest_no_memory();
    fill(b, seed);
    nn_selftest_result result = nn_selftest_begin(0);
    for (kernel which = 0; which < KERNELS; which++) {
        for (uint32_t size = 1; size <= MAX_N / MIX_LANES; size++) {
            __builtin_memset(&b->plain, 0x55, sizeof b->plain);
            __builtin_memset(&b->fast, 0x55, sizeof b->fast);
            b->plain.values[MAX_N + 7] = run(&llama_plain_row_kernels, which, b, &b->plain, size);
            b->fast.values[MAX_N + 7] = run(&fast_row_kernels, which, b, &b->fast, size);
            int differs = __builtin_memcmp(&b->plain, &b->fast, sizeof b->plain) != 0;
            nn_selftest_note(&result, (float)differs, names[which]);
            nn_selftest_add(checksums, &b->plain, sizeof b->plain);
        }
        nn_selftest_end_trial(checksums);
    }
    platform->memory.free(b);
    result = nn_selftest_end(result);
    fell_back |= !result.passed;
    return result;
}
