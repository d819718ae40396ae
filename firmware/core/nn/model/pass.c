#include "pass.h"

/* Adding the halves' sums keeps the rounding error small, however many values there are. */
static nn_output_sums sums_of(const float *values, uint32_t count) {
    if (count > 64) {
        nn_output_sums a = sums_of(values, count / 2);
        nn_output_sums b = sums_of(values + count / 2, count - count / 2);
        return (nn_output_sums){a.sum + b.sum, a.magnitudes + b.magnitudes, a.squares + b.squares,
                                (float)count};
    }
    nn_output_sums sums = {.count = (float)count};
    for (uint32_t i = 0; i < count; i++) {
        sums.sum += values[i];
        sums.magnitudes += nn_magnitude(values[i]);
        sums.squares = nn_madd(values[i], values[i], sums.squares);
    }
    return sums;
}

void nn_pass_probe(nn_pass *pass, uint32_t index, const float *values, uint32_t size) {
    if (!pass->probes) return;
    nn_output_sums sums = sums_of(values, pass->examples * size), *probe = &pass->probes[index];
    probe->sum += sums.sum;
    probe->magnitudes += sums.magnitudes;
    probe->squares += sums.squares;
    probe->count += sums.count;
}
