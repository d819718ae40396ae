/* A group of floats is quantized by its peak, which is its largest magnitude and becomes 127. */
#ifndef NN_MODEL_QUANTIZATION_H
#define NN_MODEL_QUANTIZATION_H

#include "nn/int8/rows.h"
#include "pass.h"

/* Returns the peak whose bits these are. It is raised so far that 127 / peak is finite. Infinity
 * becomes a NaN without a sign, which every result inherits, even through a ReLU. */
static inline float nn_usable_peak(uint32_t bits) {
    const uint32_t least = 67u << 23 /* 2^-60 */, infinity = 0x7F800000u, nan = 0x7FC00000u;
    return nn_float_of(bits >= infinity ? nan : nn_max(bits, least));
}

static inline float nn_scale_of_peak(float peak) { return peak * (1.0f / 127); }

/* These two take any address and any n. */
uint32_t nn_peak_bits(const nn_int8_kernel_set *k, const float *in, uint32_t n);
void nn_quantize(const nn_int8_kernel_set *k, int8_t *out, const float *in, float multiplier,
                 uint32_t n);

static inline void *nn_take_bytes(nn_buffer *room, uint32_t bytes) {
    return nn_take_floats(room, (bytes + 3) / 4);
}

/* ---- The rounding log ----
 * A last bit of a float can decide which way it rounds to int8, and everything after it then
 * differs. So a board that is probed logs the peak of each group and the lowest bit of each
 * integer, which lets the host's reference round as the board did. */

/* An entry is this header, a float peak for each group, and then the bits of groups * rows rows.
 * Each row of bits is padded to whole bytes, and the entry to a multiple of 4. */
typedef struct {
    uint32_t groups, rows, columns;
} nn_rounding_header;

typedef struct {
    float *peaks;
    uint8_t *bits;
} nn_rounding_entry;

/* Appends an entry to the pass's log. The pointers are NULL if there is no log, or no room in it.
 */
nn_rounding_entry nn_log_rounding(nn_pass *pass, nn_rounding_header header);

static inline uint32_t nn_bytes_of_bits(uint32_t n) { return (n + 7) / 8; }
void nn_copy_lowest_bits(uint8_t *bits, const int8_t *integers, uint32_t n);

#endif
