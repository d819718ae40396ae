/* These are the simplest forms of the kernels. They are the reference for the fast ones, and their
 * fallback. */
#include "kernels.h"

#include <stddef.h>

void nn_multiply_edge(const nn_pair_matmul *p, uint32_t first) {
    for (uint32_t row = 0; row < 2; row++) {
        nn_real *out = p->out + row * p->out_stride;
        for (uint32_t j = first; j < p->n; j++) {
            nn_real sum = p->add ? out[j] : 0;
            for (uint32_t i = 0; i < p->k; i++)
                sum = nn_madd(p->pairs[2 * i + row], p->b[i * p->b_stride + j], sum);
            out[j] = sum;
        }
    }
}

static void multiply(const nn_pair_matmul *matmul) { nn_multiply_edge(matmul, 0); }

void nn_combine_edge(nn_real *out, const nn_term *terms, uint32_t count, uint32_t first, uint32_t n,
                     bool add) {
    for (uint32_t j = first; j < n; j++) {
        nn_real sum = add ? out[j] : 0;
        for (uint32_t i = 0; i < count; i++) sum = nn_madd(terms[i].factor, terms[i].row[j], sum);
        out[j] = sum;
    }
}

static void combine(nn_real *out, const nn_term *terms, uint32_t count, uint32_t n, bool add) {
    nn_combine_edge(out, terms, count, 0, n, add);
}

static void dots(nn_term *terms, uint32_t count, const nn_real *x, uint32_t n) {
    for (uint32_t i = 0; i < count; i++) {
        nn_real sum = 0;
        for (uint32_t j = 0; j < n; j++) sum = nn_madd(terms[i].row[j], x[j], sum);
        terms[i].factor = sum;
    }
}

static void madd_rows(nn_real *out, const nn_real *a, const nn_real *b, const nn_real *c,
                      uint32_t n) {
    for (uint32_t i = 0; i < n; i++) out[i] = nn_madd(a[i], b[i], c[i]);
}

static uint32_t nonzero(nn_term *terms, const nn_real *factors, uint32_t factor_stride,
                        const nn_real *rows, uint32_t row_stride, uint32_t n) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < n; i++) {
        nn_real factor = factors[i * factor_stride];
        if (nn_bits_of((float)factor) != 0)
            terms[count++] = (nn_term){factor, rows + i * row_stride};
    }
    return count;
}

static void interleave(nn_real *pairs, const nn_real *first, const nn_real *second, uint32_t stride,
                       uint32_t n) {
    for (uint32_t i = 0; i < n; i++) {
        pairs[2 * i] = first[i * stride];
        pairs[2 * i + 1] = second[i * stride];
    }
}

static void interleave_compact(nn_real *pairs, const nn_bfloat16 *first, const nn_bfloat16 *second,
                               uint32_t n) {
    for (uint32_t i = 0; i < n; i++) {
        pairs[2 * i] = nn_widened(first[i]);
        pairs[2 * i + 1] = nn_widened(second[i]);
    }
}

static void copy(nn_real *out, const nn_real *in, uint32_t n) {
    for (uint32_t i = 0; i < n; i++) out[i] = in[i];
}

static void copy_compact(nn_real *out, const nn_bfloat16 *in, uint32_t n) {
    for (uint32_t i = 0; i < n; i++) out[i] = nn_widened(in[i]);
}

static void accumulate(nn_real *sums, const nn_real *in, uint32_t n, nn_real momentum_decay) {
    for (uint32_t i = 0; i < n; i++) sums[i] = nn_madd(momentum_decay, sums[i], in[i]);
}

static void accumulate_compact(nn_bfloat16 *sums, const nn_real *in, uint32_t n,
                               nn_real momentum_decay, uint32_t noise, uint32_t noise_step) {
    for (uint32_t i = 0; i < n; i++)
        sums[i] =
            nn_rounded(nn_madd(momentum_decay, nn_widened(sums[i]), in[i]), noise + i * noise_step);
}

static void copy_block(const nn_block *block) {
    const nn_block b = *block;
    for (size_t i = 0; i < b.rows; i++)
        for (size_t j = 0; j < b.columns; j++)
            b.to[i * b.to_stride + j] = b.from ? b.from[i * b.from_stride + j] : 0;
}

static void add_block(const nn_block *block) {
    const nn_block b = *block;
    for (size_t i = 0; i < b.rows; i++)
        for (size_t j = 0; j < b.columns; j++)
            b.to[i * b.to_stride + j] += b.from[i * b.from_stride + j];
}

static void move_blocks(const nn_blocks *blocks) {
    nn_block b = blocks->first;
    for (size_t i = 0; i < blocks->count; i++) {
        b.to = blocks->first.to + i * blocks->to_step;
        b.from = blocks->first.from + i * blocks->from_step;
        (blocks->add ? add_block : copy_block)(&b);
    }
}

static void transpose_block(const nn_block *block) {
    const nn_block b = *block;
    for (size_t i = 0; i < b.rows; i++)
        for (size_t j = 0; j < b.columns; j++)
            b.to[j * b.to_stride + i] = b.from[i * b.from_stride + j];
}

static void sum_window(const nn_window_sum *s) {
    for (uint32_t i = 0; i < s->height; i++) {
        for (uint32_t j = 0; j < s->width; j++) {
            const nn_real *a = nn_grid_row(&s->a, i, j), *b = nn_grid_row(&s->b, i, j);
            madd_rows(s->out, a, b, s->out, s->n);
        }
    }
}

static float madd(float a, float b, float c) { return (float)nn_madd(a, b, c); }

void nn_adam_edge(const nn_adam *adam, uint32_t first, uint32_t n) {
    const nn_adam a = *adam;
    const float roots[] = NN_RSQRT_POLYNOMIAL, inverses[] = NN_RECIPROCAL_POLYNOMIAL;
    for (size_t i = first; i < n; i++) {
        float g = a.gradient[i], m = a.first_moments[i], v = a.second_moments[i];
        a.first_moments[i] = m = madd(a.first_rate, g - m, m);
        a.second_moments[i] = v = madd(-a.second_rate, madd(-g, g, v), v);

        float y = nn_float_of(NN_RSQRT_GUESS - (nn_bits_of(v) >> 1)), root = v * y, x = root * y;
        float factor = madd(madd(madd(roots[0], x, roots[1]), x, roots[2]), x, roots[3]);
        float divisor = madd(root, factor, a.epsilon);

        y = nn_float_of(NN_RECIPROCAL_GUESS - nn_bits_of(divisor));
        x = divisor * y;
        factor = madd(madd(a.step_size * inverses[0], x, a.step_size * inverses[1]), x,
                      a.step_size * inverses[2]);
        a.weights[i] = madd(-(m * y), factor, a.weights[i]);
    }
}

static void adam(const nn_adam *a, uint32_t n) { nn_adam_edge(a, 0, n); }

const nn_kernel_set nn_plain_kernels = {
    .multiply = multiply,
    .combine = combine,
    .dots = dots,
    .madd_rows = madd_rows,
    .nonzero = nonzero,
    .interleave = interleave,
    .interleave_compact = interleave_compact,
    .copy = copy,
    .copy_compact = copy_compact,
    .accumulate = accumulate,
    .accumulate_compact = accumulate_compact,
    .copy_block = copy_block,
    .add_block = add_block,
    .transpose_block = transpose_block,
    .move_blocks = move_blocks,
    .sum_window = sum_window,
    .adam = adam,
    .curve = nn_plain_curve,
    .rectify = nn_plain_rectify,
};
