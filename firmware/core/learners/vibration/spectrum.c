#include "spectrum.h"

#include "decibels.h"
#include "nn/fft.h"

/* A band is given these shares of its axis's power, and of its neighbours'. They drown the taper's
 * side lobes, which swing widely as a strong tone moves by a fraction of a bin. */
#define FAR_MASK 1e-8f
#define NEAR_MASK 3e-5f
#define NEAR_BANDS 4u
#define SILENCE 1e-30f
#define HANN_MEAN_SQUARE 0.375f

uint32_t vibration_spectrum_floats(const band_plan *bands) {
    return (bands->axes + 1) * bands->segment + 2 * bands->fft;
}

void vibration_spectrum_init(spectrum *s, const band_plan *bands, float *memory) {
    s->bands = bands;
    s->ring = memory;
    s->taper = s->ring + bands->axes * bands->segment;
    s->twiddles = s->taper + bands->segment;
    s->work = s->twiddles + bands->fft;
    nn_fft_prepare(s->twiddles, bands->fft);
    for (uint32_t i = 0; i < bands->segment; i++) {
        float along = ((float)i + 0.5f) / (float)bands->segment;
        float sine = nn_real_sin_pi(smaller(along, 1 - along));
        s->taper[i] = sine * sine;
    }
}

void vibration_spectrum_restart(spectrum *s) {
    __builtin_memset(s->power, 0, sizeof s->power);
    s->frames = s->segments = s->head = 0;
    s->due = s->bands->segment;
}

/* Keeps four sums, so that no addition waits for the last. */
static float dot_product(const float *a, const float *b, uint32_t length) {
    float sums[4] = {0};
    for (; length >= 4; length -= 4, a += 4, b += 4)
        for (uint32_t i = 0; i < 4; i++) sums[i] = nn_madd(a[i], b[i], sums[i]);
    while (length--) sums[0] = nn_madd(*a++, *b++, sums[0]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* The mean is weighted as the taper is, or a strong tone's odd part of a cycle would leak into the
 * lowest band. The first sample is taken off beforehand, so that gravity costs no precision. */
static void centre_and_taper(const spectrum *s, const float *ring) {
    uint32_t length = s->bands->segment;
    uint32_t older = length - s->head;
    float origin = ring[s->head], *work = s->work;
    for (uint32_t i = 0; i < older; i++) work[i] = ring[s->head + i] - origin;
    for (uint32_t i = older; i < length; i++) work[i] = ring[i - older] - origin;
    float mean = 2 * dot_product(work, s->taper, length) / (float)length;
    for (uint32_t i = 0; i < length; i++) work[i] = (work[i] - mean) * s->taper[i];
    for (uint32_t i = length; i < s->bands->fft; i++) work[i] = 0;
}

/* Each bin is shared between the two bands whose centres lie on either side of it. */
static void gather(const band_plan *bands, const float *bins, float *power) {
    float scale = 2 / (HANN_MEAN_SQUARE * (float)(bands->fft * bands->segment));
    for (uint32_t b = 0; b <= bands->count; b++) {
        uint32_t from = bands->edges[b], to = bands->edges[b + 1];
        float rising = 0, falling = 0;
        for (uint32_t k = from ? from : 1; k < to; k++) {
            rising = nn_madd(bins[2 * k], (float)(k - from), rising);
            falling = nn_madd(bins[2 * k], (float)(to - k), falling);
        }
        float share = scale / (float)(to - from);
        if (b < bands->count) power[b] += rising * share;
        if (b > 0) power[b - 1] += falling * share;
    }
}

bool vibration_spectrum_add(spectrum *s, uint32_t frames) {
    const band_plan *bands = s->bands;
    if ((s->head += frames) == bands->segment) s->head = 0;
    if ((s->frames += frames) < s->due) return false;

    for (uint32_t axis = 0; axis < bands->axes; axis++) {
        centre_and_taper(s, s->ring + axis * bands->segment);
        nn_fft_power(s->work, s->twiddles, bands->fft);
        gather(bands, s->work, s->power + axis * bands->count);
    }
    if (++s->segments == bands->segments) return true;
    uint32_t spare = bands->window - bands->segment;
    s->due = bands->segment + s->segments * spare / (bands->segments - 1);
    return false;
}

static float sum_of(const float *power, uint32_t from, uint32_t to) {
    float sum = 0;
    while (from < to) sum += power[from++];
    return sum;
}

const float *vibration_spectrum_levels(spectrum *s) {
    uint32_t count = s->bands->count;
    float each = 1 / (float)s->bands->segments, *levels = s->power, power[MAX_BANDS];
    for (uint32_t first = 0; first < s->bands->features; first += count) {
        __builtin_memcpy(power, s->power + first, count * sizeof *power);
        float far = FAR_MASK * sum_of(power, 0, count);
        for (uint32_t b = 0; b < count; b++) {
            float near =
                sum_of(power, b - hil_min(b, NEAR_BANDS), hil_min(b + NEAR_BANDS + 1, count));
            levels[first + b] = decibels((power[b] + NEAR_MASK * near + far) * each + SILENCE, 0);
        }
    }
    return levels;
}
