#include "activation.h"

#include "elementwise.h"

#define SIMPLE_CYCLES 6u
#define CURVE_CYCLES 40u
#define PIECE 64u /* A function with several stages keeps this many values on the stack. */

#define GELU_TANH_LINEAR 1.5957691216f /* 2 sqrt(2 / pi) */
#define GELU_TANH_CUBIC (0.044715f * GELU_TANH_LINEAR)

/* ---- These functions have no kernel. ---- */

float nn_sigmoid(float x) {
    nn_plain_curve(NN_CURVE_SIGMOID, &x, &x, NULL, 1);
    return x;
}

float nn_softplus(float x) {
    /* The last term restores what rounding takes from 1 + e. */
    float e = nn_real_exp(-nn_magnitude(x)), sum = 1 + e;
    return (x > 0 ? x : 0) + (nn_real_log(sum) + (e - (sum - 1)) / sum);
}

static float exponential(float x) { return x > 0 ? 1 / nn_real_exp(-x) : nn_real_exp(x); }

static float logarithm(float x) {
    if (x <= 0) return x == 0 ? -__builtin_inff() : __builtin_nanf("");
    return x < 1 ? -nn_real_log(1 / x) : nn_real_log(x);
}

static float square_root(float x) {
    return x > 0 ? x * nn_real_rsqrt(x) : x == 0 ? 0 : __builtin_nanf("");
}

/* The comparisons here and below pass a NaN on, as PyTorch's do. */
NN_SPECIALIZED float value_of(nn_activation_kind kind, float a, float b, float x) {
    switch (kind) {
    case NN_AFFINE:
        return nn_madd(a, x, b);
    case NN_CLAMP:
    case NN_CLAMP_INCLUSIVE:
        return x < a ? a : x > b ? b : x;
    case NN_EXP:
        return exponential(x);
    case NN_LEAKY_RELU:
        return x < 0 ? a * x : x;
    case NN_ABS:
        return nn_magnitude(x);
    case NN_SQRT:
        return square_root(x);
    case NN_ELU:
        return x < 0 ? a * (nn_real_exp(x) - 1) : x;
    case NN_SOFTPLUS:
        return nn_softplus(x);
    case NN_LOG:
        return logarithm(x);
    case NN_ABOVE:
        return x > a;
    case NN_EQUALS:
        return x == a;
    default:
        return x;
    }
}

NN_SPECIALIZED float gradient_of(nn_activation_kind kind, float a, float b, float d, float kept) {
    switch (kind) {
    case NN_AFFINE:
        return a * d;
    case NN_CLAMP:
        return kept <= a || kept >= b ? 0 : d;
    case NN_TANH:
        return d * nn_madd(-kept, kept, 1);
    case NN_SIGMOID:
        return d * kept * (1 - kept);
    case NN_EXP:
        return d * kept;
    case NN_LEAKY_RELU:
        return kept > 0 ? d : a * d;
    case NN_ABS:
        return kept > 0 ? d : kept < 0 ? -d : 0;
    case NN_SQRT:
        return kept == 0 ? 0 : d / (2 * kept);
    case NN_ELU:
        return kept > 0 ? d : d * a * nn_real_exp(kept);
    case NN_SOFTPLUS:
        return d * nn_sigmoid(kept);
    case NN_LOG:
        return d / kept;
    case NN_CLAMP_INCLUSIVE:
        return kept < a || kept > b ? 0 : d;
    default:
        return 0;
    }
}

NN_SPECIALIZED void apply(nn_activation_kind kind, const nn_activation *layer, uint32_t count,
                          float *out, const float *x, const float *kept) {
    float a = layer->a, b = layer->b;
    const float *end = x + count;
    if (kept)
        for (; x < end; x += NN_LANES, kept += NN_LANES, out += NN_LANES)
            NN_EACH_LANE(i, NN_LANES) out[i] = gradient_of(kind, a, b, x[i], kept[i]);
    else
        for (; x < end; x += NN_LANES, out += NN_LANES)
            NN_EACH_LANE(i, NN_LANES) out[i] = value_of(kind, a, b, x[i]);
}

static __attribute__((noinline)) void apply_any(const nn_activation *layer, uint32_t count,
                                                float *out, const float *x, const float *kept) {
    for (uint32_t i = 0; i < count; i++)
        out[i] = kept ? gradient_of(layer->kind, layer->a, layer->b, x[i], kept[i])
                      : value_of(layer->kind, layer->a, layer->b, x[i]);
}

/* ---- SiLU and GELU's approximation are x sigmoid(u), where u = x (linear + cubic x^2). ---- */

static void apply_gate(nn_worker *w, float linear, float cubic, uint32_t count, float *out,
                       const float *x, const float *d_out) {
    float gates[PIECE];
    for (uint32_t first = 0; first < count; first += PIECE, out += PIECE, x += PIECE) {
        uint32_t n = nn_min(PIECE, count - first);
        for (uint32_t i = 0; cubic != 0 && i < n; i++)
            gates[i] = x[i] * nn_madd(x[i] * x[i], cubic, linear);
        w->kernels->curve(NN_CURVE_SIGMOID, d_out ? gates : out, cubic != 0 ? gates : x,
                          d_out ? NULL : x, n);
        for (uint32_t i = 0; d_out && i < n; i++) {
            float gate = gates[i], u_slope = nn_madd(x[i] * x[i], 3 * cubic, linear);
            out[i] = d_out[first + i] * nn_madd(x[i] * u_slope, gate * (1 - gate), gate);
        }
    }
}

/* This computes the function of x or, given `kept`, the gradient from x = d_out. */
static void activate(nn_worker *w, const void *operands, nn_span elements, float *out,
                     const float *x, const float *kept) {
    const nn_activation *layer = operands;
    nn_activation_kind kind = layer->kind;
    const float *in = kept ? kept : x, *d_out = kept ? x : NULL;
    uint32_t n = elements.count;
    if (kind == NN_RELU)
        w->kernels->rectify(out, x, in, n);
    else if (kind == NN_GELU)
        w->kernels->curve(kept ? NN_CURVE_GELU_SLOPE : NN_CURVE_NORMAL, out, in, x, n);
    else if (kind == NN_SILU)
        apply_gate(w, 1, 0, n, out, in, d_out);
    else if (kind == NN_GELU_TANH)
        apply_gate(w, GELU_TANH_LINEAR, GELU_TANH_CUBIC, n, out, in, d_out);
    else if ((kind == NN_TANH || kind == NN_SIGMOID) && !kept)
        w->kernels->curve(kind == NN_TANH ? NN_CURVE_TANH : NN_CURVE_SIGMOID, out, x, NULL, n);
    else if (kind == NN_TANH)
        apply(NN_TANH, layer, n, out, x, kept);
    else if (kind == NN_SIGMOID)
        apply(NN_SIGMOID, layer, n, out, x, kept);
    else if (kind == NN_CLAMP)
        apply(NN_CLAMP, layer, n, out, x, kept);
    else if (kind == NN_LEAKY_RELU)
        apply(NN_LEAKY_RELU, layer, n, out, x, kept);
    else if (kind == NN_AFFINE)
        apply(NN_AFFINE, layer, n, out, x, NULL);
    else
        apply_any(layer, n, out, x, kept);
}

static void run(nn_pass *pass, nn_activation layer, float *out, const float *x, const float *kept) {
    bool simple = layer.kind <= NN_CLAMP || layer.kind == NN_LEAKY_RELU;
    uint32_t cycles = simple ? SIMPLE_CYCLES : CURVE_CYCLES;
    nn_elementwise_run(pass, &(nn_elementwise){activate, &layer, layer.size, cycles, out, x, kept});
}

void nn_activation_forward(nn_pass *pass, const nn_activation *layer, float *out, const float *in) {
    run(pass, *layer, out, in, NULL);
}

void nn_activation_backward(nn_pass *pass, const nn_activation *layer, float *d_in,
                            const float *d_out, const float *kept) {
    if (layer->kind == NN_AFFINE)
        run(pass, (nn_activation){NN_AFFINE, layer->size, layer->a, 0}, d_in, d_out, NULL);
    else
        run(pass, *layer, d_in, d_out, kept);
}
