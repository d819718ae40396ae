#include "cases.h"

static bool is_close(double ours, double libm) { return fabs(ours - libm) <= 4e-7 * fabs(libm); }

TEST(functions_match_libm) {
    for (float x = 0; x > -87; x -= 0.00137f) CHECK(is_close(real_exp(x), exp(x)));
    for (float x = 1; x < 1e6f; x *= 1.0007f) CHECK(is_close(real_log(x), log(x)));
    for (float x = 1e-30f; x < 1e30f; x *= 1.003f) CHECK(is_close(real_rsqrt(x), 1 / sqrt(x)));
    for (float x = 0.5f; x > 1e-9f; x *= 0.999f) CHECK(is_close(real_sin_pi(x), sin(acos(-1) * x)));
}

TEST(functions_pass_on_what_is_not_finite) {
    CHECK(isnan(real_exp(NAN)) && isnan(real_log(NAN)) && isnan(real_rsqrt(NAN)));
    CHECK(real_exp(-INFINITY) == 0 && isinf(real_log(INFINITY)) && isnan(real_rsqrt(INFINITY)));
    for (uint32_t place = 0; place < 3; place++) {
        real with_nan[] = {1, 2, 3}, with_infinity[] = {1, 2, 3};
        with_nan[place] = NAN;
        with_infinity[place] = INFINITY;
        CHECK(isnan(softmax_in_place(with_nan, 3)) && isnan(softmax_in_place(with_infinity, 3)));
    }
}

TEST(rounding_is_unbiased_and_keeps_what_is_not_finite) {
    const float values[] = {1.001f, -0.0371f, 1.9999f, 3e-20f};
    for (size_t i = 0; i < COUNT(values); i++) {
        double sum = 0;
        for (uint32_t noise = 0; noise < 65536; noise++)
            sum += widened(rounded(values[i], noise << 16));
        CHECK(sum / 65536 == values[i]);
    }
    CHECK(isnan(widened(rounded(NAN, UINT32_MAX))) && isnan(widened(rounded(-NAN, UINT32_MAX))));
    CHECK(isinf(widened(rounded(INFINITY, UINT32_MAX))));
}
