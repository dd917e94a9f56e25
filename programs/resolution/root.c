#include <math.h>
#include <stdio.h>

/* A variable, so that the compiler cannot work out the root itself. */
double area = 2;

int main(void) {
    printf("The square root of %g is %f\n", area, sqrt(area));
    return 0;
}
