#include <stdio.h>

/* A leaf calls nothing, so its locals may lie in the red zone below rsp. */
int func2(int a, int b) {
    int product = a * b;
    return product;
}

/* Six arguments arrive in registers. The seventh and eighth are on the stack, above the return address. */
int func1(int a, int b, int c, int d, int e, int f, int g, int h) {
    int sum = a + b + c + d + e + f;
    int product = func2(g, h);
    return sum + product;
}

int main(void) {
    int result = func1(1, 2, 3, 4, 5, 6, 7, 8);
    printf("%d\n", result);
    return 0;
}
