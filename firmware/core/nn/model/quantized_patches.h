/* Each of a quantized convolution's three matmuls has patches as one operand. A patch is the int8
 * values that the kernel sees at one position of the target. The source is the layer's input or,
 * for the input's gradient, the output's gradient, which then meets the kernel's taps in reverse.
 *
 * The source is quantized with one scale for each image, a band of lines at a time. */
#ifndef NN_MODEL_QUANTIZED_PATCHES_H
#define NN_MODEL_QUANTIZED_PATCHES_H

#include "byte_runs.h"
#include "convolution.h"
#include "quantization.h"

/* At target index i, tap t sees source index (i * stride + offset + t * step) / divisor. It sees a
 * zero if that is not a whole number, or is out of range. Whole numbers are `period` taps apart. */
typedef struct {
    int32_t source, target, taps, stride, offset, step, divisor, period;
} nn_patch_axis;

typedef struct {
    const nn_int8_kernel_set *kernels;
    nn_patch_axis y, x;
    uint32_t images, positions; /* `positions` counts the target's, in all the images. */
    uint32_t channels, group_channels;
    /* These say whether a line of taps, and a whole patch, see bytes that follow each other. */
    bool unbroken_lines, unbroken_patches;
    nn_byte_runs lines, taps; /* the runs of a patch's unbroken lines, and of one line's taps */
    const float *source;
    float *factors;            /* If not NULL, these multiply the channels before quantization. */
    float *scaled[NN_WORKERS]; /* a pixel after that */
    uint32_t *peak_bits;       /* (workers, images). Row 0 ends up with each image's peak. */

    /* The caller provides these two. */
    nn_buffer staging;
    int8_t *band;
    uint32_t first_pixel; /* the source's pixel at the start of the band */
} nn_int8_patches;

typedef struct {
    uint32_t image;
    int32_t y, x;
} nn_position;

/* Both take their working memory from `room`. The second multiplies each channel by the scale of
 * its row of weights, which would otherwise differ between the terms of a sum. */
nn_int8_patches nn_input_patches(nn_buffer *room, const nn_convolution *layer, uint32_t images,
                                 const float *in);
nn_int8_patches nn_gradient_patches(nn_buffer *room, const nn_convolution *layer, uint32_t images,
                                    const float *d_out);

/* Returns the size of a band that serves each block, if the positions are cut into such blocks. The
 * second function is a quick upper bound for blocks of one position. */
uint32_t nn_band_bytes(const nn_int8_patches *p, uint32_t block);
uint32_t nn_least_band_bytes(const nn_int8_patches *p);

/* Call the first once, and the third for each block. The second overwrites the band. */
void nn_find_peaks(nn_pass *pass, nn_int8_patches *p);
void nn_log_source(nn_pass *pass, const nn_int8_patches *p);
void nn_fill_band(nn_pass *pass, nn_int8_patches *p, nn_span positions);

/* Returns some columns of a group's patch, on a 16-byte boundary: in the band if they lie there
 * unbroken, and otherwise in `buffer`. Whatever follows them is undefined. */
const int8_t *nn_patch(const nn_int8_patches *p, int8_t *buffer, const nn_position *at,
                       uint32_t group, nn_span columns);

static inline uint32_t nn_patch_length(const nn_int8_patches *p) {
    return (uint32_t)(p->y.taps * p->x.taps) * p->group_channels;
}

static inline float nn_image_peak(const nn_int8_patches *p, uint32_t image) {
    return nn_float_of(p->peak_bits[image]);
}

static inline nn_position nn_position_of(const nn_int8_patches *p, uint32_t index) {
    uint32_t width = (uint32_t)p->x.target, height = (uint32_t)p->y.target, line = index / width;
    return (nn_position){line / height, (int32_t)(line % height), (int32_t)(index % width)};
}

static inline void nn_next_position(const nn_int8_patches *p, nn_position *at) {
    if (++at->x < p->x.target) return;
    at->x = 0;
    if (++at->y < p->y.target) return;
    at->y = 0;
    at->image++;
}

/* Adds to the gradient of the layer's weight (quantized_gradient.c). */
void nn_add_quantized_gradient(nn_pass *pass, const nn_convolution *layer, uint32_t images,
                               const float *d_out, const float *in);

#endif
