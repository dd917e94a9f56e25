/* Something to step through: calls, a loop, a callback, a long jump and two threads. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

int total;
static jmp_buf escape;

static int square(int number) {
    int result = number * number;
    return result;
}

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void leave(void) {
    longjmp(escape, 1);
}

static void *work(void *argument) {
    total += *(int *)argument;
    return NULL;
}

int main(int argc, char **argv) {
    int numbers[] = {3, 1, 2};
    for (int i = 0; i < 3; i++) {
        total += square(numbers[i]);
    }
    qsort(numbers, 3, sizeof(int), compare);
    printf("total %d\n", total);
    if (!setjmp(escape)) {
        leave();
    }
    pthread_t worker;
    pthread_create(&worker, NULL, work, &numbers[2]);
    pthread_join(worker, NULL);
    for (volatile int spin = argc > 1; spin;) {
    }
    printf("%s: total %d\n", argv[argc - 1], total);
    return 3;
}
