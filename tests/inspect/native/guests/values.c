/* Variables of many types, in frames that an optimiser inlines, reuses and keeps in registers. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum colour { RED, GREEN = 5, BLUE = -1 };
struct point {
    int x;
    double y;
    unsigned flag : 1;
    int level : 5;
};
volatile long sink;
__thread int per_thread = 7;

__attribute__((noipa)) void stop(long value) {
    sink = value;
}

static inline __attribute__((always_inline)) long twice(long number) {
    long doubled = 2 * number;
    stop(doubled);
    return doubled + sink;
}

__attribute__((noipa)) long many(int a, char b, short c, long d, bool e, unsigned f, int g, float h, double i) {
    int squares[a];
    for (int k = 0; k < a; k++) {
        squares[k] = k * k;
    }
    long total = twice(a + b + c + d + e + f + g);
    return total + squares[sink % a] + (long)(h * i);
}

__attribute__((noipa)) long jumps(int count, const char *text) {
    sink = text[0];
    return many(count, 'x', -3, 1L << 40, true, 4000000000u, 7, 1.5f, -0.25);
}

__attribute__((noipa)) long passes(int count) {
    return jumps(count + 1, "tail");
}

__attribute__((noipa)) long records(struct point point, enum colour colour, int *block) {
    struct point copy = point;
    char name[12] = "mini";
    int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
    static int calls = 40;
    copy.x += ++calls + per_thread;
    sink = (long)&copy + (long)name + (long)grid;
    return passes(3) + colour + *block + copy.x;
}

int main(void) {
    int *block = calloc(4, sizeof(int));
    long result = records((struct point){1, 2.5, 1, -9}, BLUE, block);
    free(block);
    return result == 0;
}
