/* Floating point of every width, in every rounding mode, over enough values for compiled code to take over. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdint.h>

#include "show.h"

enum { COUNT = 256 };

static double doubles[COUNT], results[COUNT];
static float singles[COUNT];

static uint64_t hash(uint64_t value, const void *bytes, size_t size) {
    while (size--) value = (value ^ ((const unsigned char *)bytes)[size]) * 0x100000001b3;
    return value;
}

static uint64_t mix(uint64_t value, int round) {
    for (int i = 0; i < COUNT; i++) results[i] = fma(doubles[i], doubles[COUNT - 1 - i], round) / singles[i];
    value = hash(value, results, sizeof results);
    for (int i = 0; i < COUNT; i++) {
        double x = doubles[i] + round, functions[] = {sqrt(x), sin(x), exp(x), log(x), pow(x, 0.3), rint(x)};
        float narrow[] = {sqrtf(singles[i]), singles[i] * (float)x, singles[i] < x ? singles[i] : -1};
        long double wide = (long double)x * x / 3 + sqrtl(x);
        value = hash(hash(hash(value, functions, sizeof functions), narrow, sizeof narrow), &wide, 10);
    }
    return value;
}

int main(void) {
    const double odd[] = {0, -0.0, INFINITY, -INFINITY, NAN, DBL_MAX, DBL_MIN, DBL_MIN / 8, FLT_MIN / 3, 1e19};
    for (int i = 0; i < COUNT; i++) singles[i] = doubles[i] = i < 10 ? odd[i] : (i - 40) * 0.37;
    const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (int mode = 0; mode < 4; mode++) {
        uint64_t value = 0;
        fesetround(modes[mode]);
        feclearexcept(FE_ALL_EXCEPT);
        for (int round = 0; round < 8; round++) value = mix(value, round);
        printf("%016lx %#x %.20Lg\n", value, fetestexcept(FE_ALL_EXCEPT), (long double)doubles[99] / 7);
    }
}
