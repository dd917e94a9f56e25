#include <stdio.h>

double sqr(double x);

int main(void) {
    double side = 1.5;
    printf("The square of %f is %f\n", side, sqr(side));
    return 0;
}
