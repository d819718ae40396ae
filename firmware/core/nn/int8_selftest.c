/* Checks each fast int8 kernel against the plain one. Both start from the same random memory, and
 * all that either could write is compared, so a write past an edge shows as well as a wrong
 * value. */
#include "draws.h"
#include "int8/scalars.h"
#include "int8_kernels.h"
#include "selftest.h"

#include <stddef.h>

#define BYTES 2688u
#define LONGEST 528u /* more than any kernel takes at a time */
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef union {
    int8_t bytes[BYTES];
    int16_t halves[BYTES / 2];
    int32_t words[BYTES / 4];
    float floats[BYTES / 4];
    int64_t sums[BYTES / 8];
} buffer;

typedef struct {
    buffer in, plain, fast;
    int32_t words[LONGEST]; /* values of every size up to 24 bits */
    int16_t noise[LONGEST];
} bench;

/* Every trial calls its kernel this many times, with different sizes each time. */
#define TURNS 12u
typedef void (*trial)(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn);

static const uint16_t lengths[TURNS] = {16, 32, 48, 64, 16, 32, 80, 16, 160, 32, 48, LONGEST};

static void try_matmul(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    /* These values of m, n and k cover a last pass of each length, after zero, one and several full
     * passes. They also cover each edge, and more columns than one call takes. */
    static const uint16_t sizes[TURNS][3] = {
        {1, 1, 1},   {2, 4, 16},  {3, 9, 33},   {2, 8, 48},  {2, 14, 64},  {5, 8, 95},
        {2, 12, 96}, {2, 8, 112}, {4, 11, 160}, {5, 8, 291}, {2, 167, 16}, {3, 166, 3},
    };
    uint32_t m = sizes[turn][0], n = sizes[turn][1], k = sizes[turn][2];
    uint32_t stride = (k + 15) / 16 * 16, out_stride = n / 4 * 4 + 4;
    set->matmul(&(nn_int8_matmul){o->words, b->in.bytes + 48, b->in.bytes, out_stride, stride + 16,
                                  stride, m, n, k});
}

/* Tries every number of vectors up to 24, each of which is cut into passes in its own way. */
static void try_matvec(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    set->matvec(o->words, b->in.bytes, 208, 8, b->in.bytes + 48, 16 * (turn + 1));
    set->matvec(o->words + 8, b->in.bytes, 400, 4, b->in.bytes + 48, 16 * (turn + 13));
}

/* Tries the largest sums of both signs, which need more than 20 bits. */
static void try_long_sums(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    (void)b;
    uint32_t k = 640 - 16 * turn;
    int8_t *rows = o->bytes + 64;
    __builtin_memset(rows, INT8_MIN, k);
    __builtin_memset(rows + k, INT8_MAX, k);
    set->matmul(&(nn_int8_matmul){o->words, rows, rows, 4, k, k, 2, 4, k});
}

static void try_transpose(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    set->transpose(o->bytes, 48, b->in.bytes, 64, 2 + 3 * turn, 1 + 15 * turn % 50);
}

static void try_copy(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    set->copy(o->bytes, b->in.bytes, lengths[turn]);
}

static void try_gate(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    set->gate(o->bytes, (const int8_t *)b->words, lengths[turn]);
}

/* Starts at several offsets, so that the extremes fall in every lane. */
static void try_requantize(const nn_int8_kernel_set *set, const bench *b, buffer *o,
                           uint32_t turn) {
    for (uint32_t i = 0, n = lengths[turn]; i < (n < LONGEST ? 4 : 1); i++) {
        const int32_t *in = b->words + (n < LONGEST ? 20 * turn + 12 * i : 0);
        o->words[i] = (int32_t)set->requantize(o->halves + 24 + i * n, in, n, &o->sums[2 + i]);
    }
}

static void try_axpby(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    const int16_t *in = b->in.halves;
    o->words[0] = (int32_t)set->axpby(o->halves + 8, in, in[turn], b->noise, in[turn + 1],
                                      lengths[turn], 15 - turn / 3);
    int16_t *in_place = o->halves + 8 + LONGEST;
    o->words[1] = (int32_t)set->axpby(in_place, b->noise, -3, in_place, 1, lengths[turn], turn);
}

static void try_multiply(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    o->words[0] = (int32_t)set->multiply(o->halves + 8, b->in.halves + 8 * turn, b->noise,
                                         lengths[turn], 15 - turn);
    int16_t *in_place = o->halves + 8 + LONGEST;
    o->words[1] =
        (int32_t)set->multiply(in_place, in_place, b->in.halves, lengths[turn], 15 - turn);
}

static void try_dot(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    o->sums[0] = set->dot(b->in.halves, o->halves + 8, lengths[turn]);
    int16_t *least = o->halves + 8; /* Their squares would overflow 40 bits. */
    for (uint32_t i = 0; i < lengths[turn]; i++) least[i] = INT16_MIN;
    o->sums[1] = set->dot(least, least, lengths[turn]);
}

static void try_pack(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    set->pack(o->bytes, b->in.halves, lengths[turn], 4 + turn, -127);
    set->pack(o->bytes + LONGEST, b->noise, lengths[turn], turn % 3, 0);
    set->pack(o->bytes + 2 * LONGEST, b->in.halves, lengths[turn], 8, 0);
}

static void try_widen(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    int8_t *high = o->bytes + 4 * LONGEST;
    high[turn] = INT8_MIN;
    set->widen(o->halves, high, (const uint8_t *)b->in.bytes, lengths[turn]);
    set->widen(o->halves + LONGEST, high, NULL, lengths[turn]);
}

static void try_scale_rows(const nn_int8_kernel_set *set, const bench *b, buffer *o,
                           uint32_t turn) {
    for (uint32_t i = 0; i < lengths[turn]; i++) o->bytes[i] = b->in.bytes[i] & INT8_MAX;
    set->scale_rows(o->bytes + LONGEST, lengths[turn] + 16u, 1 + turn % 3, o->bytes, lengths[turn]);
}

/* Small shifts saturate the change, and the random weights lie near both bounds too. */
static void try_update(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    for (uint32_t i = 0; i < 2; i++) {
        int8_t *high = o->bytes + 2 * LONGEST * i;
        set->update(&(nn_int16_update){high, (uint8_t *)high + LONGEST, b->in.halves, lengths[turn],
                                       i ? 22 - turn : 8 + turn, b->in.halves[turn + i],
                                       (int16_t)(b->noise[turn] << 7 * i)});
    }
}

/* Fills some floats with values of both signs, and of many sizes up to 128. */
static float *some_floats(const bench *b, float *out, uint32_t first, uint32_t n) {
    for (uint32_t i = 0; i < n; i++) out[i] = (float)b->words[first + i] * 0x1p-16f;
    return out;
}

static void try_adam(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    uint32_t *moments = (uint32_t *)o->words + 32;
    for (uint32_t i = 0; i < 32; i++) {
        float mean = (float)b->words[turn + i] * 0x1p-16f;
        moments[i] = turn > 0 ? nn_moments_of(mean, mean * mean) : 0;
    }
    o->halves[turn] = 0;
    set->adam(o->halves, moments, 16 + turn % 2 * 16, nn_two_to(-3 * (int32_t)turn) / 3);
}

/* Each threshold is next to one of the draws, so that its low half decides. */
static void try_find_dropped(const nn_int8_kernel_set *set, const bench *b, buffer *o,
                             uint32_t turn) {
    uint32_t counter = (uint32_t)b->in.words[turn];
    uint32_t threshold = (nn_draw(counter, turn / 2) + turn % 2) % 0xFFFF0000u;
    o->words[0] = (int32_t)set->find_dropped((uint16_t *)o->halves + 2, counter,
                                             6 + 4 * turn * turn, threshold);
}

static void try_scaling(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    const float *scales = some_floats(b, o->floats, turn, 16);
    set->dequantize(o->floats + 16, b->words + 4 * turn, scales, 1.0f / 3, turn + 1);
    set->scale_floats(o->floats + 33, scales + turn % 4, 1.0f / 7, turn + 1);
}

static void try_softmax(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    float *x = some_floats(b, o->floats + 4, 16 * turn, 48);
    o->floats[1] = set->exponentiate(x, turn + 1, &o->floats[0]);
    set->softmax_gradient(o->floats + 65, x + 16, x + 33, turn + 1);
}

static void try_float_rows(const nn_int8_kernel_set *set, const bench *b, buffer *o,
                           uint32_t turn) {
    float *rows = some_floats(b, o->floats + 16, 16 * turn, 64);
    uint32_t count = 1 + turn % 3;
    float most = o->floats[15] = set->scale_columns(rows, 16, count, rows + 48, turn + 1);
    set->round_rows(o->bytes, rows, 16, count, most > 0 ? 127 / most : 0, turn + 1);
}

static void try_float_sums(const nn_int8_kernel_set *set, const bench *b, buffer *o,
                           uint32_t turn) {
    float *x = some_floats(b, o->floats + 4, 16 * turn, 48);
    o->words[0] = (int32_t)set->peak_of_floats(x, turn + 1);
    o->words[1] = (int32_t)set->peak_of_floats(x + 4 * turn, 4);
    set->dequantize_biased(o->floats + 64, b->words + 4 * turn, x, x + 16, 1.0f / 3, turn + 1);
    set->scale_sums(x, b->in.words, 0x1p-24f / 7, turn + 1, turn % 2 ? NN_ADD : NN_REPLACE);
    set->rectify(x + 32, turn + 1);
    set->shift_and_scale(x + 16, 0.1f, 1.0f / 3, -7, turn + 1);
}

static void try_quick_adam(const nn_int8_kernel_set *set, const bench *b, buffer *o,
                           uint32_t turn) {
    float *x = some_floats(b, o->floats, 16 * turn, 64);
    for (uint32_t i = 32; i < 48; i++) x[i] *= x[i];
    set->quick_adam(&(nn_adam){x, x + 16, x + 32, x + 48, 0.1f, 0.001f, 0.03f, 0.002f}, turn + 1);
}

static void try_formats(const nn_int8_kernel_set *set, const bench *b, buffer *o, uint32_t turn) {
    uint32_t n = 16 + turn % 3 * 16;
    uint16_t *halves = (uint16_t *)o->halves;
    set->narrow_bfloat16(halves, b->in.floats + 16 * turn, 5957 * turn, n);
    set->widen_bfloat16(o->floats + 32, halves, n);
    float *weights = o->floats + 128;
    set->join_weights(weights, b->in.bytes + 48 * turn, (const uint8_t *)b->noise, n);
    for (uint32_t i = 0; i < n; i++) weights[i] += (float)b->words[turn + i] * 0x1p-20f;
    o->words[127] = (int32_t)set->split_weights(o->bytes + 384, (uint8_t *)o->bytes + 432, weights,
                                                11 * turn, n);
}

static const struct {
    const char *name;
    trial run;
} trials[] = {
    {"int8_matmul", try_matmul},
    {"int8_matmul", try_matvec},
    {"int8_matmul", try_long_sums},
    {"int8_transpose", try_transpose},
    {"int8_copy", try_copy},
    {"int8_gate", try_gate},
    {"int8_requantize", try_requantize},
    {"int8_axpby", try_axpby},
    {"int8_multiply", try_multiply},
    {"int8_dot", try_dot},
    {"int8_pack", try_pack},
    {"int8_widen", try_widen},
    {"int8_scale_rows", try_scale_rows},
    {"int8_update", try_update},
    {"int8_adam", try_adam},
    {"int8_dropout", try_find_dropped},
    {"int8_scaling", try_scaling},
    {"int8_softmax", try_softmax},
    {"int8_float_rows", try_float_rows},
    {"int8_float_sums", try_float_sums},
    {"int8_adam", try_quick_adam},
    {"int8_formats", try_formats},
};

static void fill_bench(bench *b, uint32_t key) {
    uint32_t next = 0;
    for (uint32_t i = 0; i < BYTES / 4; i++) b->in.words[i] = (int32_t)nn_draw(key, next++);
    for (uint32_t i = 0; i < LONGEST; i++) {
        uint32_t word = nn_draw(key, next++);
        b->words[i] = (int32_t)word >> (8 + word % 24);
        b->noise[i] = (int16_t)(nn_draw(key, next++) & 255);
    }
}

static bool kernels_differ(bench *b, trial run, uint32_t turn) {
    buffer *plain = &b->plain, *fast = &b->fast;
    /* The words are reversed, so that an output does not start out equal to an input. */
    for (uint32_t i = 0; i < BYTES / 4; i++)
        plain->words[i] = fast->words[i] = b->in.words[BYTES / 4 - 1 - i];
    run(&nn_plain_int8_kernels, b, plain, turn);
    run(&nn_fast_int8_kernels, b, fast, turn);
    return __builtin_memcmp(plain, fast, sizeof *plain) != 0;
}

static enum { UNCHECKED, AGREED, DISAGREED } verdict;

const nn_int8_kernel_set *nn_trusted_int8_kernels(void) {
    return verdict == AGREED ? &nn_fast_int8_kernels : &nn_plain_int8_kernels;
}

nn_selftest_result nn_selftest_int8_kernels(const nn_platform *platform, uint32_t seed,
                                            nn_selftest_checksums *checksums) {
    bench *b = platform->memory.alloc(HIL_INTERNAL, sizeof *b);
    if (!b) return nn_selftest_no_memory();
    fill_bench(b, nn_draw_key(seed, NN_STREAM_SELFTESTS, 0));
    nn_selftest_result result = nn_selftest_begin(0);
    for (size_t i = 0; i < COUNT(trials); i++) {
        for (uint32_t turn = 0; turn < TURNS; turn++) {
            nn_selftest_note(&result, kernels_differ(b, trials[i].run, turn), trials[i].name);
            nn_selftest_add(checksums, &b->plain, sizeof b->plain);
        }
        nn_selftest_end_trial(checksums);
    }
    platform->memory.free(b);
    result = nn_selftest_end(result);
    if (verdict != DISAGREED) verdict = result.passed ? AGREED : DISAGREED;
    return result;
}
