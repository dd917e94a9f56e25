#include <stdio.h>

static int average(int total, int count) {
    return total / count;
}

int main(int argc, char **argv) {
    printf("%s: %d\n", argv[0], average(100, argc - 1));
    return 0;
}
