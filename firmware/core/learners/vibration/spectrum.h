/* Computes a window's levels by Welch's method. Only one segment of samples is ever held. */
#ifndef VIBRATION_SPECTRUM_H
#define VIBRATION_SPECTRUM_H

#include "bands.h"
#include "hil/scalar.h"

#include <stdbool.h>

typedef struct {
    const band_plan *bands;
    float *ring;               /* [axes][segment] */
    float *taper;              /* [segment] */
    float *twiddles, *work;    /* [fft] */
    float power[MAX_FEATURES]; /* summed over the window's segments so far */
    uint32_t frames, segments; /* of this window, so far */
    uint32_t head, due;        /* the ring's oldest frame; the frame that ends the next segment */
} spectrum;

uint32_t vibration_spectrum_floats(const band_plan *bands);
void vibration_spectrum_init(spectrum *s, const band_plan *bands, float *memory);
void vibration_spectrum_restart(spectrum *s);

/* Returns how many frames may be written before the next vibration_spectrum_add(). */
static inline uint32_t spectrum_room(const spectrum *s) {
    return hil_min(s->bands->segment - s->head, s->due - s->frames);
}

/* Returns where to write an axis's next samples. */
static inline float *spectrum_input(const spectrum *s, uint32_t axis) {
    return s->ring + axis * s->bands->segment + s->head;
}

/* Takes the frames that have been written. Returns true if they end the window. */
bool vibration_spectrum_add(spectrum *s, uint32_t frames);

/* Returns [axes][bands]: each band's mean square, in decibels. The levels overwrite the window's
 * power, and last until the restart. */
const float *vibration_spectrum_levels(spectrum *s);

#endif
