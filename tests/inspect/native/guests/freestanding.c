/* Sorts and sums with no C library, so that every tool runs exactly the same instructions. */
static unsigned numbers[60000];

static void sift(unsigned *heap, unsigned root, unsigned size) {
    for (unsigned child; (child = 2 * root + 1) < size; root = child) {
        child += child + 1 < size && heap[child + 1] > heap[child];
        if (heap[root] >= heap[child]) {
            return;
        }
        unsigned held = heap[root];
        heap[root] = heap[child];
        heap[child] = held;
    }
}

void _start(void) {
    unsigned size = sizeof numbers / sizeof *numbers, state = 1;
    for (unsigned i = 0; i < size; i++) {
        numbers[i] = state = state * 1664525 + 1013904223;
    }
    for (unsigned i = size / 2; i-- > 0;) {
        sift(numbers, i, size);
    }
    while (--size > 0) {
        numbers[0] = numbers[size];
        sift(numbers, 0, size);
    }
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
