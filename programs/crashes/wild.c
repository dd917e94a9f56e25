#include <stdlib.h>

/* Running off the end of a block goes unnoticed until the heap itself ends. */
static void fill(int *cell, int count) {
    for (; count > 0; count--, cell++) {
        *cell = count;
    }
}

int main(void) {
    int *numbers = malloc(100 * sizeof(int));
    fill(numbers, 100000);
    free(numbers);
    return 0;
}
