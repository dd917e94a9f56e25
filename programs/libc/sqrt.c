/* The processor has an instruction for each. */
#include <math.h>

double sqrt(double x) {
    __asm__("sqrtsd %0, %0" : "+x"(x));
    return x;
}

float sqrtf(float x) {
    __asm__("sqrtss %0, %0" : "+x"(x));
    return x;
}
