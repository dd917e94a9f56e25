/* Integrates and solves in long double, which is the x87's work. */
#include <math.h>
#include <stdio.h>

enum { SIZE = 120, STEPS = 1500000 };

static long double determinant(int seed) {
    static long double m[SIZE][SIZE];
    for (int row = 0; row < SIZE; row++)
        for (int column = 0; column < SIZE; column++)
            m[row][column] = 1.0L / (row + 2 * column + seed) + (row == column);
    long double product = 1;
    for (int pivot = 0; pivot < SIZE; pivot++) {
        product *= m[pivot][pivot];
        for (int row = pivot + 1; row < SIZE; row++) {
            long double factor = m[row][pivot] / m[pivot][pivot];
            for (int column = pivot; column < SIZE; column++) m[row][column] -= factor * m[pivot][column];
        }
    }
    return product;
}

int main(void) {
    long double area = 0, sum = 0;
    for (int step = 0; step < STEPS; step++) {
        long double x = (step + 0.5L) / STEPS;
        area += sqrtl(1 - x * x) / STEPS;
    }
    for (int seed = 1; seed <= 16; seed++) sum += determinant(seed);
    printf("%.18Lg %.18Lg\n", 4 * area, sum);
}
