/* Random convolutions against their definition, with any scratch space and in either memory. The
 * numbers are small integers, so every sum is exact. */
#include <sanitizer/asan_interface.h>

#include "cases.h"
#include "nn/model/convolution.h"
#include "nn/model/linear.h"

enum { IN, OUT, D_IN, D_OUT, WEIGHT, D_WEIGHT, BIAS, D_BIAS, ARRAYS, MOST_FLOATS = 8192 };

typedef struct {
    _Alignas(16) float arrays[ARRAYS][MOST_FLOATS];
} memory;

static memory internal, expected, *psram;
static float *at[ARRAYS];

/* Worker 1 runs while the PSRAM is poisoned, so AddressSanitizer sees any use of it. */

/* The workers take turns at going first, since neither may depend on the other. */
static void two_cores(void *context, void (*work)(void *, unsigned), void *argument) {
    (void)context;
    static uint32_t sections;
    bool worker_0_first = nn_draw(2, sections++) % 2;
    if (worker_0_first) work(argument, 0);
    ASAN_POISON_MEMORY_REGION(psram, sizeof *psram);
    work(argument, 1);
    ASAN_UNPOISON_MEMORY_REGION(psram, sizeof *psram);
    if (!worker_0_first) work(argument, 0);
}

static uint32_t below(uint32_t n) {
    static uint32_t drawn;
    return nn_draw(3, drawn++) % n;
}

static nn_window random_window(uint32_t longest, bool pointwise) {
    nn_window w = {1 + below(longest), 0, 1, 1, 0, 1};
    if (!pointwise) w = (nn_window){w.in, 0, 1 + below(4), 1 + below(3), below(4), 1 + below(2)};
    uint32_t reach = (w.kernel - 1) * w.dilation + 1;
    w.in = nn_max(w.in + 2 * w.padding, reach) - 2 * w.padding;
    w.out = (w.in + 2 * w.padding - reach) / w.stride + 1;
    return w;
}

static void add_tap(const nn_convolution *c, uint32_t position, uint32_t pixel, uint32_t tap) {
    float (*e)[MOST_FLOATS] = expected.arrays;
    uint32_t channels = c->in_channels / c->groups, taps = c->height.kernel * c->width.kernel;
    for (uint32_t n = 0; n < c->out_channels; n++) {
        for (uint32_t k = 0; k < channels; k++) {
            uint32_t i = pixel * c->in_channels + n / (c->out_channels / c->groups) * channels + k;
            uint32_t o = position * c->out_channels + n, w = (n * taps + tap) * channels + k;
            e[OUT][o] += e[IN][i] * e[WEIGHT][w];
            e[D_IN][i] += e[D_OUT][o] * e[WEIGHT][w];
            e[D_WEIGHT][w] += e[D_OUT][o] * e[IN][i];
        }
    }
}

static void define(const nn_convolution *c, uint32_t examples) {
    float (*e)[MOST_FLOATS] = expected.arrays;
    const nn_window *h = &c->height, *w = &c->width;
    memset(e[D_IN], 0, examples * h->in * w->in * c->in_channels * sizeof(float));
    for (uint32_t p = 0; p < examples * h->out * w->out; p++) {
        float *out = e[OUT] + p * c->out_channels;
        for (uint32_t n = 0; n < c->out_channels; n++) {
            out[n] = c->bias ? e[BIAS][n] : 0;
            if (c->bias) e[D_BIAS][n] += e[D_OUT][p * c->out_channels + n];
        }
        for (uint32_t tap = 0; tap < h->kernel * w->kernel; tap++) {
            uint32_t y =
                p / w->out % h->out * h->stride + tap / w->kernel * h->dilation - h->padding;
            uint32_t x = p % w->out * w->stride + tap % w->kernel * w->dilation - w->padding;
            if (y < h->in && x < w->in)
                add_tap(c, p, (p / w->out / h->out * h->in + y) * w->in + x, tap);
        }
        for (uint32_t n = 0; c->relu && n < c->out_channels; n++) out[n] = fmaxf(out[n], 0);
    }
}

static void fill_arrays(const uint32_t sizes[ARRAYS]) {
    for (unsigned a = 0; a < ARRAYS; a++) {
        uint32_t zeros = below(4);
        for (uint32_t i = 0; i <= sizes[a]; i++)
            expected.arrays[a][i] = below(4) < zeros ? 0 : (float)below(7) - 3;
        at[a] = (below(2) ? psram : &internal)->arrays[a];
        memcpy(at[a], expected.arrays[a], (sizes[a] + 1) * sizeof(float));
    }
}

/* Has the layer take a step of plain SGD, as in the last of several passes. */
static void expect_update(nn_pass *pass, nn_parameter *weight, uint32_t count) {
    static const nn_update update = {.optimizer = {.kind = NN_SGD, .lr = 2}};
    weight->updated_by_layer = true;
    pass->keeps_gradients = below(2);
    pass->update = &update;
    pass->first_example = 1;
    for (uint32_t i = 0; i < count; i++)
        expected.arrays[WEIGHT][i] -= update.optimizer.lr * expected.arrays[D_WEIGHT][i];
}

/* Returns false if the layer that it drew was too large. */
static bool check_a_layer(nn_pass *pass) {
    bool linear = below(4) == 0, depthwise = !linear && below(3) == 0;
    uint32_t groups = depthwise ? 2 + below(40) : linear || below(2) ? 1 : 1 + below(3);
    uint32_t unit = below(2) ? NN_LANES : 1, most = (linear ? 90 : 24) / unit;
    nn_parameter weight = {0}, bias = {0};
    nn_convolution c = {random_window(7, linear || below(4) == 0),
                        random_window(12, linear || below(4) == 0),
                        groups * (depthwise ? 1 : unit * (1 + below(most))),
                        groups * (depthwise ? 1 + below(2) * below(4) : unit * (1 + below(most))),
                        groups,
                        &weight,
                        below(4) ? &bias : NULL,
                        below(2)};
    pass->examples = 1 + below(3);
    uint32_t in = pass->examples * c.height.in * c.width.in * c.in_channels;
    uint32_t out = pass->examples * c.height.out * c.width.out * c.out_channels;
    uint32_t weights = c.out_channels * c.height.kernel * c.width.kernel * c.in_channels / groups;
    uint32_t sizes[] = {in, out, in, out, weights, weights, c.out_channels, c.out_channels};
    if (nn_max(nn_max(in, out), weights) >= MOST_FLOATS) return false;
    fill_arrays(sizes);
    define(&c, pass->examples);

    bias.rows = 1, bias.columns = c.out_channels;
    if (groups == 1 && below(2)) expect_update(pass, &weight, weights);
    weight.values = at[WEIGHT], weight.gradient = at[D_WEIGHT];
    bias.values = at[BIAS], bias.gradient = at[D_BIAS];
    if (linear) {
        nn_linear l = {
            c.height.in * c.width.in, c.in_channels, c.out_channels, &weight, c.bias, c.relu};
        nn_linear_forward(pass, &l, at[OUT], at[IN]);
        nn_linear_backward(pass, &l, at[D_IN], at[D_OUT], at[IN]);
    } else {
        nn_convolution_forward(pass, &c, at[OUT], at[IN]);
        nn_convolution_backward(pass, &c, at[D_IN], at[D_OUT], at[IN]);
    }
    if (weight.updated_by_layer && !pass->keeps_gradients)
        memcpy(expected.arrays[D_WEIGHT], at[D_WEIGHT], weights * sizeof(float));
    for (unsigned a = 0; a < ARRAYS; a++)
        for (uint32_t i = 0; i <= sizes[a]; i++) CHECK(at[a][i] == expected.arrays[a][i]);
    return true;
}

TEST(convolutions_and_linear_layers_follow_their_definition) {
    psram = aligned_alloc(16, sizeof *psram);
    hil_arena arena = {.blocks[HIL_PSRAM] = (uint8_t *)psram, .bytes[HIL_PSRAM] = sizeof *psram};
    nn_pass pass = {.pool.workers[1].id = 1};
    nn_pool_start(&pass.pool, &arena, &(nn_platform){.parallel = two_cores}, &nn_fast_kernels);
    for (int checked = 0; checked < 600;) {
        uint32_t bytes = 1024 + 16 * below(below(2) ? 200 : 2000);
        pass.scratch = (nn_buffer){aligned_alloc(16, bytes), bytes};
        memset(pass.scratch.at, 0xFF, bytes);
        checked += check_a_layer(&pass);
        free(pass.scratch.at);
    }
    free(psram);
}
