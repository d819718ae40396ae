#include "cases.h"

static bool is_close(double ours, double libm) { return fabs(ours - libm) <= 4e-7 * fabs(libm); }

TEST(functions_match_libm) {
    for (float x = 0; x > -87; x -= 0.00137f) CHECK(is_close(nn_real_exp(x), exp(x)));
    for (float x = 1; x < 1e6f; x *= 1.0007f) CHECK(is_close(nn_real_log(x), log(x)));
    for (float x = 1e-30f; x < 1e30f; x *= 1.003f) CHECK(is_close(nn_real_rsqrt(x), 1 / sqrt(x)));
    for (float x = 0.5f; x > 1e-9f; x *= 0.999f)
        CHECK(is_close(nn_real_sin_pi(x), sin(acos(-1) * x)));
}

TEST(functions_pass_on_what_is_not_finite) {
    CHECK(isnan(nn_real_exp(NAN)) && isnan(nn_real_log(NAN)) && isnan(nn_real_rsqrt(NAN)));
    CHECK(nn_real_exp(-INFINITY) == 0 && isinf(nn_real_log(INFINITY)) &&
          isnan(nn_real_rsqrt(INFINITY)));
    for (uint32_t place = 0; place < 3; place++) {
        nn_real with_nan[] = {1, 2, 3}, with_infinity[] = {1, 2, 3};
        with_nan[place] = NAN;
        with_infinity[place] = INFINITY;
        CHECK(isnan(nn_softmax_in_place(with_nan, 3)) &&
              isnan(nn_softmax_in_place(with_infinity, 3)));
    }
}

TEST(rounding_is_unbiased_and_keeps_what_is_not_finite) {
    const float values[] = {1.001f, -0.0371f, 1.9999f, 3e-20f};
    for (size_t i = 0; i < COUNT(values); i++) {
        double sum = 0;
        for (uint32_t noise = 0; noise < 65536; noise++)
            sum += nn_widened(nn_rounded(values[i], noise << 16));
        CHECK(sum / 65536 == values[i]);
    }
    CHECK(isnan(nn_widened(nn_rounded(NAN, UINT32_MAX))) &&
          isnan(nn_widened(nn_rounded(-NAN, UINT32_MAX))));
    CHECK(isinf(nn_widened(nn_rounded(INFINITY, UINT32_MAX))));
}

static double normal_integral(double x) { return erfc(-x / sqrt(2)) / 2; }

static double exact_curve(nn_curve curve, double x) {
    return curve == NN_CURVE_EXP       ? exp(x)
           : curve == NN_CURVE_SIGMOID ? 1 / (1 + exp(-x))
           : curve == NN_CURVE_TANH    ? tanh(x)
           : curve == NN_CURVE_NORMAL
               ? normal_integral(x)
               : normal_integral(x) + x * exp(-x * x / 2) / sqrt(2 * acos(-1));
}

TEST(curves_match_libm) {
    for (nn_curve curve = 0; curve < NN_CURVES; curve++) {
        float y, largest = curve == NN_CURVE_EXP ? 87 : 1e30f;
        for (float size = 1e-6f; size < largest; size *= 1.002f)
            for (float x = -size; x <= size; x += 2 * size) {
                nn_fast_kernels.curve(curve, &y, &x, NULL, 1);
                double exact = exact_curve(curve, x);
                double scale = curve <= NN_CURVE_TANH ? fabs(exact) + 1e-30 : 1;
                CHECK(fabs(y - exact) <= 4e-7 * scale);
            }
        nn_fast_kernels.curve(curve, &y, &(float){NAN}, NULL, 1);
        CHECK(isnan(y));
    }
}
