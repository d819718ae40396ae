#include "quantization.h"

/* Returns the part of in[0..n) that kernels can take: whole vectors on 16-byte boundaries. */
static nn_span aligned_part(const float *in, uint32_t n) {
    uint32_t first = nn_min((uint32_t)(-(uintptr_t)in % 16 / sizeof *in), n);
    return (nn_span){first, (n - first) / NN_LANES * NN_LANES};
}

uint32_t nn_peak_bits(const nn_int8_kernel_set *k, const float *in, uint32_t n) {
    nn_span part = aligned_part(in, n);
    uint32_t most = k->peak_of_floats(in + part.first, part.count);
    for (uint32_t i = 0; i < part.first; i++) most = nn_max(most, nn_bits_of(in[i]) & INT32_MAX);
    for (uint32_t i = nn_end_of(part); i < n; i++)
        most = nn_max(most, nn_bits_of(in[i]) & INT32_MAX);
    return most;
}

void nn_quantize(const nn_int8_kernel_set *k, int8_t *out, const float *in, float multiplier,
                 uint32_t n) {
    nn_span part = aligned_part(in, n);
    k->round_rows(out + part.first, in + part.first, 0, 1, multiplier, part.count);
    for (uint32_t i = 0; i < part.first; i++) out[i] = (int8_t)nn_nearest(in[i] * multiplier);
    for (uint32_t i = nn_end_of(part); i < n; i++) out[i] = (int8_t)nn_nearest(in[i] * multiplier);
}

nn_rounding_entry nn_log_rounding(nn_pass *pass, nn_rounding_header header) {
    nn_buffer *log = &pass->rounding_log;
    uint32_t group_bytes = sizeof(float) + header.rows * nn_bytes_of_bits(header.columns);
    uint32_t bytes = sizeof header + nn_round_up(header.groups * group_bytes, 4);
    if (bytes > log->bytes) return (nn_rounding_entry){0};
    nn_rounding_header *start = log->at;
    *start = header;
    *log = (nn_buffer){(uint8_t *)start + bytes, log->bytes - bytes};
    float *peaks = (float *)(start + 1);
    return (nn_rounding_entry){peaks, (uint8_t *)(peaks + header.groups)};
}

void nn_copy_lowest_bits(uint8_t *bits, const int8_t *integers, uint32_t n) {
    __builtin_memset(bits, 0, nn_bytes_of_bits(n));
    for (uint32_t i = 0; i < n; i++) bits[i / 8] |= (uint8_t)((integers[i] & 1) << i % 8);
}
