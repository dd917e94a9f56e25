#include <stdio.h>

/* From an odd number, steps of two never reach zero. */
static long sum_down(long number) {
    return number == 0 ? 0 : number + sum_down(number - 2);
}

int main(void) {
    printf("%ld\n", sum_down(9));
    return 0;
}
