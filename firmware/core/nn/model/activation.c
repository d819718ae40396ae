#include "activation.h"

#include "elementwise.h"

#define SIMPLE_CYCLES 7u
#define EXPONENTIAL_CYCLES 120u

#define GELU_TANH_LINEAR 1.5957691216f /* 2 sqrt(2 / pi) */
#define GELU_TANH_CUBIC (0.044715f * GELU_TANH_LINEAR)
#define NORMAL_DENSITY_AT_0 0.3989422804f

NN_SPECIALIZED float magnitude(float x) { return nn_float_of(nn_bits_of(x) << 1 >> 1); }
NN_SPECIALIZED bool has_minus_sign(float x) { return (int32_t)nn_bits_of(x) < 0; }

/* Returns 1 / x for 1 <= x < 1e37, since the chip has no instruction that divides. */
NN_SPECIALIZED float reciprocal(float x) {
    float y = nn_float_of(0x7EF311C7u - nn_bits_of(x)); /* This guess is within 6%. */
    for (int i = 0; i < 3; i++) y = nn_madd(nn_madd(-x, y, 1), y, y);
    return y;
}

float nn_sigmoid(float x) {
    float e = nn_real_exp(-magnitude(x)), upper = reciprocal(1 + e);
    return has_minus_sign(x) ? e * upper : upper;
}

static float hyperbolic_tangent(float x) {
    if (magnitude(x) < 0.3f) { /* Here 1 - e would lose digits, and the Taylor series is short. */
        float square = x * x, series = nn_madd(square, 62.0f / 2835, -17.0f / 315);
        series = nn_madd(nn_madd(series, square, 2.0f / 15), square, -1.0f / 3);
        return nn_madd(series * square, x, x);
    }
    float e = nn_real_exp(-2 * magnitude(x)), y = (1 - e) * reciprocal(1 + e);
    return has_minus_sign(x) ? -y : y;
}

static float exponential(float x) { return x > 0 ? 1 / nn_real_exp(-x) : nn_real_exp(x); }

static float logarithm(float x) {
    if (x < 0) return __builtin_nanf("");
    return x < 1 ? -nn_real_log(1 / magnitude(x)) : nn_real_log(x);
}

static float square_root(float x) {
    return x > 0 ? x * nn_real_rsqrt(x) : x == 0 ? 0 : __builtin_nanf("");
}

float nn_softplus(float x) {
    /* The last term restores what rounding takes from 1 + e. */
    float e = nn_real_exp(-magnitude(x)), sum = 1 + e;
    return (x > 0 ? x : 0) + nn_madd(e - (sum - 1), reciprocal(sum), nn_real_log(sum));
}

/* Returns the standard normal distribution's integral up to x, given `bell` = exp(-x^2 / 2). This
 * is formula 26.2.17 of Abramowitz and Stegun, whose error is below 7.5e-8. */
NN_SPECIALIZED float normal_integral(float x, float bell) {
    if (bell == 0) return !has_minus_sign(x);
    float t = reciprocal(nn_madd(0.2316419f, magnitude(x), 1));
    float series = nn_madd(t, 1.330274429f, -1.821255978f);
    series = nn_madd(nn_madd(nn_madd(series, t, 1.781477937f), t, -0.356563782f), t, 0.319381530f);
    float tail = NORMAL_DENSITY_AT_0 * bell * (series * t);
    return has_minus_sign(x) ? tail : 1 - tail;
}

static float gelu(float x) { return x * normal_integral(x, nn_real_exp(-0.5f * x * x)); }

static float gelu_slope(float x) {
    float bell = nn_real_exp(-0.5f * x * x);
    return nn_madd(x * NORMAL_DENSITY_AT_0, bell, normal_integral(x, bell));
}

NN_SPECIALIZED float gelu_tanh_argument(float x) {
    return x * nn_madd(x * x, GELU_TANH_CUBIC, GELU_TANH_LINEAR);
}

/* Returns the slope of x sigmoid(u), where u is a function of x. */
static float gated_slope(float x, float u, float u_slope) {
    float gate = nn_sigmoid(u);
    return nn_madd(x * u_slope, gate * (1 - gate), gate);
}

/* The comparisons here and below pass a NaN on, as PyTorch's do. */
NN_SPECIALIZED float value_of(nn_activation_kind kind, float a, float b, float x) {
    switch (kind) {
    case NN_AFFINE:
        return nn_madd(a, x, b);
    case NN_RELU:
        return x < 0 ? 0 : x;
    case NN_CLAMP:
        return x < a ? a : x > b ? b : x;
    case NN_TANH:
        return hyperbolic_tangent(x);
    case NN_SIGMOID:
        return nn_sigmoid(x);
    case NN_EXP:
        return exponential(x);
    case NN_LEAKY_RELU:
        return x < 0 ? a * x : x;
    case NN_GELU:
        return gelu(x);
    case NN_GELU_TANH:
        return x * nn_sigmoid(gelu_tanh_argument(x));
    case NN_SILU:
        return x * nn_sigmoid(x);
    case NN_ABS:
        return magnitude(x);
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
    case NN_FROM_ID:
        return (float)(int32_t)nn_bits_of(x);
    }
    return x;
}

NN_SPECIALIZED float gradient_of(nn_activation_kind kind, float a, float b, float d, float kept) {
    switch (kind) {
    case NN_AFFINE:
        return a * d;
    case NN_RELU:
        return kept <= 0 ? 0 : d;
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
    case NN_GELU:
        return d * gelu_slope(kept);
    case NN_GELU_TANH:
        return d * gated_slope(kept, gelu_tanh_argument(kept),
                               nn_madd(kept * kept, 3 * GELU_TANH_CUBIC, GELU_TANH_LINEAR));
    case NN_SILU:
        return d * gated_slope(kept, kept, 1);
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

/* This computes the function of x or, given `kept`, the gradient from x = d_out. */
static void activate(nn_worker *w, const void *operands, nn_span elements, float *out,
                     const float *x, const float *kept) {
    (void)w;
    const nn_activation *layer = operands;
    if (layer->kind == NN_RELU)
        apply(NN_RELU, layer, elements.count, out, x, kept);
    else if (layer->kind == NN_CLAMP)
        apply(NN_CLAMP, layer, elements.count, out, x, kept);
    else if (layer->kind == NN_LEAKY_RELU)
        apply(NN_LEAKY_RELU, layer, elements.count, out, x, kept);
    else if (layer->kind == NN_AFFINE)
        apply(NN_AFFINE, layer, elements.count, out, x, NULL);
    else
        apply_any(layer, elements.count, out, x, kept);
}

static void run(nn_pass *pass, nn_activation layer, float *out, const float *x, const float *kept) {
    bool simple = layer.kind <= NN_CLAMP || layer.kind == NN_LEAKY_RELU;
    nn_elementwise_run(pass, &(nn_elementwise){activate, &layer, layer.size,
                                               simple ? SIMPLE_CYCLES : EXPONENTIAL_CYCLES, out, x,
                                               kept});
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
